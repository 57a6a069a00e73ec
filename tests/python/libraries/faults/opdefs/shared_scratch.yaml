op: shared_scratch
doc: Its threads share one row of scratch, which only goes wrong when they run at once.
types:
  T: [float32]
inputs:
  x: T[R, C]
outputs:
  out: T[R, C]
formula: 2 * x
kernel: [cpu]
grad: none
