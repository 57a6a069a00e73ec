op: whereabouts
doc: Says where its tensors lie, and which thread handles each element. It takes lists and absences.
inputs:
  before: list[float32]
  x: float32[N]
  skipped: float32 | None
  after: list[int64]
  last: float32 | None
outputs:
  addresses: int64[len(before) + len(after) + 4]
  threads: int64[N]
kernel: [cpu]
