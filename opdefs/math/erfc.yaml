op: erfc
doc: One less the error function, accurate for large `x`.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
primitive: elementwise
cost: 30
grad:
  x: out.grad * (-2 / sqrt(pi)) * exp(-x * x)
