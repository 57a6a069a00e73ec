op: fill_batch
doc: >-
  A tensor whose every element is `value`, with the size of one axis of `x` as its first dim and
  `shape` as the rest. It makes a first state for a batch of any size.
types:
  T: any
inputs:
  x: T
attrs:
  shape:
    type: list[int]
    check: all(dim >= 0 for dim in shape)
  value: scalar = 0
  axis: axis(x) = 0
  dtype: dtype = float32
outputs:
  out:
    type: dtype[x.shape[axis], *shape]
    differentiable: false
formula: cast(value, dtype)
examples:
  - inputs:
      x: [[1, 2]]
    attrs:
      shape: [1]
      value: 7
      axis: 1
    outputs:
      out: [[7], [7]]
