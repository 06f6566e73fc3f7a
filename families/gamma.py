"""Positive values with mean exp(eta) = -1/theta and variance mean²/shape."""

import numpy as np

from l20dsl import Family, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    return rng.gamma(shape, -1 / (shape * theta))


gamma = Family(
    "gamma",
    support=positive,
    h="shape**shape*y**(shape - 1)/gamma(shape)",
    T="shape*y",
    phi="-shape*log(-theta)",
    domain="theta < 0",
    constants={"shape": positive},
    mean="-1/theta",
    cdf="gammainc(shape, -shape*theta*y)",
    sampler=_draw,
).with_link("log")
