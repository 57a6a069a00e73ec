op: log
doc: The natural logarithm.
types:
  T: floating
inputs:
  x:
    type: T
    sample: [0.1, 4]
outputs:
  out: T
primitive: elementwise
cost: 12
grad:
  x: out.grad / x
examples:
  - inputs:
      x: [1, 0]
    outputs:
      out: [0, -.inf]
