op: cross_entropy
doc: |
  The cross-entropy of each row of probabilities against its label. For logits, use
  `softmax_cross_entropy`, which is faster and cannot underflow.
types:
  T: floating
  L: numeric
inputs:
  x:
    type: T[*batch, C]
    sample: [0.1, 1]
  label:
    type: L
    doc: A class for each row (hard), or a weight for each element of `x` (soft).
    values:
      check: True if is_soft else 0 <= label < C and label == floor(label)
      message: a hard label is the index of a class
let:
  is_soft: label.rank == x.rank
checks:
  - check: label.shape == (x.shape if is_soft else batch)
    message: hard labels have the shape of `x` without its last dim, and soft labels that of `x`
outputs:
  loss: T[*batch]
formula: |
  given = cast(reshape(label, x.shape), acc(T)) if is_soft else cast(reshape(label, [*batch, 1]), int64)
  # A class that has no weight may have no probability.
  taken = where((given == 0) & (x == 0), 1, x) if is_soft else take_along_axis(x, given, -1)
  loss = -sum(given * log(taken), -1) if is_soft else -log(taken)[..., 0]
examples:
  - inputs: {x: [[0.5, 0.5], [0, 1]], label: [0, 1]}
    outputs: {loss: [0.6931472, 0]}
  - inputs: {x: [[0.5, 0.5], [0, 1]], label: [[0.25, 0.75], [0, 1]]}
    outputs: {loss: [0.6931472, 0]}
