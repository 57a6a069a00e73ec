import numpy as np


def race(x):
    return np.maximum.accumulate(x)
