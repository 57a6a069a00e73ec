op: overflowing_sigmoid
doc: Divides infinity by infinity.
types:
  T: [float32]
inputs:
  x: T[N]
outputs:
  out: T[N]
formula: sigmoid(x)
kernel: [cpu]
grad: none
