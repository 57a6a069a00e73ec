op: single_precision
doc: Computes in float32, whatever the dtype.
types:
  T: [float32, float64]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
