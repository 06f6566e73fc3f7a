"""Fits whose likelihood grows without bound, and so would win any search.

A density with several parameters, such as the beta or a normal with a modelled variance, closes in
on the y of any rows that its columns can both single out and fit exactly. The plainest case is a
column that marks one row.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.separation import reach
from l20dsl.engine.problem import Block, Problem
from l20dsl.engine.solution import INFEASIBLE, SEPARATED, Estimate

_SPIKE = 1e6  # a row's curvature over the median; rounding stalls Newton's method from about 1e9
_FAR = 6.0  # the least that columns add to η at such a row, if it is the log of a spread
_CERTAIN = 1e-4  # the −log probability of a separated row, whose curvature says nothing
_CELLS = 1 << 22  # of X, gathered at a time


def culprit(block: Block, columns: Columns, estimate: Estimate) -> int | None:
    """Return the place of the column that does most to single out rows with a spike, if any has.

    Rounding can pass for convergence. So a spike counts there too, if its rows are singled out
    exactly, and have fewer distinct values than there are columns to fit them.
    """
    if block.m == 1 or block.discrete:
        return None
    A, first = columns.A, int(columns.intercept)
    for r in ((reach(columns, estimate) > _FAR) & (estimate.status != INFEASIBLE)).nonzero()[0]:
        at, counted = slice(r, r + 1), block.weights_of(r) > 0
        spikes = _spikes(block.part(at), A, estimate.part(at))
        if not spikes.any():
            continue
        shares = np.linalg.lstsq(A.T[counted], 1.0 * spikes[counted])[0]
        exact = np.allclose((shares @ A)[counted], spikes[counted], atol=1e-6)
        few = len(np.unique(block.y[r].T[spikes], axis=0)) < len(A)
        shares = np.abs(shares[first:]) * estimate.coef[r, :, first:].any(axis=0)
        if shares.any() and (estimate.status[r] >= SEPARATED or (exact and few)):
            return first + int(shares.argmax())
    return None


def _spikes(one: Block, A: Floats, own: Estimate) -> Bools:
    """Return the rows whose density is above 1, and far narrower than most rows'."""
    loss, _, curvature = one.kernel.evaluate(one.etas(own.coef, A)[0], own.terms[0])
    with np.errstate(invalid="ignore", over="ignore"):
        loss = loss + one.kernel.prepare(one.y, own.constants)[1][0]
        diagonal = curvature[0] + (curvature[1::2] * curvature[2::2]).sum(axis=0)
        traces = np.abs(diagonal).sum(axis=0)
        uncertain = (one.weights[0] > 0) & (np.abs(loss) > _CERTAIN)
        typical = np.median(traces[uncertain]) if uncertain.any() else np.inf
        return uncertain & (loss < 0) & ~(traces <= _SPIKE * typical)


def marks_one_row(values: Floats) -> Bools:
    """Return which of these columns, (s, n), differ in one row only."""
    differing = np.count_nonzero(values != values[:, :1], axis=1)
    return (differing == 1) | (differing > 0) & (values[:, 1:] == values[:, -1:]).all(axis=1)


def markers(problem: Problem) -> Ints:
    """Return every candidate column that marks one row."""
    columns, predictors = problem.groups.columns, problem.predictors
    batches = np.array_split(columns, 1 + len(columns) * predictors.n // _CELLS)
    return columns[np.concatenate([marks_one_row(predictors.gather(b)) for b in batches])]
