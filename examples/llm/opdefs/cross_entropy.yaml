op: cross_entropy
doc: The loss of each token. One whose label is `ignore_index` has loss 0 and no gradient.
types:
  T: floating
  I: index
inputs:
  logits: T[*batch, V]
  labels:
    type: I[*batch]
    values: 0 <= labels < V or labels == ignore_index
attrs:
  ignore_index: int = -100
  label_smoothing:
    type: float
    default: 0
    check: 0 <= label_smoothing <= 1
outputs:
  loss: T[*batch]
formula: |
  counted = labels != ignore_index
  shifted = logits - stop_gradient(max(logits, -1, keepdims=True))
  picked = take_along_axis(shifted, where(counted, labels, 0)[..., None], -1)[..., 0]
  target = (1 - label_smoothing) * picked + label_smoothing * mean(shifted, -1) if label_smoothing > 0 else picked
  loss = where(counted, log(sum(exp(shifted), -1)) - target, 0)
