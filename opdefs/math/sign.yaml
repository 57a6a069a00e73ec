op: sign
doc: The sign of `x` as -1, 0 or 1. NaN stays NaN.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 2
grad:
  x: 0
