"""Proportions with shapes theta = exp(eta): p(y) ∝ y**(theta1 - 1)·(1 - y)**(theta2 - 1)."""

import numpy as np

from l20dsl import Family, interval


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.beta(theta[:, 0], theta[:, 1])


beta = Family(
    "beta",
    support=interval(0, 1),
    h="1/(y*(1 - y))",
    T=("log(y)", "log(1 - y)"),
    phi="loggamma(theta1) + loggamma(theta2) - loggamma(theta1 + theta2)",
    domain=("theta1 > 0", "theta2 > 0"),
    theta=("exp(eta1)", "exp(eta2)"),
    mean="theta1/(theta1 + theta2)",
    cdf="betainc(theta1, theta2, y)",
    sampler=_draw,
)
