op: sequence_conv
doc: >-
  Row `t` of the result is the join of rows `t + start` to `t + start + length - 1` of its own
  sequence, times `filter`.
types:
  T: floating
  I: index
inputs:
  x: T[N, D]
  offsets:
    type: I[S + 1]
    offsets_of: x
  filter: T[length * D, M]
  padding:
    type: T[before + after, D] | None
    doc: >-
      The rows that stand before every sequence, then those that stand after it: as many of each as
      a window can reach. By default they are zeros.
attrs:
  length:
    type: int
    default: 3
    check: length >= 1
  start:
    type: int | None
    doc: Where the window of row `t` begins, counting from `t`. By default it is `-(length // 2)`.
let:
  first: -(length // 2) if start is None else start
  before: max(0, -first)
  after: max(0, first + length - 1)
outputs:
  out:
    type: T[N, M]
    lod: x
formula: sequence_unfold(x, offsets, padding, length, start) @ filter
examples:
  - inputs:
      x: [[1], [2], [3]]
      offsets: [0, 2, 3]
      filter: [[100], [10], [1]]
    outputs:
      out: [[12], [120], [30]]
