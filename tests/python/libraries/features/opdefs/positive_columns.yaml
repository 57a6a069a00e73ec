op: positive_columns
doc: A dynamic dim that is not the first, in two outputs; with a gradient, and a kernel that can err.
types:
  T: [float64]
inputs:
  x: T[R, C]
attrs:
  slip: enum[never, forget, exceed] = never
dynamic:
  K: C
outputs:
  out: T[R, K]
  columns:
    type: int64[K]
    intermediate: true
kernel: [cpu]
grad_kernel:
  devices: [cpu]
  saves: [columns]
