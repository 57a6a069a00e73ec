op: centre_in_place
types:
  T: [float32, float64]
inputs:
  x:
    type: T[*batch, D]
    mutable: true
  shift:
    type: T[*batch, 1]
    mutable: true
outputs:
  before: T[*batch, D]
formula: |
  before = x * max(x, -1, keepdims=True)
  shift = shift + mean(x, -1, keepdims=True)
  x = x - shift
grad: none
