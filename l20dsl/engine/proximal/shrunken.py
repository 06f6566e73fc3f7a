"""What only the ℓ2,1 fit needs: Newton's method on its rows, and its constants at the end."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.information import information
from l20dsl.engine.glm.joint import constants_at
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.problem import Solution
from l20dsl.engine.proximal.rules import SoftThreshold
from l20dsl.engine.proximal.step import ROUNDING, objective
from l20dsl.engine.proximal.surface import Point

_DAMPING = 1e-14
_MOST_CELLS = 3e7  # of the matrices that a Newton step holds


def newton_cost(point: Point) -> float:
    """Return about how many proximal steps cost as much as one Newton step."""
    working = point.surface.working
    (d, w), n, s = point.coef.shape, working.values.shape[1], len(point.columns)
    m = max(block.m for block in working.problem.blocks)
    if (d + m * m) * s * s > _MOST_CELLS:
        return np.inf
    return d * m * s * s * (n + (m + 3) * s) / (4 * d * w * n + 1e6)


def newton_step(point: Point, rule: SoftThreshold) -> Point | None:
    """Take a damped Newton step on the active rows, where the penalty is smooth.

    A row that the step would carry through zero is set to zero. Returns None if nothing is gained.
    """
    working, before = point.surface.working, objective(point, rule)
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # at the domain's edge H can be infinite
            step, decrement = _direction(point, rule.penalty)
    except np.linalg.LinAlgError:
        return None  # the minimiser on these rows is not unique, which gradient steps do not mind
    if not decrement > 1e-24 * abs(before):
        return None
    inward = -working.total((step * point.coef).sum(axis=0))
    reach = np.divide(point.squares, inward, out=np.full(len(inward), np.inf), where=inward > 0)
    first = float(reach.min(initial=1.0))
    for length in (*(x for x in (1.0, 0.1) if x > first), *(first * 0.3 ** np.arange(12))):
        trial = point.surface.at((point.coef + length * step) * working.each(reach > length, True))
        if objective(trial, rule) <= before + ROUNDING * abs(before):
            return trial
    return None


def _direction(point: Point, penalty: float) -> tuple[Floats, float]:
    """Return Newton's step, (d, w), and its decrement.

    The Hessian of λ‖b‖ is (λ/‖b‖)·(I − u·uᵀ), with u = b/‖b‖. Let D hold the λ/‖b‖, and U a column
    u for each group. Then the whole Hessian is M − D·U·Uᵀ, where M = H + D has a block for each
    response, and Woodbury's identity inverts it by way of C = Uᵀ·D⁻¹·H·M⁻¹·U.
    """
    working, groups = point.surface.working, point.active.nonzero()[0]
    columns = point.columns
    member = working.each(np.arange(len(working.groups)), -1)[columns, None] == groups
    norms = np.sqrt(working.each(point.squares, np.inf))[columns]
    unit, radius = point.coef[:, columns] / norms, np.sqrt(point.squares[groups])
    slope = point.slope[:, columns] + penalty * unit

    capacitance, radial, solved = np.zeros((len(groups),) * 2), np.zeros(len(groups)), []
    for rows, H in _information(point):
        free = point.surface.enters[rows, columns].ravel()
        H *= free * free[:, None]
        H += np.diag(_DAMPING * H.diagonal() + (H.diagonal() <= 0))
        U = (unit[rows, :, None] * member).reshape(len(H), len(groups))
        M = H + np.diag(np.resize(penalty / norms, len(H)))
        both = np.linalg.solve(M, np.column_stack((slope[rows].ravel(), U)))
        capacitance += (U * radius / penalty).T @ H @ both[:, 1:]
        radial += both[:, 0] @ U
        solved.append(both)
    mix = np.append(1.0, np.linalg.solve(capacitance, radial))
    step = np.zeros_like(point.coef)
    step[:, columns] = -np.concatenate([both @ mix for both in solved]).reshape(slope.shape)
    return step, -float(np.vdot(step[:, columns], slope))


def _information(point: Point) -> Iterator[tuple[slice, Floats]]:
    """Yield each response's rows of the coefficients, and its H, (m·s, m·s).

    H is the kernel's curvature with the ridge, made definite along directions of no effect.
    """
    surface, s, top = point.surface, len(point.columns), 0
    A, solution = surface.working.values[point.columns], point.solution()
    for block, estimate in zip(surface.working.problem.blocks, solution.estimates, strict=True):
        pinned = np.kron(block.null_space.T @ block.null_space, np.diag(block.sliding(s)))
        for r in range(block.q):
            rows = slice(top, top := top + block.m)
            parts = information(block, estimate, r, A, observed=False, held=True)
            H = parts.summed(block.weights_of(r), A) + pinned * block.totals[r]
            yield rows, H + np.diag(surface.ridge[rows, point.columns].ravel())


def without_copies(point: Point) -> Point:
    """Give the first of several identical columns all their coefficients.

    They share a row in any proportion at the same objective, unless a ridge prefers equal shares.
    """
    working = point.surface.working
    if point.surface.penalty.ridge:
        return point
    columns = working.each(
        point.active & (working.problem.groups.sizes[working.groups] == 1), False
    ).nonzero()[0]
    correlations = np.tril(point.surface.correlations(columns), -1)
    copies = np.argwhere(np.square(correlations) > 1 - COLLINEAR)[::-1]
    coef = point.coef.copy()
    for later, earlier in copies:
        coef[:, columns[earlier]] += np.sign(correlations[later, earlier]) * coef[:, columns[later]]
        coef[:, columns[later]] = 0
    return point.surface.at(coef) if len(copies) else point


def with_constants(point: Point) -> Solution:
    """Return the point as a fit, with the unknown constants estimated at its coefficients."""
    working, solution = point.surface.working, point.solution()
    A = working.values[point.columns]
    estimates = [
        constants_at(block, old, block.etas(old.coef, A)) if block.unknown else old
        for block, old in zip(working.problem.blocks, solution.estimates, strict=True)
    ]
    loglik = -sum(float(e.scale @ e.loss + e.base.sum()) for e in estimates)
    value = solution.objective + solution.loglik - loglik
    return Solution(solution.support, tuple(estimates), loglik, value, value)
