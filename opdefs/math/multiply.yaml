op: multiply
doc: Multiplies `x` by `y`, element by element. Integers wrap around.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
  y: T
outputs:
  out: T
primitive: elementwise
grad:
  x: out.grad * y
  y: out.grad * x
