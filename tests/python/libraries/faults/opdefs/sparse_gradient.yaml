op: sparse_gradient
doc: Writes only the elements of its gradient that are not 0.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: relu(x)
grad_kernel:
  devices: [cpu]
  saves: [x]
