op: merge_lod_tensor
doc: >-
  The inverse of `split_lod_tensor`: for each entry of `mask`, takes the next row of that side, or
  with offsets its next sequence.
types:
  T: any
  I: index
inputs:
  in_true: T[true_rows, *rest]
  in_false: T[false_rows, *rest]
  mask: bool[S]
  true_offsets:
    type: I[true_count + 1] | None
    offsets_of: in_true
  false_offsets:
    type: I[false_count + 1] | None
    offsets_of: in_false
checks:
  - check: (true_offsets is None) == (false_offsets is None)
    message: both sides must have sequences, or neither
  - check: S == (true_rows + false_rows if true_offsets is None else true_count + false_count)
    message: the mask must have one entry for each row, or each sequence, of the two sides
outputs:
  out: T[true_rows + false_rows, *rest]
  offsets:
    type: I[S + 1]
    when: true_offsets is not None
    offsets_of: out
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [mask, true_offsets, false_offsets]
examples:
  - inputs:
      in_true: [1, 2]
      in_false: [9]
      mask: [true, false, true]
    outputs:
      out: [1, 9, 2]
