op: embedding
doc: Looks up one row of `table` for each id.
types:
  T: floating
  I: index
inputs:
  ids:
    type: I[*batch]
    values: 0 <= ids < V
  table: T[V, D]
outputs:
  out:
    type: T[*batch, D]
    lod: ids
kernel: [cpu, cuda]
grad_kernel:
  devices: [cpu, cuda]
  saves: [ids]
examples:
  - inputs:
      ids: [2, 0]
      table: [[1, 2], [3, 4], [5, 6]]
    outputs:
      out: [[5, 6], [1, 2]]
