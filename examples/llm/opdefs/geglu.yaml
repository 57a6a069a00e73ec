op: geglu
doc: The gated activation of Gemma's feed-forward block, on the two halves of each row.
types:
  T: floating
inputs:
  x: T[*batch, 2 * H]
attrs:
  approximate: enum[none, tanh] = tanh
outputs:
  out: T[*batch, H]
formula: gelu(x[..., :H], approximate) * x[..., H:]
