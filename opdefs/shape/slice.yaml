op: slice
doc: >-
  A copy of `x[start:end:step]` along each of `axes`. As in Python, a negative bound counts from the
  end, and a bound past either end is moved to it.
types:
  T: any
inputs:
  x:
    type: T
    strided: true
attrs:
  axes: list[axis(x)]
  starts: list[int]
  ends: list[int]
  steps:
    type: list[int] | None
    doc: By default, 1 for each axis.
let:
  cuts: range(len(axes))
  stride: "[1 for i in cuts] if steps is None else steps"
  dims: "[x.shape[axis] for axis in axes]"
  # Going backwards, the places lie from -1 to the last element; otherwise from 0 to the dim.
  low: "[-1 if step < 0 else 0 for step in stride]"
  first: >-
    [max(low[i], min(starts[i] + (dims[i] if starts[i] < 0 else 0), dims[i] + low[i])) for i in cuts]
  stop: >-
    [max(low[i], min(ends[i] + (dims[i] if ends[i] < 0 else 0), dims[i] + low[i])) for i in cuts]
  counts: "[max(0, -((first[i] - stop[i]) // stride[i])) for i in cuts]"
checks:
  - check: len(starts) == len(axes) and len(ends) == len(axes) and len(stride) == len(axes)
    message: there must be one start, end and step for each axis
  - 0 not in stride
  - check: all(axes[i] not in axes[:i] for i in cuts)
    message: an axis is repeated
outputs:
  out: >-
    T[*[sum(counts[i] for i in cuts if axes[i] == axis) if axis in axes else x.shape[axis]
    for axis in range(x.rank)]]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: []
examples:
  - inputs:
      x: [[1, 2, 3], [4, 5, 6]]
    attrs:
      axes: [0, 1]
      starts: [1, -1]
      ends: [9, -9]
      steps: [1, -2]
    outputs:
      out: [[6, 4]]
