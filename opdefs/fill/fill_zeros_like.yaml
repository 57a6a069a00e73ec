op: fill_zeros_like
doc: Zeros with the shape and dtype of `x`.
types:
  T: any
inputs:
  x: T
outputs:
  out:
    type: T[*x.shape]
    differentiable: false
formula: cast(0, T)
