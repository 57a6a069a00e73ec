op: paired_gradient
doc: Its gradient for `x` is wrong when `y` is wanted too and `z` is not.
types:
  T: [float32]
inputs:
  x: T[N]
  y: T[N]
  z: T[N]
outputs:
  out: T[N]
formula: x + y + z
grad_kernel:
  devices: [cpu]
  saves: []
