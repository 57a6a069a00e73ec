op: steep_gradient
doc: Its gradient is 1% too large.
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
