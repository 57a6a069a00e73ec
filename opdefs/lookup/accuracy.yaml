op: accuracy
doc: >-
  The share of rows whose label is among the `top_k` of their scores, then the number of those rows,
  and of all rows. The share of no rows is NaN.
types:
  T: floating
  I: index
inputs:
  x: T[*batch, C]
  label:
    type: I[*batch]
    values: 0 <= label < C
attrs:
  k:
    type: int
    default: 1
    check: k >= 1
checks:
  - C < 2**31 and label.size < 2**31
outputs:
  out: float32[]
  correct: int64[]
  total: int64[]
formula: |
  own = take_along_axis(x, label[..., None], -1)
  earlier = cast(arange(C), int32) < cast(label[..., None], int32)
  ahead = where(isnan(own), earlier & isnan(x), ~where(earlier, x < own, x <= own))
  correct = sum(cast(sum(cast(ahead, int32), -1) < cast(min(k, C), int32), int32))
  total = label.size
  out = cast(correct, float64) / total
grad: none
examples:
  - inputs:
      x: [[0.1, 0.7, 0.2], [0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]]
      label: [1, 0, 1, 2]
    outputs:
      out: 0.75
      correct: 3
      total: 4
