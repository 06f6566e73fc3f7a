"""Successes among `trials` attempts, each with log odds theta. The trials must be given."""

import numpy as np

from l20dsl import Family, counts, integers


def _draw(theta: np.ndarray, rng: np.random.Generator, trials: np.ndarray) -> np.ndarray:
    return rng.binomial(np.int64(trials), np.exp(-np.logaddexp(0, -theta)))


binomial = Family(
    "binomial",
    support=integers(0, "trials"),
    h="binomial(trials, y)",
    T="y",
    phi="trials*log(1 + exp(theta))",
    constants={"trials": counts},
    cdf="betainc(trials - y, y + 1, 1/(1 + exp(theta)))",
    sampler=_draw,
)
