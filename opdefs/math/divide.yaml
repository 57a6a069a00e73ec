op: divide
doc: Divides `x` by `y`. For integers, use `floor_divide` or `cast`.
types:
  T: floating
inputs:
  x: T
  y:
    type: T
    sample: [0.25, 4]
outputs:
  out: T
primitive: elementwise
cost: 3
grad:
  x: out.grad / y
  y: -(out.grad / y) * (x / y)
