op: half_accumulator
doc: Keeps its total in float16.
types:
  T: [float16]
inputs:
  x: T[N]
outputs:
  out: T[]
formula: sum(x, -1)
kernel: [cpu]
grad: none
