op: isinf
doc: Whether each element is infinite.
types:
  T: [numeric, uint8, int8]
inputs:
  x: T
outputs:
  out: bool
primitive: elementwise
examples:
  - inputs:
      x: [0, .nan, -.inf]
    outputs:
      out: [false, false, true]
