"""A row of counts, given its total, with shares softmax(eta)."""

import numpy as np

from l20dsl import Family, reals, tallies


def _draw(theta: np.ndarray, rng: np.random.Generator, total: np.ndarray) -> np.ndarray:
    shares = np.exp(theta - np.logaddexp.reduce(theta, axis=1, keepdims=True))
    return rng.multinomial(np.int64(total), shares)


multinomial_counts = Family(
    "multinomial_counts",
    support=tallies,
    logpdf="log(factorial(total(y))) - total(log(factorial(y)))"
    " + total(y*theta) - total(y)*log(total(exp(theta)))",
    parameters={"theta": reals},
    mean="exp(theta - log(total(exp(theta))))",
    sampler=_draw,
)
