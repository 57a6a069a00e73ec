op: layer_norm
doc: Brings each row of `x` to zero mean and unit variance, then scales and shifts it.
types:
  T: floating
inputs:
  x: T[*batch, D]
  weight: T[D]
  bias: T[D] | None
attrs:
  eps:
    type: float
    default: 1e-5
    check: eps > 0
outputs:
  out: T[*batch, D]
formula: |
  centred = x - mean(x, -1, keepdims=True)
  scaled = centred * rsqrt(mean(centred * centred, -1, keepdims=True) + eps) * weight
  out = scaled if bias is None else scaled + bias
