op: arange
doc: The integers from 0 up to, but not including, `stop`.
attrs:
  stop:
    type: int
    check: stop >= 0
  dtype: dtype[numeric] = int64
outputs:
  out: dtype[stop]
formula: cast(arange(stop), dtype)
