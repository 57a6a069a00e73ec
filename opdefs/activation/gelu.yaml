op: gelu
doc: Scales `x` by the normal distribution function of `x`, or by its usual approximation.
types:
  T: floating
inputs:
  x: T
attrs:
  approximate: enum[none, tanh] = none
outputs:
  out: T
formula: |
  # 1 + tanh(u) is 2 * sigmoid(2 * u), which loses nothing to cancellation.
  smooth = sigmoid(x * (2 * sqrt(2 / pi) + (2 * sqrt(2 / pi) * 0.044715) * (x * x)))
  out = x * (smooth if approximate == "tanh" else 0.5 + 0.5 * erf(x * sqrt(0.5)))
