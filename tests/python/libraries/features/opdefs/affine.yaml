op: affine
types:
  T: [int8, int64, float32]
inputs:
  x: T
attrs:
  scale: scalar = 2
  offset: int | None
outputs:
  out: T
  negative:
    type: bool
    when: offset is not None
formula: |
  out = cast(x * scale + (0 if offset is None else offset), T)
  negative = out < 0
