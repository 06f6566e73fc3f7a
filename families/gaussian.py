"""Reals with mean theta: p(y) = exp(-(y - theta)² / (2·variance)) / √(2π·variance)."""

import numpy as np

from l20dsl import Family, positive, reals


def _draw(theta: np.ndarray, rng: np.random.Generator, variance: np.ndarray) -> np.ndarray:
    return rng.normal(theta, np.sqrt(variance))


gaussian = Family(
    "gaussian",
    support=reals,
    h="exp(-y**2/(2*variance))/sqrt(2*pi*variance)",
    T="y/variance",
    phi="theta**2/(2*variance)",
    constants={"variance": positive},
    mean="theta",
    cdf="ndtr((y - theta)/sqrt(variance))",
    sampler=_draw,
)
