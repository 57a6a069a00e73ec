op: dropout
doc: |
  In training, multiplies each element by 0 with probability `p`, and the rest by `1 / (1 - p)`.
  Otherwise gives `x` as it is. An element is kept where the float32 `uniform_random` of the same seed
  is at least `p`, whatever the dtype, thread count and device.
types:
  T: floating
inputs:
  x: T
  seed:
    type: int64[2]
    random: true
attrs:
  p:
    type: float
    default: 0.5
    check: 0 <= p <= 1
  training:
    type: bool
    default: true
    doc: A program's clone for inference turns it off.
outputs:
  out: T[*x.shape]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [seed]
