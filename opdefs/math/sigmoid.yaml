op: sigmoid
doc: The logistic function, `1 / (1 + exp(-x))`.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 15
grad:
  x: out.grad * out * (1 - out)
examples:
  - inputs:
      x: [-1000, 0, 1000]
    outputs:
      out: [0, 0.5, 1]
