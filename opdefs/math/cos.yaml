op: cos
doc: The cosine.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 15
grad:
  x: -out.grad * sin(x)
