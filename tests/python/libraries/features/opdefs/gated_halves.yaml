op: gated_halves
types:
  T: [float32, float64]
inputs:
  x: T[N, 2 * H]
  weight: T[H, M]
attrs:
  gain: float = 2
outputs:
  out: T[N, M]
formula: |
  a, b = halves(tanh(x), factors=[gain, 1 / gain])
  out = sigmoid(sums([a, a * b, b]) @ weight)
