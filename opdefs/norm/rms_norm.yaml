op: rms_norm
doc: Divides each row of `x` by its root mean square, and scales it by `weight`.
types:
  T: floating
inputs:
  x: T[*batch, D]
  weight: T[D] | None
attrs:
  eps:
    type: float
    default: 1e-6
    check: eps >= 0
outputs:
  out: T[*batch, D]
formula: |
  normal = x * rsqrt(mean(x * x, -1, keepdims=True) + eps)
  out = normal if weight is None else normal * weight
examples:
  - inputs:
      x: [1, -7]
    attrs:
      eps: 0
    outputs:
      out: [0.2, -1.4]
