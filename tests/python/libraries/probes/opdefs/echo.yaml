op: echo
version: 3
doc: Spells out the attrs that its kernel gets, as the kind, count and bytes of each value.
attrs:
  whole: int = 7
  real: float = 0.1
  either: scalar = 1
  flag: bool = true
  text: str = "a"
  choice: enum[one, two] = one
  kind: dtype[bfloat16, float32] = float32
  maybe_real: float | None = 2.5
  maybe_text: str | None = "b"
  maybe_choice: enum[one, two] | None
  maybe_wholes: list[int] | None = [1]
  pair: int[2] = 1
  reals: list[float] = [0.5]
  eithers: list[scalar] = [1, 0.5]
  flags: list[bool] = [true]
  texts: list[str] = ["c"]
  choices: list[enum[one, two]] = [two]
outputs:
  out: int64[256]
kernel: [cpu]
