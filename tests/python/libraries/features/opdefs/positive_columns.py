def positive_columns(x, slip):
    return x[:, (x > 0).all(0)]


def sample(rng):
    return {"x": rng.uniform(-1, 3, rng.integers(0, 6, 2))}
