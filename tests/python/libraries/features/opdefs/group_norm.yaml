op: group_norm
types:
  T: [float32, float64]
inputs:
  x: T[*batch, C]
  weight: T[C]
attrs:
  groups: int = 2
checks:
  - groups >= 1
  - C % groups == 0
outputs:
  out: T[*batch, C]
formula: |
  grouped = reshape(x, [*batch, groups, C // groups])
  centred = grouped - mean(grouped, -1, keepdims=True)
  out = reshape(centred * rsqrt(mean(centred ** 2, -1, keepdims=True) + 0.01), x.shape) * weight
