op: sgd
doc: Moves `param` against its gradient, in place.
types:
  T: floating
inputs:
  param:
    type: T[*shape]
    mutable: true
  gradient: T[*shape]
  learning_rate: float32[]
formula: param = param - learning_rate * gradient
grad: none
