"""A normal response with mean eta1 and variance exp(eta2), so that predictors move both."""

import numpy as np

from l20dsl import Family, reals


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    variance = -0.5 / theta[:, 1]
    return rng.normal(theta[:, 0] * variance, np.sqrt(variance))


gaussian_location_scale = Family(
    "gaussian_location_scale",
    support=reals,
    h="1/sqrt(2*pi)",
    T=("y", "y**2"),
    phi="-theta1**2/(4*theta2) - log(-2*theta2)/2",
    domain="theta2 < 0",
    theta=("eta1*exp(-eta2)", "-exp(-eta2)/2"),
    mean="-theta1/(2*theta2)",
    cdf="ndtr((y + theta1/(2*theta2))*sqrt(-2*theta2))",
    sampler=_draw,
)
