op: stop_gradient
doc: A copy of `x` through which no gradient flows.
types:
  T: any
inputs:
  x: T
outputs:
  out:
    type: T
    differentiable: false
formula: stop_gradient(x)
