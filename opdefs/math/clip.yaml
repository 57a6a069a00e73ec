op: clip
doc: Limits `x` to the range from `low` to `high`. At a bound, the gradient goes to `x`.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
  low:
    type: T | None
    sample: [-2, 0]
  high:
    type: T | None
    sample: [0, 2]
outputs:
  out: T
formula: |
  raised = x if low is None else where((x < low) | isnan(low), low, x)
  out = raised if high is None else where((raised > high) | isnan(high), high, raised)
examples:
  - inputs:
      x: [-2, 0.5, 2, .nan]
      low: 0
      high: 1
    outputs:
      out: [0, 0.5, 1, .nan]
