"""Counts with mean exp(theta): p(y) = exp(theta·y - exp(theta)) / y!."""

import numpy as np

from l20dsl import Family, counts


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.poisson(np.exp(theta))


poisson = Family(
    "poisson",
    support=counts,
    h="1/factorial(y)",
    T="y",
    phi="exp(theta)",
    cdf="gammaincc(y + 1, exp(theta))",
    sampler=_draw,
)
