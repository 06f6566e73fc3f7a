"""Maxima: P(Y ≤ y) = exp(-exp(-(y - mu)/scale))."""

import numpy as np

from l20dsl import Family, positive, reals


def _draw(mu: np.ndarray, rng: np.random.Generator, scale: np.ndarray) -> np.ndarray:
    return rng.gumbel(mu, scale)


gumbel = Family(
    "gumbel",
    support=reals,
    logpdf="-(y - mu)/scale - exp(-(y - mu)/scale) - log(scale)",
    parameters={"mu": reals},
    constants={"scale": positive},
    mean="mu + EulerGamma*scale",
    cdf="exp(-exp(-(y - mu)/scale))",
    sampler=_draw,
)
