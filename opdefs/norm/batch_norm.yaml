op: batch_norm
doc: |
  Brings each channel of `x` to zero mean and unit variance, then scales and shifts it. In training
  it uses the statistics of this batch, and moves the running ones towards them, in place. Otherwise
  it uses the running statistics, and leaves them as they are.
types:
  T: floating
inputs:
  x: T
  running_mean:
    type: acc(T)[C] | None
    mutable: true
  running_var:
    type: acc(T)[C] | None
    mutable: true
    doc: It follows the unbiased variance.
  weight: T[C] | None
  bias: T[C] | None
attrs:
  training:
    type: bool
    default: false
    doc: A program's clone for inference turns it off.
  momentum:
    type: float
    default: 0.1
    check: 0 <= momentum <= 1
    doc: The share of this batch in the new running statistics.
  eps:
    type: float
    default: 1e-5
    check: eps >= 0
  channels_last:
    type: bool
    default: false
    doc: Whether the channels are the last axis, rather than the second.
let:
  C: x.shape[-1] if channels_last else x.shape[1]
  outer: prod(x.shape[:-1]) if channels_last else x.shape[0]
  inner: 1 if channels_last else prod(x.shape[2:])
checks:
  - 2 <= x.rank <= 5
  - check: (running_mean is None) == (running_var is None)
    message: give both running statistics or neither
  - check: training or running_mean is not None
    message: without running statistics, pass `training=True`
  - check: not training or outer * inner != 1
    message: training needs more than one value in each channel
outputs:
  out: T[*x.shape]
  centre:
    type: float64[C]
    intermediate: true
  inverse_std:
    type: float64[C]
    intermediate: true
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [x, weight, centre, inverse_std]
examples:
  - inputs: {x: [[1000001, 0], [1000003, 10]]}
    attrs: {training: true, eps: 0}
    outputs: {out: [[-1, -1], [1, 1]]}
