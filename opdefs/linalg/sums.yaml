op: sums
doc: The elementwise sum of tensors of one shape. Half types accumulate in float32 and round once.
types:
  T: numeric
inputs:
  xs: list[T]
checks:
  - len(xs) >= 1
  - check: all(x.shape == xs[0].shape for x in xs)
    message: the tensors must have one shape
outputs:
  out: T[*xs[0].shape]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: []
