op: double_first
types:
  T: [float32, float64]
doc: Has a kernel for float32 alone, which marks its work; the formula serves for the rest.
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel:
  cpu: float32
