op: project
doc: Calls a built-in op, and has an output and a mutable input that may be absent.
types:
  T: [float64]
inputs:
  x: T[*batch, K]
  weight: T[K, N]
  total:
    type: T[] | None
    mutable: true
attrs:
  scale: float = 0.1
  with_sign: bool = false
outputs:
  positive:
    type: bool[*batch, N]
    when: with_sign
  out: T[*batch, N]
formula: |
  out = matmul(x, weight) * scale
  positive = out > 0
  total = None if total is None else total + 1
grad: none
