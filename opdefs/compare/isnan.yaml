op: isnan
doc: Whether each element is NaN.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: bool
primitive: elementwise
examples:
  - inputs:
      x: [0, .nan, .inf]
    outputs:
      out: [false, true, false]
