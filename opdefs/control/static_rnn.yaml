op: static_rnn
doc: |
  Runs `body` once for each index of the first axis of `sequences`. `layers.StaticRNN` builds it.

  The body takes one step of each sequence, then each memory. It gives the next value of each memory,
  then each step output. The tensors of a list may differ in dtype.
types:
  T: any
inputs:
  sequences:
    type: list[T]
    doc: At least one. They have the same first dim.
  initial:
    type: list[T]
    doc: The first value of each memory.
  captured:
    type: list[T]
    doc: The variables from outside that the body uses.
attrs:
  body: block
  reverse:
    type: bool
    default: false
    doc: Starts at the last step. Each step output still goes to the index of its step.
outputs:
  final:
    type: list[T]
    doc: The last value of each memory.
  stacked:
    type: list[T]
    doc: The values of each step output, along a new first axis.
  tape:
    type: int64
    intermediate: true
    doc: Stands for the values of each step that the gradient reads.
primitive: control
