op: subtract
doc: Subtracts `y` from `x`. Integers wrap around.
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
  y: -out.grad
examples:
  - inputs:
      x: 7
      y: 2
    outputs:
      out: 5
