"""One pass over X that says which groups deserve a place in the working set."""

from __future__ import annotations

import numpy as np

from l20dsl.engine.coefficients import COLLINEAR
from l20dsl.engine.linear import orthonormalise
from l20dsl.engine.problem import Problem
from l20dsl.kernels.interface import Floats

_MOST_CELLS = 1 << 24  # of the table of correlations with the active columns


def priorities(problem: Problem, score: Floats, active: Floats | None) -> tuple[Floats, float]:
    """Return roughly what each group would gain, from the whitened `score` (r, n).

    With the `active` columns, a column's gain is divided by (1 − R²)², R² being its regression on
    them: once for the exact gain of adding it, and once for the column that it could then replace.
    The mean R² is returned too.
    """
    predictors, r = problem.predictors, len(score)
    if active is not None and len(active) * predictors.p <= _MOST_CELLS:
        score = np.concatenate((score, active))
        orthonormalise(score[r:], predictors.weights, np.empty((len(active),) * 2), COLLINEAR)
    products = predictors.correlate(score)
    gain = np.einsum("rj,rj->j", products[:r], products[:r]) / (2 * predictors.total)
    if len(score) == r:
        return problem.groups.total(gain), 0.0
    explained = np.einsum("rj,rj->j", products[r:], products[r:]) / predictors.total
    gain /= np.maximum(1 - explained, COLLINEAR) ** 2
    return problem.groups.total(gain), float(explained.mean())
