op: momentum
doc: Takes one step of gradient descent with momentum, in place, as PyTorch's SGD does.
types:
  T: floating
inputs:
  param:
    type: T[*shape]
    mutable: true
  gradient: T[*shape]
  velocity:
    type: acc(T)[*shape]
    mutable: true
    doc: The decaying sum of the gradients. It starts at zero.
  learning_rate: float32[]
attrs:
  momentum:
    type: float
    default: 0.9
    check: momentum >= 0
  nesterov: bool = false
formula: |
  velocity = momentum * velocity + gradient
  param = param - learning_rate * (gradient + momentum * velocity if nesterov else velocity)
grad: none
