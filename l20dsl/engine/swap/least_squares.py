"""Least-squares fits that are read off a tableau, where it holds them to full precision.

On a tiny X, setting up the swap search takes several times as long as its arithmetic. So `plainly`
makes that search's first descents with none of its machinery, and gives up wherever it would go on.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.constants import VARIANCE_FLOOR
from l20dsl.engine.problem import Estimate, Problem, Solution, Subset
from l20dsl.engine.swap import local_search, tableau
from l20dsl.engine.swap.expansion import expand_block
from l20dsl.engine.swap.local_search import (
    COLLINEARITY,
    CORRELATED,
    OVERSHOOT,
    RECOVERED,
    SUBSTITUTE,
    WEAKEST,
)
from l20dsl.engine.working_set import WorkingSet

_TINY = 1 << 14  # cells of X


def is_readable(problem: Problem) -> bool:
    """Return whether a tableau's state is the fit itself."""
    return problem.exact and len(problem.blocks) == 1 and not problem.ridge


def read(
    working: WorkingSet, t: tableau.Tableau, unit: Floats, at: Estimate, support: Subset
) -> Solution | None:
    """Return the fit on a support, if it is active in a model at `at` and rounding is small."""
    rows, scale, base = np.array(working.rows(support), np.int64), at.scale, at.base
    coef, loss = np.empty((len(unit), 1, len(rows))), np.empty(len(unit))
    if not tableau.read(t, rows, unit, at.coef, scale, coef, loss):
        return None
    if t.half_n:
        scale = np.minimum(t.half_n / loss, at.largest_scale)
        base = base - t.half_n * np.log(scale / at.scale)
    unchanged = at.largest_scale, at.ridge, at.status, at.slack, at.edge
    estimate = Estimate(coef, at.constants, at.terms, loss, base, scale, *unchanged)
    objective = -sum(estimate.logliks)
    return Solution(support, (estimate,), -objective, objective, objective)


def plainly(working: WorkingSet, sizes: range) -> list[Solution] | None:
    """Return the swap search's fit at each size, if X is tiny and plain descents settle it."""
    problem, values = working.problem, working.values
    fixed, weights, block = problem.fixed, problem.predictors.weights, problem.blocks[0]
    tiny = problem.predictors.n * problem.predictors.p <= _TINY and working.widest == 1
    if not (tiny and is_readable(problem)) or sizes[-1] > len(problem.groups):
        return None
    at = Estimate.at_zero(block, weights, fixed, 0.0)
    e, columns = expand_block(problem, block, at, values[:fixed]), np.arange(fixed)
    capacity, half_n = fixed + sizes[-1] + OVERSHOOT, problem.predictors.total / 2 * block.scaled
    t = tableau.allocate(values, working.width, 1, e, capacity, half_n)
    tableau.load(t, weights, e.score, e.coef, columns, e.uses, int(problem.intercept))
    if half_n:
        t.sides[tableau.FLOOR] = VARIANCE_FLOOR * t.sides[tableau.INITIAL_RSS]
    fits: list[Solution] = []
    start = columns[:0]
    for k in sizes:
        board = local_search.board(1, k, 0)
        local_search.search(t, board, start, k, 10 * k, 0.0, 0, 0)
        start, state = board.supports[0, :k], board.state.tolist()
        firsts, wary = start.tolist(), len(sizes) == 1 or state[COLLINEARITY] > CORRELATED
        if -1 in firsts or (wary and state[RECOVERED] > SUBSTITUTE):
            return None  # the search would kick
        fit = read(working, t, e.unit, at, tuple(sorted([first - fixed for first in firsts])))
        if fit is None or (fits and fit.merit + state[WEAKEST] < fits[-1].merit - 1e-9):
            return None  # it would refit, or go back to the size below
        fits.append(fit)
    return fits
