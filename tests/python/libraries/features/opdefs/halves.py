def halves(x, factors):
    half = x.shape[1] // 2
    return [x[:, :half] * factors[0], x[:, half:] * factors[1]]
