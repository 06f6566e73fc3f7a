"""Fits whose likelihood grows without bound, and so would win any search.

A density with several parameters, such as the beta or a normal with a modelled variance, closes in
on the y of any rows that its columns can both single out and fit exactly. The plainest case is a
column that marks one row.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.problem import Block, Problem
from l20dsl.engine.solution import INFEASIBLE, SEPARATED, Estimate

_SPIKE = 1e6  # a row's curvature over the median; rounding stalls Newton's method from about 1e9
_CERTAIN = 1e-4  # the −log probability of a separated row, whose curvature says nothing
_CELLS = 1 << 22  # of X, gathered at a time


def culprit(block: Block, columns: Columns, estimate: Estimate, ended: bool = True) -> int | None:
    """Return the place of the column that does most to single out rows with a spike, if any has.

    If Newton's method has `ended` here, a response that converged has none.
    """
    if block.m == 1:
        return None
    failed = (estimate.status >= SEPARATED) & (estimate.status != INFEASIBLE)
    for r in (failed | (not ended)).nonzero()[0]:
        at = slice(r, r + 1)
        spikes = _spikes(block.part(at), columns.A, estimate.part(at))
        if spikes.any():
            counted = block.weights_of(r) > 0
            shares = np.abs(np.linalg.lstsq(columns.A.T[counted], 1.0 * spikes[counted])[0])
            shares *= estimate.coef[r].any(axis=0)
            shares[: columns.intercept] = 0
            if shares.any():
                return int(shares.argmax())
    return None


def _spikes(one: Block, A: Floats, own: Estimate) -> Bools:
    """Return the rows whose density is above 1, and far narrower than most rows'."""
    loss, _, curvature = one.kernel.evaluate(one.etas(own.coef, A)[0], own.terms[0])
    with np.errstate(invalid="ignore", over="ignore"):
        loss = loss + one.kernel.prepare(one.y, own.constants)[1][0]
        traces = np.abs(
            (curvature[0] + (curvature[1::2] * curvature[2::2]).sum(axis=0)).sum(axis=0)
        )
        uncertain = (one.weights[0] > 0) & (np.abs(loss) > _CERTAIN)
        typical = np.median(traces[uncertain]) if uncertain.any() else np.inf
        return uncertain & (loss < 0) & ~(traces <= _SPIKE * typical)


def markers(problem: Problem) -> Ints:
    """Return every candidate column that differs in one row only."""
    columns, found = problem.groups.columns, []
    for batch in np.array_split(columns, 1 + len(columns) * problem.predictors.n // _CELLS):
        values = problem.predictors.gather(batch)
        differing = np.count_nonzero(values != values[:, :1], axis=1)
        lone_first = (values[:, 1:] == values[:, -1:]).all(axis=1) & (differing > 0)
        found.append(batch[(differing == 1) | lone_first])
    return np.concatenate(found)
