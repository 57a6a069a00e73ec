op: reshape
doc: >-
  The elements of `x`, in order, in a new shape. One dim may be -1, to be worked out. If `x` is dense,
  the result shares its memory.
types:
  T: any
inputs:
  x: T
attrs:
  shape: list[int]
outputs:
  out:
    type: T
    view_of: x
primitive: view
examples:
  - inputs:
      x: [1, 2, 3, 4]
    attrs:
      shape: [-1, 2]
    outputs:
      out: [[1, 2], [3, 4]]
