op: uniform_random
doc: |
  Values drawn evenly from `[low, high)`. Each depends only on the seed, the counter,
  the dtype and its own index, whatever the thread count and CPU.
inputs:
  seed:
    type: int64[2]
    random: true
attrs:
  shape:
    type: list[int]
    check: all(dim >= 0 for dim in shape)
  low: float = 0
  high: float = 1
  dtype: dtype[floating] = float32
checks:
  - low < high
outputs:
  out: dtype[*shape]
kernel: [cpu, cuda]
