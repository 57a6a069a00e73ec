op: soft_cap
doc: Squashes logits smoothly into the range from `-cap` to `cap`.
types:
  T: floating
inputs:
  logits: T
attrs:
  cap:
    type: float
    default: 30
    check: cap > 0
outputs:
  out: T
formula: cap * tanh(logits * (1 / cap))
