op: layer_norm
doc: Brings each row of `x` to zero mean and unit variance, then scales and shifts it.
types:
  T: floating
inputs:
  x: T[*batch, D]
  weight: T[D] | None
  bias: T[D] | None
attrs:
  eps:
    type: float
    default: 1e-5
    check: eps >= 0
outputs:
  out: T[*batch, D]
formula: |
  centred = x - mean(x, -1, keepdims=True)
  normal = centred * rsqrt(mean(centred * centred, -1, keepdims=True) + eps)
  scaled = normal if weight is None else normal * weight
  out = scaled if bias is None else scaled + bias
examples:
  - inputs:
      x: [1000001, 1000003]
    attrs:
      eps: 0
    outputs:
      out: [-1, 1]
