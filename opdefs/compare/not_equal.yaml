op: not_equal
doc: Whether `x != y`, for each element.
types:
  T: any
inputs:
  x: T
  y: T
outputs:
  out: bool
primitive: elementwise
