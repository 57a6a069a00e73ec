op: stack
doc: Joins tensors of one shape along a new axis.
types:
  T: any
inputs:
  xs: list[T]
attrs:
  axis:
    type: int
    default: 0
    doc: Where the new axis is in the result. A negative one counts from the end.
let:
  position: axis % (xs[0].rank + 1)
checks:
  - len(xs) >= 1
  - check: all(x.shape == xs[0].shape for x in xs)
    message: the tensors must have one shape
  - -xs[0].rank - 1 <= axis <= xs[0].rank
outputs:
  out: T[*xs[0].shape[:position], len(xs), *xs[0].shape[position:]]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: []
