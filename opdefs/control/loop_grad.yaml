op: loop_grad
doc: |
  The gradient of `static_rnn` or `while_loop`, which Backward builds.

  It is a `static_rnn` that runs once for each step on `tape`, last first. Its body also sees the
  variables of the forward body, as they were in that step.
types:
  T: any
inputs:
  tape: int64
  sequences:
    type: list[T]
    doc: The forward sequences whose gradients are wanted, then the gradients of the stacked outputs.
  initial:
    type: list[T]
    doc: The gradients of the memories, then zeros for those of the captured variables.
  captured: list[T]
attrs:
  body: block
  reverse: bool = true
outputs:
  final:
    type: list[T]
    doc: The gradients of the first values of the memories, then of the captured variables.
  stacked:
    type: list[T]
    doc: The gradients of the sequences.
primitive: control
