op: short_scratch
doc: Asks for one element of scratch too few.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
