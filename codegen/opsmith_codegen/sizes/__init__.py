"""Size expressions: one typed form for shapes, `let` and `checks`."""
