op: maxout
doc: Cuts each row into `pieces` equal parts, and keeps the largest of them at each position.
types:
  T: [float32, float64]
inputs:
  x: T[*batch, pieces * H]
attrs:
  pieces:
    type: int
    default: 2
    check: pieces >= 1
outputs:
  out: T[*batch, H]
kernel: [cpu]
grad_kernel:
  devices: [cpu]
  saves: [x, out]
