op: silu
doc: Scales `x` by its own sigmoid.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
formula: x * sigmoid(x)
