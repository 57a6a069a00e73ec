op: ignored_strides
doc: Promises to take strides, but reads a transposed matrix in the order of its memory.
types:
  T: [float32]
inputs:
  x:
    type: T[R, C]
    strided: true
outputs:
  out: T[R, C]
formula: 2 * x
kernel: [cpu]
grad: none
