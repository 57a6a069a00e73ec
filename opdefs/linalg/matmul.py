import numpy as np
from numpy.typing import NDArray


def matmul(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(x @ y)


def sample(rng: np.random.Generator) -> dict[str, NDArray[np.float64]]:
    rows, depth, cols = rng.choice([0, 1, 2, 3, 5, 8, 13, 19, 37], 3)
    batch = rng.integers(1, 4, 2)

    def operand(*matrix: int) -> NDArray[np.float64]:
        own = np.where(rng.random(2) < 0.3, 1, batch)[rng.integers(3) :]
        return rng.uniform(-1, 1, (depth,) if rng.random() < 0.2 else (*own, *matrix))

    return {"x": operand(rows, depth), "y": operand(depth, cols)}
