"""One block's estimate on given columns, and the solution that the blocks' estimates add up to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import count

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.coefficients import Columns, Neighbour, fit_coefficients, penalised_loss
from l20dsl.engine.glm.dispersion import fit_dispersion
from l20dsl.engine.glm.separation import hold_separated
from l20dsl.engine.glm.starts import escape
from l20dsl.engine.glm.unbounded import culprit
from l20dsl.engine.problem import Block, Problem, Subset
from l20dsl.engine.solution import Estimate, Solution

_MARGIN_WEIGHT = 1e-3  # the share of the weak ridge's cost that counts in `Solution.merit`


def fit_block(
    block: Block, columns: Columns, start: Estimate, old: Estimate, neighbour: Neighbour | None
) -> Estimate:
    """Fit the coefficients, at the constants of `old`, and any dispersion."""
    (q, _, fixed), cold = start.coef.shape, padded(start.coef, len(columns.A))
    held = start if block.dispersion_only else old
    estimate = Estimate(
        coef=cold.copy(),
        constants=held.constants,
        terms=held.terms,
        loss=np.empty(q),
        base=held.base.copy(),
        scale=start.scale.copy(),
        largest_scale=start.largest_scale,
        ridge=start.ridge.copy(),
        status=np.empty(q, np.int64),
        slack=np.zeros(q),
        edge=held.edge.copy(),
        correlation=start.correlation,
    )
    if block.dispersion_only:
        fit_dispersion(block, columns, estimate)
    else:
        fit_coefficients(block, columns, estimate, neighbour)
        if not block.constant_curvature and estimate.troubled:
            escape(block, columns, estimate, cold, fixed)
            if culprit(block, columns, estimate) is None:
                hold_separated(block, columns, estimate, cold)
    return estimate


def padded(coef: Floats, s: int) -> Floats:
    """Return the fixed columns' coefficients, followed by zeros up to s columns."""
    out = np.zeros((*coef.shape[:2], s))
    out[:, :, : coef.shape[2]] = coef
    return out


def laid_out(problem: Problem, coef: Floats, old: Subset, new: Subset) -> Floats:
    """Lay the coefficients on `old` out over the columns of `new`, which includes it."""
    groups, fixed = problem.groups, problem.fixed
    if not groups.single:
        old, new = (tuple(groups.columns_of(support).tolist()) for support in (old, new))
    place = dict(zip(new, count(fixed)))
    out = np.zeros((*coef.shape[:2], fixed + len(place)))
    out[:, :, [*range(fixed), *map(place.__getitem__, old)]] = coef
    return out


def total(
    support: Subset,
    estimates: Sequence[Estimate],
    pinned: tuple[int, ...],
    ridge: float,
    intercept: bool,
) -> Solution:
    """Return the solution with these estimates."""
    loglik = penalty = margin = 0.0
    for e in estimates:
        loss = float(e.scale.dot(e.loss))
        loglik -= loss + sum(e.base.tolist())
        if ridge or e.troubled:
            penalty += ridge / 2 * float(np.square(e.coef[:, :, int(intercept) :]).sum())
            if loss < math.inf:
                above = penalised_loss(e, intercept) - (1 - _MARGIN_WEIGHT) * e.slack
                margin += float(above.sum()) - loss
    objective, merit = penalty - loglik, margin - loglik
    return Solution(support, tuple(estimates), loglik, objective, merit, pinned=pinned)
