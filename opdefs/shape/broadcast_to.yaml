op: broadcast_to
doc: Repeats `x` along its dims of 1, and along new leading dims, to fill `shape`.
types:
  T: any
inputs:
  x: T
attrs:
  shape:
    type: list[int]
    check: all(dim >= 0 for dim in shape)
outputs:
  out: T
primitive: view
