"""Lifetimes with scale exp(eta): P(Y > y) = exp(-(y/scale)**shape)."""

import numpy as np

from l20dsl import Family, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    return rng.exponential(-1 / theta) ** (1 / shape)


weibull = Family(
    "weibull",
    support=positive,
    h="shape*y**(shape - 1)",
    T="y**shape",
    phi="-log(-theta)",
    domain="theta < 0",
    constants={"shape": positive},
    theta="-exp(-shape*eta)",
    mean="gamma(1 + 1/shape)*(-theta)**(-1/shape)",
    cdf="1 - exp(theta*y**shape)",
    sampler=_draw,
)
