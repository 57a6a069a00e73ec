op: scale
doc: Multiplies `x` by one constant, then adds another.
types:
  T: floating
inputs:
  x: T
attrs:
  scale: float = 1
  bias: float = 0
outputs:
  out: T
formula: x * scale + bias
examples:
  - inputs: {x: [1, 2]}
    attrs: {scale: 10, bias: 3}
    outputs: {out: [13, 23]}
