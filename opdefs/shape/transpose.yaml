op: transpose
doc: Permutes the axes of `x`, into a new dense tensor.
types:
  T: any
inputs:
  x:
    type: T
    strided: true
attrs:
  axes:
    type: list[axis(x)] | None
    doc: For each axis of the result, the axis of `x` that it is. By default they are reversed.
let:
  order: range(x.rank - 1, -1, -1) if axes is None else axes
checks:
  - check: sorted(order) == range(x.rank)
    message: the axes must name each axis of `x` once
outputs:
  out: T[*[x.shape[axis] for axis in order]]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: []
examples:
  - inputs:
      x: [[1, 2, 3], [4, 5, 6]]
    outputs:
      out: [[1, 4], [2, 5], [3, 6]]
