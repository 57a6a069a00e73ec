op: concat
doc: Joins tensors along one axis.
types:
  T: any
inputs:
  xs: list[T]
attrs:
  axis: axis(xs[0]) = 0
let:
  before: xs[0].shape[:axis]
  after: xs[0].shape[axis + 1:]
checks:
  - len(xs) >= 1
  - check: all(x.rank == xs[0].rank and x.shape[:axis] == before and x.shape[axis + 1:] == after for x in xs)
    message: shapes may differ only along `axis`
outputs:
  out: T[*before, sum(x.shape[axis] for x in xs), *after]
kernel: [cpu, cuda]
grad:
  xs: split(out.grad, sizes=[x.shape[axis] for x in xs], axis=axis)
examples:
  - inputs:
      xs: [[[1], [2]], [[3, 4], [5, 6]]]
    attrs:
      axis: -1
    outputs:
      out: [[1, 3, 4], [2, 5, 6]]
