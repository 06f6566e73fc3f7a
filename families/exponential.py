"""Waiting times with mean exp(eta) = -1/theta: p(y) = -theta·exp(theta·y)."""

import numpy as np

from l20dsl import Family, positive


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.exponential(-1 / theta)


exponential = Family(
    "exponential",
    support=positive,
    h="1",
    T="y",
    phi="-log(-theta)",
    domain="theta < 0",
    cdf="1 - exp(theta*y)",
    sampler=_draw,
).with_link("log")
