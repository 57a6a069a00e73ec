op: split
doc: Cuts a tensor along one axis into parts of the given sizes. It is the inverse of `concat`.
types:
  T: any
inputs:
  x: T
attrs:
  sizes:
    type: list[int]
    check: all(size >= 0 for size in sizes)
  axis: axis(x) = 0
checks:
  - check: sum(sizes) == x.shape[axis]
    message: the sizes must add up to the dim that is cut
outputs:
  parts: list[(T[*x.shape[:axis], size, *x.shape[axis + 1:]] for size in sizes)]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: []
examples:
  - inputs:
      x: [1, 2, 3]
    attrs:
      sizes: [1, 2]
    outputs:
      parts: [[1], [2, 3]]
