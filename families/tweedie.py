"""Amounts with exact zeros, mean exp(eta) and variance scale·mean**power.

An amount is the sum of a Poisson number of gamma variables.
"""

import numpy as np

from l20dsl import Family, inf, interval, positive

_SHAPE = "((2 - power)/(power - 1))"


def _draw(
    theta: np.ndarray, rng: np.random.Generator, power: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    shape = (2 - power) / (power - 1)
    count = rng.poisson(((1 - power) * theta) ** -shape / (scale * (2 - power)))
    return rng.gamma(count * shape, -scale / theta)


tweedie = Family(
    "tweedie",
    support=interval(0, inf, closed="left", atoms=(0,)),
    h=f"where(y > 0, wright_bessel({_SHAPE}, 0, (y/(scale*(power - 1)))**{_SHAPE}"
    "/(scale*(2 - power)))/y, 1)",
    T="y/scale",
    phi="((1 - power)*theta)**((2 - power)/(1 - power))/(scale*(2 - power))",
    domain="theta < 0",
    constants={"power": interval(1, 2), "scale": positive},
    mean="((1 - power)*theta)**(1/(1 - power))",
    sampler=_draw,
).with_link("log")
