op: rms_norm
doc: Divides each row of `x` by its root mean square, and scales it by `weight`.
types:
  T: floating
inputs:
  x: T[*batch, D]
  weight: T[D]
attrs:
  eps:
    type: float
    default: 1e-6
    check: eps > 0
outputs:
  out: T[*batch, D]
formula: x * rsqrt(mean(x * x, -1, keepdims=True) + eps) * weight
