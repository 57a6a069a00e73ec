op: floor
doc: Rounds down.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
grad:
  x: 0
