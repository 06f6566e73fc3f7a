"""Overdispersed counts with mean exp(eta) and variance mean + mean²/r."""

import numpy as np

from l20dsl import Family, counts, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, r: np.ndarray) -> np.ndarray:
    return rng.poisson(rng.gamma(r, 1 / np.expm1(-theta)))


negative_binomial = Family(
    "negative_binomial",
    support=counts,
    h="gamma(y + r)/(gamma(r)*factorial(y))",
    T="y",
    phi="-r*log(1 - exp(theta))",
    domain="theta < 0",
    constants={"r": positive},
    cdf="betainc(r, y + 1, 1 - exp(theta))",
    sampler=_draw,
).with_link("log")
