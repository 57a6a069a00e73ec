op: erf
doc: The error function.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 20
grad:
  x: out.grad * (2 / sqrt(pi)) * exp(-x * x)
examples:
  - inputs:
      x: [0, .inf]
    outputs:
      out: [0, 1]
