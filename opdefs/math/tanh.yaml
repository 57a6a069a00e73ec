op: tanh
doc: The hyperbolic tangent.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 18
grad:
  x: out.grad * (1 - out * out)
