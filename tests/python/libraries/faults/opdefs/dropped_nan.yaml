op: dropped_nan
doc: A `relu` that turns NaN into 0.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: relu(x)
kernel: [cpu]
grad: none
