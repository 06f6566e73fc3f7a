"""Amounts with exact zeros, mean exp(eta) and variance proportional to mean**power.

The density has no closed form, so this is a quasi-likelihood: use `tweedie.given(power=1.5)`.
"""

from l20dsl import Family, inf, interval

tweedie = Family(
    "tweedie",
    support=interval(0, inf, closed="left"),
    T="y",
    phi="((1 - power)*theta)**((2 - power)/(1 - power))/(2 - power)",
    domain="theta < 0",
    constants={"power": interval(1, 2)},
).with_link("log")
