"""First-passage times with mean exp(eta) = 1/√(-2·theta) and variance mean³/shape."""

import numpy as np

from l20dsl import Family, positive


def _draw(theta: np.ndarray, rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    return rng.wald(1 / np.sqrt(-2 * theta), shape)


inverse_gaussian = Family(
    "inverse_gaussian",
    support=positive,
    h="sqrt(shape/(2*pi*y**3))*exp(-shape/(2*y))",
    T="shape*y",
    phi="-shape*sqrt(-2*theta)",
    domain="theta < 0",
    constants={"shape": positive},
    mean="1/sqrt(-2*theta)",
    cdf="1 - ndtr(sqrt(shape/y)*(1 - y*sqrt(-2*theta)))"
    " + exp(2*shape*sqrt(-2*theta))*ndtr(-sqrt(shape/y)*(1 + y*sqrt(-2*theta)))",
    sampler=_draw,
).with_link("log")
