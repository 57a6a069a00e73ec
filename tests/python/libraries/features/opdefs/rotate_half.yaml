op: rotate_half
types:
  T: [float32, float64]
inputs:
  x: T[*batch, D]
  angle: T[D]
checks:
  - D % 2 == 0
outputs:
  out: T[*batch, D]
formula: |
  half = D // 2
  out = x * cos(angle) + concat([-x[..., half:], x[..., :half]], -1) * sin(angle)
