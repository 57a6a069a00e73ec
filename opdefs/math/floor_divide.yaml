op: floor_divide
doc: Divides `x` by `y` and rounds down, like `//`.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
  y:
    type: T
    sample: [1, 5]
    values:
      check: y != 0
      dtypes: [index, uint8, int8]
      message: integer division by zero
outputs:
  out: T
primitive: elementwise
cost: 30
grad:
  x: 0
  y: 0
examples:
  - inputs:
      x: [7, -7]
      y: 2
    outputs:
      out: [3, -4]
