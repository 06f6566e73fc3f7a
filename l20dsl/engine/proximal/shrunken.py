"""What only the ℓ2,1 fit needs: Newton's method on its rows, and its constants at the end."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.coefficients import COLLINEAR, Columns
from l20dsl.engine.glm.constants import fit_dispersion, profile_constants
from l20dsl.engine.problem import Solution
from l20dsl.engine.proximal.rules import SoftThreshold
from l20dsl.engine.proximal.step import ROUNDING, objective
from l20dsl.engine.proximal.surface import Point

_DAMPING = 1e-14
_MOST_CELLS = 3e7  # of the matrices that a Newton step holds


def newton_cost(point: Point) -> float:
    """Return about how many proximal steps cost as much as one Newton step."""
    window = point.surface.window
    (d, w), n, s = point.coef.shape, window.A.shape[1], len(window.columns(point.active))
    m = max(block.m for block in window.problem.blocks)
    if (d + m * m) * s * s > _MOST_CELLS:
        return np.inf
    return d * m * s * s * (n + (m + 3) * s) / (4 * d * w * n + 1e6)


def newton_step(point: Point, rule: SoftThreshold) -> Point | None:
    """Take a damped Newton step on the active rows, where the penalty is smooth.

    A row that the step would carry through zero is set to zero. Returns None if nothing is gained.
    """
    window, before = point.surface.window, objective(point, rule)
    try:
        with np.errstate(invalid="ignore", over="ignore"):  # at the domain's edge H can be infinite
            step, decrement = _direction(point, rule.penalty)
    except np.linalg.LinAlgError:
        return None  # the minimiser on these rows is not unique, which gradient steps do not mind
    if not decrement > 1e-24 * abs(before):
        return None
    inward = -window.total((step * point.coef).sum(axis=0))
    reach = np.divide(point.squares, inward, out=np.full(len(inward), np.inf), where=inward > 0)
    first = float(reach.min(initial=1.0))
    for length in (*(x for x in (1.0, 0.1) if x > first), *(first * 0.3 ** np.arange(12))):
        trial = point.surface.at((point.coef + length * step) * window.each(reach > length, True))
        if objective(trial, rule) <= before + ROUNDING * abs(before):
            return trial
    return None


def _direction(point: Point, penalty: float) -> tuple[Floats, float]:
    """Return Newton's step, (d, w), and its decrement.

    The Hessian of λ‖b‖ is (λ/‖b‖)·(I − u·uᵀ), with u = b/‖b‖. Let D hold the λ/‖b‖, and U a column
    u for each group. Then the whole Hessian is M − D·U·Uᵀ, where M = H + D has a block for each
    response, and Woodbury's identity inverts it by way of C = Uᵀ·D⁻¹·H·M⁻¹·U.
    """
    window, groups = point.surface.window, point.active.nonzero()[0]
    columns = window.columns(point.active)
    member = window.each(np.arange(len(window.groups)), -1)[columns, None] == groups
    norms = np.sqrt(window.each(point.squares, np.inf))[columns]
    unit, radius = point.coef[:, columns] / norms, np.sqrt(point.squares[groups])
    slope = point.slope[:, columns] + penalty * unit

    capacitance, radial, solved = np.zeros((len(groups),) * 2), np.zeros(len(groups)), []
    for rows, H in _information(point, columns):
        free = window.enters[rows, columns].ravel()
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


def _information(point: Point, columns: Ints) -> Iterator[tuple[slice, Floats]]:
    """Yield each response's rows of the coefficients, and its H, (m·s, m·s).

    H is the Fisher information with the ridge, made definite along directions of no effect.
    """
    surface, s, top = point.surface, len(columns), 0
    A, weights = surface.window.A[columns], surface.window.problem.predictors.weights
    for block, estimate in surface.parts:
        sliding = np.diag(block.sliding(s) * weights.sum())
        pinned = np.kron(block.null_space.T @ block.null_space, sliding)
        for r in range(block.q):
            rows = slice(top, top := top + block.m)
            eta = block.eta(r, point.coef[rows, columns], A)
            curvature = block.kernel.evaluate(eta, estimate.terms[r])[2]
            H = pinned + np.diag(surface.ridge[rows, columns].ravel())
            for a, part in enumerate(H.reshape(block.m, s, block.m, s)):
                row = np.einsum("rn,rbn->bn", curvature[1::2, a], curvature[2::2])
                row[a] += curvature[0, a]
                row *= weights * estimate.scale[r]
                part += ((row[:, None] * A) @ A.T).transpose(1, 0, 2)
            yield rows, H


def without_copies(point: Point) -> Point:
    """Give the first of several identical columns all their coefficients.

    They share a row in any proportion at the same objective, unless a ridge prefers equal shares.
    """
    window = point.surface.window
    if window.problem.ridge:
        return point
    columns = window.each(point.active & (window.sizes == 1), False).nonzero()[0]
    correlations = np.tril(window.correlations(columns), -1)
    copies = np.argwhere(np.square(correlations) > 1 - COLLINEAR)[::-1]
    coef = point.coef.copy()
    for later, earlier in copies:
        coef[:, columns[earlier]] += np.sign(correlations[later, earlier]) * coef[:, columns[later]]
        coef[:, columns[later]] = 0
    return point.surface.at(coef) if len(copies) else point


def with_constants(point: Point) -> Solution:
    """Return the point as a fit, with the unknown constants estimated at its coefficients."""
    window, solution = point.surface.window, point.solution()
    problem, A = window.problem, window.A[window.columns(point.active)]
    weights, total = problem.predictors.weights, problem.predictors.total
    nothing, estimates = Columns(A[:0], weights, False), []
    for block, old in zip(problem.blocks, solution.estimates, strict=True):
        new = old.copy()
        if block.unknown:
            eta = np.array([block.eta(r, coef, A) for r, coef in enumerate(old.coef)])
            held = replace(block, offset=eta, enters=block.enters[:, -1:])
            new.coef, new.ridge = np.empty((block.q, block.m, 0)), np.zeros(block.q)
            if block.scaled:
                new.base += total / 2 * np.log(new.scale)
                fit_dispersion(held, nothing, new, total)
            else:
                profile_constants(held, nothing, new, 1e-11)
        estimates.append(replace(new, coef=old.coef, ridge=old.ridge))
    loglik = -sum(float(e.scale @ e.loss + e.base.sum()) for e in estimates)
    value = solution.objective + solution.loglik - loglik
    return Solution(solution.support, tuple(estimates), loglik, value, value)
