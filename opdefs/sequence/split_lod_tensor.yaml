op: split_lod_tensor
doc: >-
  Routes the rows of `x`, or with `offsets` its whole sequences, into two tensors, in order. Either
  may be empty.
types:
  T: any
  I: index
inputs:
  x: T[N, *rest]
  mask: bool[S]
  offsets:
    type: I[S + 1] | None
    offsets_of: x
checks:
  - check: offsets is not None or S == N
    message: without sequences, the mask must have one entry for each row
dynamic:
  true_rows: N
  false_rows: N
  true_bounds: S + 1
  false_bounds: S + 1
outputs:
  out_true: T[true_rows, *rest]
  out_false: T[false_rows, *rest]
  true_offsets:
    type: I[true_bounds]
    when: offsets is not None
    offsets_of: out_true
  false_offsets:
    type: I[false_bounds]
    when: offsets is not None
    offsets_of: out_false
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [mask, offsets]
examples:
  - inputs:
      x: [1, 2, 3, 4, 5]
      mask: [true, false, true]
      offsets: [0, 2, 4, 5]
    outputs:
      out_true: [1, 2, 5]
      out_false: [3, 4]
      true_offsets: [0, 2, 3]
      false_offsets: [0, 2]
