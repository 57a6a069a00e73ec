op: swiglu
doc: The gated activation of LLaMA's feed-forward block.
types:
  T: floating
inputs:
  gate: T[*shape]
  up: T[*shape]
outputs:
  out: T[*shape]
formula: silu(gate) * up
