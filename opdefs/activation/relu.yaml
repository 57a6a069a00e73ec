op: relu
doc: Replaces negative elements with 0. Its slope at 0 is 0.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
formula: where(x < 0, 0, x)
grad:
  x: where(out <= 0, 0, out.grad)
examples:
  - inputs:
      x: [-1, 2, .nan]
    outputs:
      out: [0, 2, .nan]
