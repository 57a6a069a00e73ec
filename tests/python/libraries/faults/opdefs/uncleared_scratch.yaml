op: uncleared_scratch
doc: Adds to scratch memory that it takes to be zero.
types:
  T: [float32]
inputs:
  x: T[4]
outputs:
  out: T[]
formula: sum(x, -1)
kernel: [cpu]
grad: none
