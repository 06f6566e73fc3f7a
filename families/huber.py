"""Huber's loss as a density: normal within `threshold` scales of mu, and exponential beyond.

The threshold is given as 1.345, which keeps 95% of least squares' efficiency on normal errors.
"""

from l20dsl import Family, positive, reals

_Z = "((y - mu)/scale)"
_TOTAL = "(sqrt(2*pi)*erf(threshold/sqrt(2)) + 2*exp(-threshold**2/2)/threshold)"
_TAIL = f"exp(threshold**2/2 - threshold*Abs({_Z}))/(threshold*{_TOTAL})"

huber = Family(
    "huber",
    support=reals,
    logpdf=f"-where(Abs({_Z}) < threshold, {_Z}**2/2, threshold*Abs({_Z}) - threshold**2/2)"
    f" - log(scale*{_TOTAL})",
    parameters={"mu": reals},
    constants={"scale": positive, "threshold": positive},
    mean="mu",
    cdf=f"Piecewise(({_TAIL}, {_Z} < -threshold), (1 - {_TAIL}, {_Z} > threshold), "
    f"(1/2 + sqrt(pi/2)*erf({_Z}/sqrt(2))/{_TOTAL}, True))",
).given(threshold=1.345)
