op: mixed
types:
  T: [float16, float32, float64]
  U: [int32, float32]
inputs:
  x: T
  y: U
outputs:
  out: T
  rounded: U
formula: |
  out = x * y + where(x > 0, 1, 0.1)
  rounded = cast(y * 2, U)
