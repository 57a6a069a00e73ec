op: reverse_in_place
types:
  T: [float32, float64]
inputs:
  x:
    type: T[*batch, D]
    mutable: true
  y:
    type: T[D] | None
    mutable: true
formula: |
  x = x[..., ::-1]
  y = None if y is None else y + 1
