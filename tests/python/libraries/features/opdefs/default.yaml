op: default
doc: |
  Names that C++ or its headers have taken. "Quotes", a \ backslash, ??/ a trigraph, */ and 中文.
types:
  int: [float32]
inputs:
  ctx: int[EOF, errno]
  args: int[EDOM]
  NULL: int[]
attrs:
  new: float = 0.1
  off: bool = no
  min: int = -9223372036854775807
  text: str = "\"\\n\u4e2d??/%s{}"
  tiny: float = 5e-324
  huge: float = -inf
checks:
  - check: errno == EDOM and min < 1
    message: '{} "%s" \n'
outputs:
  class_: int[EOF, errno]
formula: |
  row = ctx * args
  kN = row + NULL * new
  class_ = kN - mean(row, -1, keepdims=True) if off else kN
