op: sin
doc: The sine.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 15
grad:
  x: out.grad * cos(x)
