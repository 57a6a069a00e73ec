op: power
doc: Raises `x` to the power `y`.
types:
  T: [numeric, uint8, int8]
inputs:
  x:
    type: T
    sample: [0.25, 4]
  y:
    type: T
    values:
      check: y >= 0
      dtypes: [index, uint8, int8]
      message: an integer has no negative powers
outputs:
  out: T
primitive: elementwise
cost: 80
grad:
  x: where(y == 0, 0, out.grad * y * x ** (y - 1))
  y: where((x == 0) & (y >= 0), 0, out.grad * out * log(x))
examples:
  - inputs:
      x: [2, 0]
      y: [3, 0]
    outputs:
      out: [8, 1]
