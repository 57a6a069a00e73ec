op: while_loop
doc: |
  Runs `body` for as long as a condition holds. `layers.While` builds it.

  The body takes each memory. It gives the next value of each memory, then each step output, then
  the next condition. The tensors of a list may differ in dtype.
types:
  T: any
inputs:
  condition:
    type: bool[]
    doc: Whether the body runs a first time.
  initial:
    type: list[T]
    doc: The first value of each memory.
  captured:
    type: list[T]
    doc: The variables from outside that the body uses.
attrs:
  body: block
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
