"""Positive values whose logarithm is normal, with mean theta and the given variance."""

import numpy as np

from l20dsl import Family, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, variance: np.ndarray) -> np.ndarray:
    return rng.lognormal(theta, np.sqrt(variance))


lognormal = Family(
    "lognormal",
    support=positive,
    h="exp(-log(y)**2/(2*variance))/(y*sqrt(2*pi*variance))",
    T="log(y)/variance",
    phi="theta**2/(2*variance)",
    constants={"variance": positive},
    mean="exp(theta + variance/2)",
    cdf="ndtr((log(y) - theta)/sqrt(variance))",
    sampler=_draw,
)
