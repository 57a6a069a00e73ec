op: fill_constant
doc: A tensor of `shape` whose every element is `value`, converted as by `cast`.
attrs:
  shape:
    type: list[int]
    check: all(dim >= 0 for dim in shape)
  value: scalar
  dtype: dtype = float32
outputs:
  out: dtype[*shape]
formula: cast(value, dtype)
