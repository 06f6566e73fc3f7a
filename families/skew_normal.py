"""Azzalini's skewed errors: z = (y - mu)/scale has density 2·φ(z)·Φ(shape·z)."""

import numpy as np

from l20dsl import Family, positive, reals


def _draw(
    mu: np.ndarray, rng: np.random.Generator, scale: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    folded, plain = rng.normal(size=(2, len(mu)))
    return mu + scale * (shape * np.abs(folded) + plain) / np.hypot(1, shape)


skew_normal = Family(
    "skew_normal",
    support=reals,
    logpdf="log(sqrt(2/pi)/scale) - ((y - mu)/scale)**2/2 + log(ndtr(shape*(y - mu)/scale))",
    parameters={"mu": reals},
    constants={"scale": positive, "shape": reals},
    mean="mu + scale*shape*sqrt(2/pi/(1 + shape**2))",
    sampler=_draw,
)
