"""Angles with mean direction μ and concentration κ, where theta = κ·(cos μ, sin μ)."""

import numpy as np

from l20dsl import Family, circle


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.vonmises(np.arctan2(theta[:, 1], theta[:, 0]), np.hypot(*theta.T))


von_mises = Family(
    "von_mises",
    support=circle,
    h="1/(2*pi)",
    T=("cos(y)", "sin(y)"),
    phi="log(besseli(0, sqrt(theta1**2 + theta2**2)))",
    mean="atan2(theta2, theta1)",
    sampler=_draw,
)
