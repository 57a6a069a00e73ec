op: exp
doc: The exponential.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 10
grad:
  x: out.grad * out
examples:
  - inputs:
      x: [0, -.inf]
    outputs:
      out: [1, 0]
