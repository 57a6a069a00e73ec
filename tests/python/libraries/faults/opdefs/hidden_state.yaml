op: hidden_state
doc: Differs in the last place from one call to the next.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: 2 * x
kernel: [cpu]
grad: none
