op: cube
types:
  T: [float32, float64]
inputs:
  x: T
  y: T
outputs:
  out: T
formula: x * x * x * sin(y) + x
grad_order: 2
