op: mish
doc: A smooth activation. This file is all there is to it.
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
formula: x * tanh(log1p(exp(minimum(x, 20))))
examples:
  - inputs:
      x: [0, 1, 1000]
    outputs:
      out: [0, 0.8650984, 1000]
