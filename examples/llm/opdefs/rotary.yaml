op: rotary
doc: Rotates pairs of each head's features by an angle that depends on the position.
types:
  T: floating
inputs:
  x: T[*batch, S, heads, 2 * H]
  cos: T[S, H]
  sin: T[S, H]
attrs:
  layout:
    type: enum[halves, interleaved]
    default: halves
    doc: Whether feature `i` pairs with `i + H`, as in GPT-NeoX, or with its neighbour, as in GPT-J.
outputs:
  out: T[*batch, S, heads, 2 * H]
formula: |
  a = x[..., :H] if layout == "halves" else x[..., 0::2]
  b = x[..., H:] if layout == "halves" else x[..., 1::2]
  first = a * cos[:, None] - b * sin[:, None]
  second = b * cos[:, None] + a * sin[:, None]
  out = concat([first, second], -1) if layout == "halves" else reshape(stack([first, second], -1), x.shape)
