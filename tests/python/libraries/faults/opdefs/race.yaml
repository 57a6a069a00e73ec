op: race
doc: Each thread reads what its neighbour writes.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
kernel: [cpu]
grad: none
