op: bitwise_xor
doc: The exclusive or of booleans, or of the bits of integers.
types:
  T: [bool, index, uint8, int8]
inputs:
  x: T
  y: T
outputs:
  out: T
primitive: elementwise
