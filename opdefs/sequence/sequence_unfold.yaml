op: sequence_unfold
doc: >-
  Row `t` of the result is the join of rows `t + start` to `t + start + length - 1` of its own
  sequence.
types:
  T: floating
  I: index
inputs:
  x: T[N, D]
  offsets:
    type: I[S + 1]
    offsets_of: x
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
checks:
  - max(before, after) < 2**31
outputs:
  out:
    type: T[N, length * D]
    lod: x
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [offsets]
examples:
  - inputs:
      x: [[1], [2], [3]]
      offsets: [0, 2, 3]
      padding: [[8], [9]]
    outputs:
      out: [[8, 1, 2], [1, 2, 9], [8, 3, 9]]
