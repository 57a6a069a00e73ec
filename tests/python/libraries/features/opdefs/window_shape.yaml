op: window_shape
doc: Exercises the size language.
types:
  T: [float32]
inputs:
  x: T[N, *middle, C]
  others: list[T[..., C]]
  filter: T[M, C // groups] | None
attrs:
  groups: int = 1
  stride: int[2] = 1
  axes: list[axis(x)] = [-1]
  mode: enum[sum, max] = sum
  label: str = "a b"
  flags: list[bool] = [true, false]
let:
  picked: sorted([x.shape[a] for a in axes])
  spread: max(len(others), *stride) if mode == max else sum(other.rank for other in others)
  steps: (N - 1) // stride[0] % 5 + 2 ** len(flags) // 4
checks:
  - groups >= 1 and min(stride) >= 1
  - check: C % groups == 0
    message: the groups must share the channels
  - label != "forbidden" and mode in [sum, max]
  - any(other.size >= 0 for other in others) or not all(flags)
outputs:
  out: T[steps, spread, *picked[::-1][:2], *broadcast(middle[-1:], [1])]
formula: 1
grad: none
