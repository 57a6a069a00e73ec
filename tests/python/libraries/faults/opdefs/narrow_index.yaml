op: narrow_index
doc: Has an index that wraps round in a large tensor.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
