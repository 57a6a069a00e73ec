op: minimum
doc: The smaller of `x` and `y`, or NaN if either is. A tie splits the gradient evenly.
types:
  T: any
inputs:
  x: T
  y: T
outputs:
  out: T
primitive: elementwise
cost: 2
grad:
  x: where(x > y, 0, where(x == y, 0.5 * out.grad, out.grad))
  y: where(x < y, 0, where(x == y, 0.5 * out.grad, out.grad))
examples:
  - inputs:
      x: [1, .nan]
      y: 2
    outputs:
      out: [1, .nan]
