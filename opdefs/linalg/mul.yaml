op: mul
doc: |
  The matrix product of `x` and `y`, each flattened to a matrix. The result has the dims that made
  the rows of `x`, then those that made the columns of `y`. The elementwise product is `multiply`.
types:
  T: floating
inputs:
  x: T
  y: T
attrs:
  x_num_col_dims:
    type: int
    default: 1
    doc: How many leading dims of `x` make its rows.
  y_num_col_dims:
    type: int
    default: 1
    doc: How many leading dims of `y` make its rows.
let:
  rows: x.shape[:x_num_col_dims]
  depth: prod(x.shape[x_num_col_dims:])
  cols: y.shape[y_num_col_dims:]
checks:
  - 0 <= x_num_col_dims <= x.rank
  - 0 <= y_num_col_dims <= y.rank
  - check: depth == prod(y.shape[:y_num_col_dims])
    message: once flattened, the rows of `x` must be as long as the columns of `y`
outputs:
  out: T[*rows, *cols]
formula: reshape(reshape(x, [prod(rows), depth]) @ reshape(y, [depth, prod(cols)]), [*rows, *cols])
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [x, y]
examples:
  - inputs: {x: [[[1, 2], [3, 4]]], y: [[1], [10], [100], [1000]]}
    outputs: {out: [[4321]]}
