op: expm1
doc: The exponential less one, accurate near 0.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 13
grad:
  x: out.grad * (out + 1)
