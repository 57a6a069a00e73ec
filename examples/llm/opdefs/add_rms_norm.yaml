op: add_rms_norm
doc: Adds `x` to the residual stream, and gives that sum both normalised and as it is.
types:
  T: floating
inputs:
  x: T[*batch, D]
  residual: T[*batch, D]
  weight: T[D]
attrs:
  eps:
    type: float
    default: 1e-6
    check: eps > 0
outputs:
  out: T[*batch, D]
  stream: T[*batch, D]
formula: |
  stream = x + residual
  out = rms_norm(stream, weight, eps)
