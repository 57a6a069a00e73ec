op: wrap
types:
  I: index
inputs:
  x: I[*shape]
  period: I[*shape]
outputs:
  turns: I[*shape]
  rest: I[*shape]
  count: int64[]
formula: |
  turns = x // period
  rest = x % period
  count = sum(x > 0)
