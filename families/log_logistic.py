"""Times whose odds of being over by y are (y/median)**shape. For shape ≤ 1 the mean is ∞."""

import numpy as np

from l20dsl import Family, positive


def _draw(median: np.ndarray, rng: np.random.Generator, shape: np.ndarray) -> np.ndarray:
    return median * np.exp(rng.logistic(0, 1 / shape))


log_logistic = Family(
    "log_logistic",
    support=positive,
    logpdf="log(shape/y) + shape*log(y/median) - 2*log(1 + (y/median)**shape)",
    parameters={"median": positive},
    constants={"shape": positive},
    mean="where(shape > 1, median*pi/(shape*sin(pi/shape)), inf)",
    cdf="1/(1 + (y/median)**(-shape))",
    sampler=_draw,
)
