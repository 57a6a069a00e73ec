op: invert
doc: The opposite of a boolean, or of each bit of an integer.
types:
  T: [bool, index, uint8, int8]
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
