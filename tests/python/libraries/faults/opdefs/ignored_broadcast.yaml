op: ignored_broadcast
doc: Takes a broadcast vector to be dense.
types:
  T: [float32]
inputs:
  x:
    type: T[N]
    strided: true
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
