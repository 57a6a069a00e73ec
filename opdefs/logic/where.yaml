op: where
doc: Takes `x` where `condition` holds, and `y` elsewhere.
types:
  T: any
inputs:
  condition: bool
  x: T
  y: T
outputs:
  out: T
primitive: elementwise
grad:
  x: where(condition, out.grad, 0)
  y: where(condition, 0, out.grad)
