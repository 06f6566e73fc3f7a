"""Counts that share a gamma frailty of shape r, with means r·exp(theta) / (1 - Σexp(theta))."""

import numpy as np

from l20dsl import Family, counts, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, r: np.ndarray) -> np.ndarray:
    shares = np.exp(theta)
    frailty = rng.gamma(r, 1 / (1 - shares.sum(axis=1)))
    return rng.poisson(frailty[:, None] * shares)


negative_multinomial = Family(
    "negative_multinomial",
    support=counts,
    h="gamma(r + total(y))/(gamma(r)*product(factorial(y)))",
    T="y",
    phi="-r*log(1 - total(exp(theta)))",
    domain="total(exp(theta)) < 1",
    constants={"r": positive},
    sampler=_draw,
)
