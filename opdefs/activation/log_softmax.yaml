op: log_softmax
doc: The logarithm of `softmax`, which stays finite where that would round to 0.
types:
  T: floating
inputs:
  x: T
attrs:
  axis: axis(x) = -1
let:
  is_last: axis == x.rank - 1
  is_empty: x.shape[axis] == 0
outputs:
  out: T[*x.shape]
formula: |
  top = x if is_empty else max(x, -1, keepdims=True) if is_last else max(x, axis, keepdims=True)
  shifted = cast(x, acc(T)) - stop_gradient(top)
  e = exp(shifted)
  total = e if is_empty else sum(e, -1, keepdims=True) if is_last else sum(e, axis, keepdims=True)
  out = shifted - log(total)
grad:
  x: |
    terms = cast(out.grad, acc(T))
    total = 0 if is_empty else sum(terms, -1, keepdims=True) if is_last else sum(terms, axis, keepdims=True)
    out.grad - exp(out) * total
examples:
  - inputs:
      x: [-.inf, -1000, 0]
    outputs:
      out: [-.inf, -1000, 0]
