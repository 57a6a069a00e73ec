op: changed_input
doc: Uses its input as scratch.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
