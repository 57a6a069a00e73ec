op: quantize_per_token
doc: Rounds each row to int8, with the scale at which its largest magnitude becomes 127.
types:
  T: floating
inputs:
  x: T[*batch, D]
outputs:
  q: int8[*batch, D]
  scale: acc(T)[*batch, 1]
formula: |
  scale = maximum(max(abs(x), -1, keepdims=True), 1e-10) / 127
  q = cast(round(x / scale), int8)
