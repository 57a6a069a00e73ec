op: max
doc: The largest element along some axes, or NaN if there is one. Ties share the gradient.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
attrs:
  axis:
    type: list[axis(x)] | None
    doc: One axis or several. None stands for all.
  keepdims: bool = false
let:
  axes: range(x.rank) if axis is None else axis
  kept: "[1 if i in axes else x.shape[i] for i in range(x.rank)]"
  count: prod(x.shape[i] for i in axes)
checks:
  - check: axis is None or len(axis) < 2 or all(sum(i == j for j in axis) == 1 for i in axis)
    message: an axis is repeated
  - check: count > 0
    message: no elements have no largest
outputs:
  out: T[*(kept if keepdims else [x.shape[i] for i in range(x.rank) if i not in axes])]
primitive: reduce
kernel: [cpu, cuda]
grad:
  x: |
    chosen = cast(x == reshape(out, kept), acc(T))
    chosen * (reshape(out.grad, kept) / sum(chosen, axis, keepdims=True))
