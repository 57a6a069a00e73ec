op: outer
types:
  T: [float32, float64]
inputs:
  a: T[N, D]
  b: T[M, D]
outputs:
  distance: T[N, M]
  first: T[D]
formula: |
  distance = sqrt(1 + sum((a[:, None] - b) ** 2, -1))
  first = a[0] * mean(b, 0)
