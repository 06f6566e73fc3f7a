"""A row of counts, given its total, with shares drawn from Dirichlet(alpha), alpha = exp(eta)."""

import numpy as np
from l20dsl.families.dirichlet import dirichlet

from l20dsl import Family, positive, tallies


def _draw(alpha: np.ndarray, rng: np.random.Generator, total: np.ndarray) -> np.ndarray:
    return rng.multinomial(np.int64(total), dirichlet.sample(np.log(alpha), rng))


dirichlet_multinomial = Family(
    "dirichlet_multinomial",
    support=tallies,
    logpdf="log(factorial(total(y))) - total(log(factorial(y)))"
    " + total(loggamma(y + alpha) - loggamma(alpha))"
    " - loggamma(total(y) + total(alpha)) + loggamma(total(alpha))",
    parameters={"alpha": positive},
    mean="alpha/total(alpha)",
    sampler=_draw,
)
