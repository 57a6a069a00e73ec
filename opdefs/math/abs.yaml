op: abs
doc: The absolute value. Its slope at 0 is 0.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
grad:
  x: out.grad * sign(x)
