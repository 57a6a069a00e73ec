op: matmul
doc: |
  The matrix product over the last two axes; the axes before them broadcast. As in NumPy, a vector
  is a row on the left and a column on the right, and its axis is left out of the result. Half types
  accumulate in float32.
types:
  T: floating
inputs:
  x:
    type: T
    strided: true
  y:
    type: T
    strided: true
checks:
  - check: x.rank >= 1 and y.rank >= 1
    message: a scalar has no matrix product; use multiply
  - check: x.shape[-1] == y.shape[-2 if y.rank > 1 else -1]
    message: the rows of `x` must be as long as the columns of `y`
outputs:
  out: T[*broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], *(y.shape[-1:] if y.rank > 1 else [])]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [x, y]
examples:
  - inputs: {x: [[1, 2], [3, 4]], y: [[5, 6], [7, 8]]}
    outputs: {out: [[19, 22], [43, 50]]}
