op: cos_sim
doc: |
  The cosine of the angle between each row of `x` and that of `y`. The other axes broadcast, so `y`
  may have one row. A row of zeros gives 0, with a gradient of 0.
types:
  T: floating
inputs:
  x: T[..., D]
  y: T[..., D]
outputs:
  out: T[*broadcast(x.shape[:-1], y.shape[:-1])]
formula: |
  # Rows that are known to pair up take one pass.
  other = reshape(y, x.shape) if y.shape == x.shape else y
  xx = sum(x * x, -1, keepdims=True)
  yy = sum(other * other, -1, keepdims=True)
  xy = sum(x * other, -1, keepdims=True)
  out = (xy * where(xx == 0, 0, rsqrt(xx)) * where(yy == 0, 0, rsqrt(yy)))[..., 0]
examples:
  - inputs: {x: [[3, 4], [0, 0], [-2, 0]], y: [[5, 0]]}
    outputs: {out: [0.6, 0, -1]}
