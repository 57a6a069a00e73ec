op: gaussian_random
doc: |
  Values drawn from a normal distribution. Each depends only on the seed, the counter,
  the dtype and its own index, whatever the thread count and CPU.
inputs:
  seed:
    type: int64[2]
    random: true
attrs:
  shape:
    type: list[int]
    check: all(dim >= 0 for dim in shape)
  mean: float = 0
  std: float = 1
  dtype: dtype[floating] = float32
checks:
  - std >= 0
outputs:
  out: dtype[*shape]
kernel: [cpu, cuda]
