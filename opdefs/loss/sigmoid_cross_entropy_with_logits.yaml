op: sigmoid_cross_entropy_with_logits
doc: The binary cross-entropy of each `sigmoid(logits)` against its label, a probability.
types:
  T: floating
inputs:
  logits: T[*shape]
  label:
    type: T[*shape]
    sample: [0, 1]
outputs:
  loss: T[*shape]
formula: logits * where(logits < 0, -label, 1 - label) + log1p(exp(-abs(logits)))
grad:
  logits: loss.grad * (sigmoid(logits) - label)
  label: -loss.grad * logits
examples:
  - inputs: {logits: [0, 1000, 1000, -1000], label: [1, 1, 0, 0.5]}
    outputs: {loss: [0.6931472, 0, 1000, 500]}
