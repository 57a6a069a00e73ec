op: sequence_pool
doc: >-
  Reduces the rows of each sequence to one. `sqrt` is the sum over the square root of the length. An
  empty sequence gives zeros. Rows that tie for the `max` share its gradient evenly.
types:
  T: floating
  I: index
inputs:
  x: T[N, *rest]
  offsets:
    type: I[S + 1]
    offsets_of: x
attrs:
  pool_type: enum[sum, average, sqrt, max, first, last] = average
outputs:
  out:
    type: T[S, *rest]
    lod: offsets
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [x, offsets, out]
examples:
  - inputs:
      x: [1, 2, 3, 4, 8]
      offsets: [0, 2, 2, 5]
    outputs:
      out: [1.5, 0, 5]
