op: rsqrt
doc: One over the square root.
types:
  T: floating
inputs:
  x:
    type: T
    sample: [0.1, 4]
outputs:
  out: T
primitive: elementwise
cost: 7
grad:
  x: -0.5 * out.grad * out * out * out
