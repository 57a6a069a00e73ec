op: add
doc: Adds `x` and `y`. Integers wrap around.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
  y: T
outputs:
  out: T
primitive: elementwise
grad:
  x: out.grad
  y: out.grad
