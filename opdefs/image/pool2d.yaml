op: pool2d
doc: |
  The largest or the average element of each window on a batch of NCHW images. Padding is never
  counted. A window that holds a NaN gives NaN. The gradient of a maximum goes to the first.
types:
  T: floating
inputs:
  x: T[N, C, H, W]
attrs:
  size:
    type: int[2] | None
    doc: The height and width of a window. None pools globally, with the whole image as one window.
  pool_type: enum[max, average] = max
  stride:
    type: int[2] | None
    doc: None stands for `size`.
  padding: int[2] = 0
  ceil_mode:
    type: bool
    default: false
    doc: Keeps a last window that runs past the padding, if it starts before the image ends.
let:
  KH: H if size is None else size[0]
  KW: W if size is None else size[1]
  SH: KH if stride is None else stride[0]
  SW: KW if stride is None else stride[1]
  OH: min(H + 2 * padding[0] - KH + (SH - 1 if ceil_mode else 0), H + padding[0] - 1) // SH + 1
  OW: min(W + 2 * padding[1] - KW + (SW - 1 if ceil_mode else 0), W + padding[1] - 1) // SW + 1
checks:
  - check: size is not None or (stride is None and max(padding) == 0)
    message: global pooling has no stride or padding; give a `size`
  - check: H >= 1 and W >= 1
    message: an empty image has nothing to pool
  - size is None or min(size) >= 1
  - stride is None or min(stride) >= 1
  - check: 0 <= padding[0] <= KH // 2 and 0 <= padding[1] <= KW // 2
    message: the padding may be at most half of a window
  - check: OH >= 1 and OW >= 1
    message: the window must fit inside the padded image
outputs:
  out: T[N, C, OH, OW]
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [x]
examples:
  - inputs: {x: [[[[1, 2, 3]]]]}
    attrs: {size: [1, 2], padding: [0, 1], ceil_mode: true}
    outputs: {out: [[[[1, 3]]]]}
  - inputs: {x: [[[[1, 2, 3]]]]}
    attrs: {size: [1, 2], pool_type: average, padding: [0, 1]}
    outputs: {out: [[[[1, 2.5]]]]}
  - inputs: {x: [[[[1, .nan], [3, 4]]]]}
    outputs: {out: [[[[.nan]]]]}
