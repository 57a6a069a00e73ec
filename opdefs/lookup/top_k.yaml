op: top_k
doc: >-
  The `k` largest elements of each row, largest first, and where they are. Ties go to the lowest
  index. NaN is larger than any number.
types:
  T: numeric
inputs:
  x: T[*batch, N]
attrs:
  k: int
checks:
  - 0 <= k <= N
outputs:
  values: T[*batch, k]
  indices: int64[*batch, k]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [indices]
examples:
  - inputs:
      x: [1, 7, 3, 7]
    attrs:
      k: 3
    outputs:
      values: [7, 7, 3]
      indices: [1, 3, 2]
