op: permuted_gradient
doc: Its gradient is reversed, which an upstream gradient of ones would hide.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
grad_kernel:
  devices: [cpu]
  saves: []
