op: softmax
types:
  T: floating
inputs:
  x: T
outputs:
  out: T
formula: |
  e = exp(x - stop_gradient(max(x, -1, keepdims=True)))
  out = e / sum(e, -1, keepdims=True)
grad_order: 2
