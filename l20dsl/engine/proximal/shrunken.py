"""What only the ℓ2,1 fit needs: Newton's method on its rows, and its constants at the end."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from l20dsl.engine.coefficients import COLLINEAR, Columns
from l20dsl.engine.constants import fit_dispersion, profile_constants
from l20dsl.engine.problem import Estimate, Problem, Solution
from l20dsl.engine.proximal.rules import SoftThreshold
from l20dsl.engine.proximal.step import ROUNDING, objective
from l20dsl.engine.proximal.surface import Point
from l20dsl.kernels.interface import Floats, Ints

_DAMPING = 1e-13
_MOST_COEFFICIENTS = 2000


def newton_cost(point: Point) -> float:
    """Return about how many proximal steps cost as much as one Newton step."""
    window = point.surface.window
    (d, w), n, s = point.coef.shape, window.A.shape[1], len(window.columns(point.active))
    if d * s > _MOST_COEFFICIENTS:
        return np.inf
    widest = max(block.m for block in window.problem.blocks)
    return (d * widest * s * s * n + (d * s) ** 3 / 3) / (4 * d * w * n + 1e6)


def newton_step(point: Point, rule: SoftThreshold) -> Point | None:
    """Take a damped Newton step on the active rows, where the penalty is smooth.

    A row that the step would carry through zero is set to zero. Returns None if nothing is gained.
    """
    window = point.surface.window
    columns = window.columns(point.active)
    norms = np.sqrt(window.each(point.squares, np.inf))[columns]
    owner = window.each(np.arange(len(window.groups)), -1)[columns]
    unit = point.coef[:, columns] / norms
    slope = point.slope[:, columns] + rule.penalty * unit

    # The Hessian of λ‖b‖ is (λ/‖b‖)·(I − u·uᵀ), with u = b/‖b‖.
    bend, (d, s) = rule.penalty / norms, unit.shape
    hessian = _information(point, columns)
    hessian -= np.einsum("ai,bj,ij->aibj", unit * bend, unit, owner[:, None] == owner)
    hessian = hessian.reshape(d * s, d * s)
    diagonal = np.einsum("ii->i", hessian)
    diagonal += (bend + point.surface.ridge[:, columns]).ravel()
    diagonal += _DAMPING * (np.abs(diagonal) + np.tile(bend, d)) + 1e-100
    free = window.enters[:, columns].ravel().nonzero()[0]
    direction = np.zeros(d * s)
    direction[free] = -np.linalg.solve(hessian[np.ix_(free, free)], slope.ravel()[free])
    step = np.zeros_like(point.coef)
    step[:, columns] = direction.reshape(d, s)

    before = objective(point, rule)
    if not -float(direction @ slope.ravel()) > 1e-24 * abs(before):
        return None
    inward = -window.total((step * point.coef).sum(axis=0))
    reach = np.divide(point.squares, inward, out=np.full(len(inward), np.inf), where=inward > 0)
    first = float(reach.min(initial=1.0))
    for length in (*(x for x in (1.0, 0.1) if x > first), *(first * 0.3 ** np.arange(6))):
        trial = point.surface.at((point.coef + length * step) * window.each(reach > length, True))
        if objective(trial, rule) <= before + ROUNDING * abs(before):
            return trial
    return None


def _information(point: Point, columns: Ints) -> Floats:
    """Return the Fisher information, (d, s, d, s), made definite along directions of no effect."""
    window, s, top = point.surface.window, len(columns), 0
    A, weights = window.A[columns], window.problem.predictors.weights
    out = np.zeros((len(point.coef), s) * 2)
    for block, estimate in point.surface.parts:
        sliding = np.diag(block.sliding(s) * weights.sum())
        pinned = np.einsum("ra,rb,ij->aibj", block.null_space, block.null_space, sliding)
        for r in range(block.q):
            rows = slice(top, top + block.m)
            eta = block.eta(r, point.coef[rows, columns], A)
            curvature = block.kernel.evaluate(eta, estimate.terms[r])[2]
            for a in range(block.m):
                row = np.einsum("rn,rbn->bn", curvature[1::2, a], curvature[2::2])
                row[a] += curvature[0, a]
                row *= weights * estimate.scale[r]
                out[top + a, :, rows] = ((row[:, None] * A) @ A.T).transpose(1, 0, 2)
            out[rows, :, rows] += pinned
            top = rows.stop
    return out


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


def with_constants(problem: Problem, solution: Solution, A: Floats) -> Solution:
    """Estimate the unknown constants with the coefficients, on the columns A, held as they are."""
    weights, total = problem.predictors.weights, problem.predictors.total
    nothing, estimates = Columns(A[:0], weights, False), []
    for block, old in zip(problem.blocks, solution.estimates, strict=True):
        new = Estimate(*(values.copy() for values in vars(old).values()))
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
