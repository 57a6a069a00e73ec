op: differences
types:
  T: [float32, float64]
inputs:
  x: T[..., R, C]
outputs:
  across: T
  down: T
  framed: T
formula: |
  across = x[..., 1:] - x[..., :-1]
  down = exp(x)[..., 1:, :] - x[..., :-1, :]
  framed = tanh(concat([x, x * x], -2))
