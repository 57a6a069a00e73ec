op: round
doc: Rounds to the nearest integer, and a half to the even one.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
grad:
  x: 0
examples:
  - inputs:
      x: [0.5, 1.5, -2.5]
    outputs:
      out: [0, 2, -2]
