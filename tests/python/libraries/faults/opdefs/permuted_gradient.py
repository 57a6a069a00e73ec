def sample(rng):
    """So that a case which the spec did not draw is seen to shrink too."""
    return {"x": rng.uniform(-1, 1, 40)}
