"""One pass over X that says which groups deserve a place in the working set."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.cross_products import orthonormal_sums
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.problem import Problem

_SKETCH = 4  # sums of active columns that stand in for them all
_THOROUGH = 48  # such sums, which estimate each R² to within a fifth
_BATCH = 24  # rows of one pass, by when arithmetic costs far more than reading X


class Prospects(NamedTuple):
    """What each group could do for a fit.

    A column with gradient g and multiple correlation R with the active columns gains at least
    g²/2n by entering, and can replace one that is worth up to g²/(2n·(1 − R)²).
    """

    gain: Floats
    reach: Floats
    entry: Floats  # g²/(2n·(1 − R²)): its gain, if the curvature is the same in every row
    explained: float  # the mean R²

    def priority(self, weakest: float, count: int, varied: bool) -> Floats:
        """Return `reach`, but inf for up to `count` groups that gain more than `weakest`.

        Near copies of the active columns would otherwise crowd them out. They are the best ones or,
        if `varied`, are spread down the ranks, since the best may be copies of each other.
        """
        sure = (self.gain > weakest).nonzero()[0]
        depth = 16 * count if varied else count
        if len(sure) > depth:
            sure = sure[np.argpartition(-self.gain[sure], depth)[:depth]]
        if len(sure) > count:
            skipped = (len(sure) - count) * (np.arange(count) / count) ** 2
            sure = sure[np.argsort(-self.gain[sure])[np.arange(count) + skipped.astype(int)]]
        priority = self.reach.copy()
        priority[sure] = np.inf
        return priority


def prospects(
    problem: Problem, score: Floats, active: Floats, thorough: bool, bounds: Floats | None = None
) -> Prospects:
    """Rate every group, from the whitened `score`, (r, n), and the `active` columns.

    Unless `thorough`, R is estimated from a few sums of the active columns, which is enough to
    notice a column that resembles one of them. A slope that `bounds` forbid counts for nothing.
    """
    predictors, r, s = problem.predictors, len(score), len(active)
    rows = min(s, _THOROUGH if thorough else _SKETCH)
    if s:
        active = orthonormal_sums(active, predictors.weights, rows, COLLINEAR)
    # The products of a wide X with many rows would rival X in size, so they come in batches.
    batch, rates = max(_BATCH, predictors.n // 128), np.zeros((3, predictors.p))
    for lo in range(0, r + rows, batch):
        scores, sums = score[lo : lo + batch], active[max(lo - r, 0) : max(lo + batch - r, 0)]
        products = predictors.correlate(scores, sums)
        if bounds is not None:
            slopes = products[: len(scores)]
            slopes *= np.where(slopes > 0, bounds[0] < 0, bounds[1] > 0)
        last = lo + batch >= r + rows
        explained = _rate(
            np.ascontiguousarray(products), len(scores), predictors.total, last, rates
        )
        del products
    gain, reach, entry = map(problem.groups.total, rates)
    return Prospects(gain, reach, entry, explained)


@compiled
def _rate(products: Floats, scores: int, total: float, last: bool, rates: Floats) -> float:
    """Add up the squared products with the scores, and with the active columns that follow them.

    The `last` batch turns the sums into the three rates of `Prospects`, and returns the mean R².
    """
    unit = 1 / total
    for a in range(len(products)):
        row, sums = products[a], rates[int(a >= scores)]
        for j in range(len(row)):
            sums[j] += row[j] * row[j] * unit
    mean = 0.0
    for j in range(rates.shape[1] if last else 0):
        gain, explained = rates[0, j] / 2, rates[1, j]
        rates[0, j], mean = gain, mean + explained
        rates[1, j] = gain / max(1 - math.sqrt(explained), COLLINEAR) ** 2
        rates[2, j] = gain / max(1 - explained, COLLINEAR)
    return mean / rates.shape[1]
