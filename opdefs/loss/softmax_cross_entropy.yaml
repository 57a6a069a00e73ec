op: softmax_cross_entropy
doc: The cross-entropy of each row's softmax against its label.
types:
  T: floating
  I: index
inputs:
  logits: T[*batch, C]
  label:
    type: I[*batch]
    values: 0 <= label < C
outputs:
  loss: T[*batch]
formula: |
  shifted = logits - stop_gradient(max(logits, -1, keepdims=True))
  loss = log(sum(exp(shifted), -1)) - take_along_axis(shifted, label[..., None], -1)[..., 0]
