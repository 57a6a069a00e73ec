op: take_along_axis
doc: Picks from each row of `x` the elements at that row's `indices`.
types:
  T: any
  I: index
inputs:
  x: T[..., N]
  indices:
    type: I[..., K]
    values: 0 <= indices < N
attrs:
  axis:
    type: axis(x)
    default: -1
    doc: It must be the last.
checks:
  - axis == x.rank - 1
outputs:
  out: T
formula: take_along_axis(x, indices, -1)
examples:
  - inputs:
      x: [[10, 20, 30]]
      indices: [[2, 2, 0]]
    outputs:
      out: [[30, 30, 10]]
