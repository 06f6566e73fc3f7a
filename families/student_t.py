"""Heavy-tailed errors: (y - mu)/scale has Student's t distribution on `df` degrees of freedom.

For df ≤ 1 it has no mean, and mu, which a fit still predicts, is the centre of symmetry.
"""

import numpy as np

from l20dsl import Family, positive, reals

_T = "((y - mu)/scale)"
_NORMALISER = "(sqrt(df)*beta(df/2, 1/2))"
_TAIL = f"betainc(df/2, 1/2, df/(df + {_T}**2))/2"


def _draw(
    mu: np.ndarray, rng: np.random.Generator, scale: np.ndarray, df: np.ndarray
) -> np.ndarray:
    return mu + scale * rng.standard_t(df)


student_t = Family(
    "student_t",
    support=reals,
    logpdf=f"-(df + 1)/2*log(1 + {_T}**2/df) - log(scale*{_NORMALISER})",
    parameters={"mu": reals},
    constants={"scale": positive, "df": positive},
    mean="where(df > 1, mu, nan)",
    # The tails are functions of t**2, so at t = 0 only the tangent has the right derivatives.
    cdf=f"Piecewise(({_TAIL}, {_T} < -1e-6), (1 - {_TAIL}, {_T} > 1e-6), "
    f"(1/2 + {_T}/{_NORMALISER}, True))",
    sampler=_draw,
)
