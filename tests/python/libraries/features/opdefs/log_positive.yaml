op: log_positive
types:
  T: [float32, float64]
inputs:
  x: T
outputs:
  out: T
formula: where(x > 0, log(x) * sqrt(x), 0)
