"""Compositions with concentrations theta = exp(eta): p(y) ∝ ∏ y**(theta - 1)."""

import numpy as np

from l20dsl import Family, simplex


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Gamma(a) = Gamma(a + 1)·U**(1/a), whose logarithm does not underflow at a small shape.
    logs = np.log(rng.gamma(theta + 1)) - rng.exponential(1 / theta)
    return np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))


dirichlet = Family(
    "dirichlet",
    support=simplex,
    h="1/product(y)",
    T="log(y)",
    phi="total(loggamma(theta)) - loggamma(total(theta))",
    domain="theta > 0",
    theta="exp(eta)",
    mean="theta/total(theta)",
    sampler=_draw,
)
