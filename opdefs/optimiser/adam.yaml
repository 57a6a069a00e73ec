op: adam
doc: Takes one step of Adam, in place, with PyTorch's bias correction.
types:
  T: floating
inputs:
  param:
    type: T[*shape]
    mutable: true
  gradient: T[*shape]
  mean:
    type: acc(T)[*shape]
    mutable: true
    doc: The running mean of the gradient. It starts at zero.
  square:
    type: acc(T)[*shape]
    mutable: true
    sample: [0.1, 2]
    doc: The running mean of its square. It starts at zero.
  step:
    type: int64[]
    mutable: true
    sample: [0, 20]
    doc: How many steps have been taken.
  learning_rate: float32[]
attrs:
  beta1:
    type: float
    default: 0.9
    check: 0 <= beta1 < 1
  beta2:
    type: float
    default: 0.999
    check: 0 <= beta2 < 1
  eps:
    type: float
    default: 1e-8
    check: eps >= 0
formula: |
  step = step + 1
  mean = beta1 * mean + (1 - beta1) * gradient
  square = beta2 * square + (1 - beta2) * (gradient * gradient)
  rate = cast(cast(learning_rate, float64) / (1 - beta1 ** step), acc(T))
  param = param - rate * mean / (sqrt(square) * rsqrt(1 - beta2 ** step) + eps)
grad: none
