"""One pass over X that says which groups deserve a place in the working set."""

from __future__ import annotations

import numpy as np

from l20dsl.engine.coefficients import COLLINEAR
from l20dsl.engine.linear import orthonormalise
from l20dsl.engine.problem import Problem
from l20dsl.kernels.interface import Floats

_SKETCH = 3  # sums of active columns that stand in for them all
_MOST_CELLS = 1 << 24  # of the table of correlations with the active columns


def priorities(
    problem: Problem, score: Floats, active: Floats, thorough: bool
) -> tuple[Floats, float]:
    """Return the most that an active group could be worth, and yet be displaced by each group.

    A column with gradient g and multiple correlation R with the `active` columns gains
    g²/(2n·(1 − R²)) by entering, and can replace one worth up to g²/(2n·(1 − R)²). `score`, (r, n),
    is whitened. Unless `thorough`, R is estimated from a few sums of the active columns, which is
    enough to notice a column that resembles one of them. The mean R² is returned too.
    """
    predictors, r, s = problem.predictors, len(score), len(active)
    rows = min(s, _MOST_CELLS // predictors.p + 1 if thorough else _SKETCH + (r + _SKETCH) % 2)
    if s:
        orthonormalise(active, predictors.weights, np.empty((s, s)), COLLINEAR)
        for lo in range(rows, s, rows):
            active[: min(rows, s - lo)] += active[lo : lo + rows]
    products = predictors.correlate(score, active[:rows])
    gain = np.einsum("rj,rj->j", products[:r], products[:r]) / (2 * predictors.total)
    explained = np.einsum("rj,rj->j", products[r:], products[r:]) / predictors.total
    gain /= np.maximum(1 - np.sqrt(explained), COLLINEAR) ** 2
    return problem.groups.total(gain), float(explained.mean())
