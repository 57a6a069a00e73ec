op: linear_gelu
doc: A linear layer, its bias and GELU.
types:
  T: floating
inputs:
  x: T[*batch, K]
  weight: T[K, N]
  bias: T[N]
outputs:
  out: T[*batch, N]
formula: gelu(matmul(x, weight) + bias)
