"""Successes among `trials` attempts, at a chance drawn from Beta(precision·p, precision·(1 - p)).

Attempts have correlation 1/(1 + precision), and eta is the log odds of p. The trials must be given.
"""

import numpy as np

from l20dsl import Family, counts, integers, interval, positive


def _draw(
    p: np.ndarray, rng: np.random.Generator, trials: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    return rng.binomial(np.int64(trials), rng.beta(precision * p, precision * (1 - p)))


beta_binomial = Family(
    "beta_binomial",
    support=integers(0, "trials"),
    logpdf="log(binomial(trials, y))"
    " + log(beta(y + precision*p, trials - y + precision*(1 - p)))"
    " - log(beta(precision*p, precision*(1 - p)))",
    parameters={"p": interval(0, 1)},
    constants={"trials": counts, "precision": positive},
    mean="trials*p",
    sampler=_draw,
)
