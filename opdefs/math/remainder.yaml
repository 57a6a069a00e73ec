op: remainder
doc: What `floor_divide` leaves over, with the sign of `y`, like `%`.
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
  x: out.grad
  y: -out.grad * (x // y)
examples:
  - inputs:
      x: [7, -7]
      y: 2
    outputs:
      out: [1, 1]
