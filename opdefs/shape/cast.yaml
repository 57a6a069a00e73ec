op: cast
doc: >-
  Converts `x` to another dtype. A float becomes an integer by truncating and saturating, with NaN
  as 0. An integer wraps around.
types:
  T: any
inputs:
  x: T
attrs:
  to: dtype
outputs:
  out: to[*x.shape]
formula: cast(x, to)
examples:
  - inputs:
      x: [-1.9, 300, .nan]
    attrs:
      to: int8
    outputs:
      out: [-1, 127, 0]
