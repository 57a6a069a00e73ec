op: lengths
doc: Offsets in a formula, and an output that an attr asks for.
types:
  I: index
inputs:
  x: float32[N, ...]
  offsets:
    type: I[S + 1]
    offsets_of: x
attrs:
  with_starts: bool = false
outputs:
  out:
    type: I[S]
    lod: offsets
  starts:
    type: I[S]
    when: with_starts
formula: |
  starts = offsets[:S]
  out = offsets[1:] - starts
