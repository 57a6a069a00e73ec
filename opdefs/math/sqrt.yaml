op: sqrt
doc: The square root.
types:
  T: floating
inputs:
  x:
    type: T
    sample: [0.1, 4]
outputs:
  out: T
primitive: elementwise
cost: 4
grad:
  x: out.grad / (2 * out)
examples:
  - inputs:
      x: [4, .inf]
    outputs:
      out: [2, .inf]
