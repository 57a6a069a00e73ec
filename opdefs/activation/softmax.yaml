op: softmax
doc: The exponentials of `x`, scaled to add up to 1 along `axis`. The last axis is the fastest.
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
  e = exp(cast(x, acc(T)) - stop_gradient(top))
  total = e if is_empty else sum(e, -1, keepdims=True) if is_last else sum(e, axis, keepdims=True)
  out = e * (1 / total)
grad:
  x: |
    terms = cast(out.grad, acc(T)) * out
    total = 0 if is_empty else sum(terms, -1, keepdims=True) if is_last else sum(terms, axis, keepdims=True)
    out * (out.grad - total)
examples:
  - inputs:
      x: [[-.inf, 0], [1000, 1000]]
    outputs:
      out: [[0, 1], [0.5, 0.5]]
