op: log1p
doc: The logarithm of one more than `x`, accurate near 0.
types:
  T: floating
inputs:
  x:
    type: T
    sample: [-0.9, 4]
outputs:
  out: T
primitive: elementwise
cost: 16
grad:
  x: out.grad / (1 + x)
