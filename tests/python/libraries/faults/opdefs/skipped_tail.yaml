op: skipped_tail
doc: Leaves out what does not fill a vector.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
