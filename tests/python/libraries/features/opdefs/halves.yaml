op: halves
types:
  T: [float32, float64]
doc: Splits each row in two, with a handwritten kernel and gradient.
inputs:
  x: T[N, 2 * H]
attrs:
  factors: float[2] = 1
outputs:
  parts: list[(T[N, H] for factor in factors)]
kernel: [cpu]
grad_kernel:
  devices: [cpu]
