"""Newton's method within bounds on the coefficients, by Lawson and Hanson's active set."""

from __future__ import annotations

import math

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm import hessian, newton
from l20dsl.engine.glm.constants import Unknowns
from l20dsl.engine.glm.hessian import Objective, Workspace
from l20dsl.engine.glm.pointwise import BlockArrays, Pointwise, evaluate, response
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import copy, fill
from l20dsl.engine.solution import INFEASIBLE, STALLED

_GAIN = 1e-12  # of the loss: what releasing a coefficient must promise


@subroutine
def _step_back(limits: Floats, inside: Floats, coef: Floats, free: Bools) -> bool:
    """Return from `coef` towards `inside` until no bound is crossed, and hold what then touches."""
    m, s = coef.shape
    share = 1.0
    for a in range(m):
        for j in range(s):
            edge = min(max(coef[a, j], limits[0, j]), limits[1, j])
            if edge != coef[a, j]:
                share = min(share, (edge - inside[a, j]) / (coef[a, j] - inside[a, j]))
    crossed = False
    for a in range(m):
        for j in range(s):
            edge, change = (
                min(max(coef[a, j], limits[0, j]), limits[1, j]),
                coef[a, j] - inside[a, j],
            )
            touches = edge != coef[a, j] and (edge - inside[a, j]) / change <= share
            coef[a, j] = inside[a, j] = edge if touches else inside[a, j] + share * change
            free[a, j] &= not touches
            crossed |= touches
    return crossed


@subroutine
def _release(
    limits: Floats, coef: Floats, slope: Floats, curvature: Floats, free: Bools, least: float
) -> bool:
    """Free the held coefficient that gains most by moving inwards, if that is over `least`."""
    row = column = -1
    for a in range(len(coef)):
        for j in range(coef.shape[1]):
            inwards = coef[a, j] < limits[1, j] if slope[a, j] < 0 else coef[a, j] > limits[0, j]
            gain = slope[a, j] ** 2 / (curvature[a, j] + 1e-300)
            if inwards and not free[a, j] and gain > least:
                row, column, least = a, j, gain
    if row >= 0:
        free[row, column] = True
    return row >= 0


@compiled
def minimise(
    f: Objective,
    block: BlockArrays,
    ridge: Floats,
    limits: Floats,
    x: Unknowns | None,
    at: Pointwise,
    work: Workspace,
    inside: Floats,
    free: Bools,
    coef: Floats,
    status: Ints,
    losses: Floats,
) -> None:
    """`newton.minimise` for one response, within `limits` (2, s). Scratch arrays are (m, s)."""
    m, s = free.shape
    y, own = response(block, 0), coef[0]
    for a in range(m):
        for j in range(s):
            own[a, j] = min(max(own[a, j], limits[0, j]), limits[1, j])
            free[a, j] = f.free[a, j] and limits[0, j] < limits[1, j]
        copy(own[a], inside[a])
    reduced = Objective(f.A, f.entries, free, f.unpenalised, f.constant_curvature, f.inexact)
    for _ in range(10 * m * s + 10):
        fill(work.factored, 0.0)
        newton.minimise(reduced, block, ridge, None, x, at, work, coef, status, losses)
        if _step_back(limits, inside, own, free):
            continue
        if status[0] == INFEASIBLE:
            return
        evaluate(y, f.A, own, at)
        slope, curvature = work.shaped[hessian.SLOPE], work.shaped[hessian.DIAGONAL]
        hessian.pull_back(f, y.weights, ridge[0], own, at.gradient, slope)
        for a in range(m):
            total = 0.0
            for i in range(len(y.weights)):
                total += y.weights[i] * math.fabs(at.curvature[0, a, i])
            fill(curvature[a], total)
        least = _GAIN * abs(losses[0, 0]) + 1e4 * losses[0, 1]
        if not _release(limits, own, slope, curvature, free, least):
            return
    status[0] = STALLED
