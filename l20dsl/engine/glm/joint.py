"""A block's coefficients and its unknown constants, fitted together."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.glm import constants
from l20dsl.engine.glm.coefficients import (
    Columns,
    descend,
    enter_domain,
    fit_coefficients,
    free_coefficients,
    penalised_loss,
)
from l20dsl.engine.glm.dispersion import fit_dispersion
from l20dsl.engine.glm.information import information
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.problem import Block, Unknown
from l20dsl.engine.solution import (
    BOUNDARY,
    CONVERGED,
    INFEASIBLE,
    SEPARATED,
    SINGULAR,
    STALLED,
    Estimate,
)

_RETREAT = 6.0  # from the flat end of a range, to where the slope says whether it is still best
_LEVEL = 1e-5  # a change in log-likelihood over that distance which counts as none
_PLATEAU = 0.05  # a gain in log-likelihood that a well-determined constant makes in a short step
_REMOTE = 9.0  # a distance along the line, past which a constant may have run onto a plateau
_ROUNDS = 100
_SETTLED = 1e-10  # of the objective


def objectives(estimate: Estimate, intercept: bool) -> Floats:
    """Return each response's −loglik plus its ridge term."""
    return penalised_loss(estimate, intercept) + estimate.base


def set_constants(block: Block, estimate: Estimate, values: Floats) -> None:
    """Give an estimate these constants, with their terms and base. It shares none of them."""
    estimate.constants = values
    estimate.terms, base = block.kernel.prepare(block.y, values)
    estimate.base = block.sums(base)


def fit_constants(block: Block, columns: Columns, estimate: Estimate) -> None:
    """Go on from coefficients that are the best for their constants, to the joint optimum."""
    estimate.constants, estimate.terms = estimate.constants.copy(), estimate.terms.copy()
    shared = [c for c in block.unknown if c.shared and block.q > 1]
    own = [c for c in block.unknown if c not in shared]
    start, value = estimate.constants[:, :, 0].copy(), objectives(estimate, columns.intercept)
    _fit_own(block, columns, estimate, own)
    level = objectives(estimate, columns.intercept) > value - _PLATEAU
    for r, c in product((~estimate.edge).nonzero()[0].tolist(), own):
        old, new = (
            constants.to_line(v[r, c.place], c) for v in (start, estimate.constants[..., 0])
        )
        drifted = level[r] and abs(old) < np.inf and 0.5 < abs(new - old) < np.inf
        if drifted or _REMOTE < abs(new) < np.inf:
            way, at = np.sign(new - old if abs(new) <= _REMOTE else -new), slice(r, r + 1)
            _cross_plateau(block.part(at), columns, estimate.part(at), own, c, new + way * _RETREAT)
    if shared:
        _fit_profile(block, columns, estimate, own, shared)
    for c in block.unknown:
        estimate.edge[_has_levelled_off(block, columns, estimate, c)] = True


def _cross_plateau(
    one: Block, columns: Columns, estimate: Estimate, own: list[Unknown], c: Unknown, u: float
) -> None:
    """Go on from this point on a constant's line instead, if the profile likelihood is higher.

    On a plateau the slope is lost in rounding, and Newton's method stops short of its end. A
    constant may be on one if it is remote, or has drifted far for almost no gain.
    """
    trial = estimate.copy()
    trial.constants[0, c.place] = constants.from_line(u, c)
    set_constants(one, trial, trial.constants)
    fit_coefficients(one, columns, trial)
    before, after = (objectives(fit, columns.intercept)[0] for fit in (estimate, trial))
    if after < before - 100 * _LEVEL:
        _fit_own(one, columns, trial, own)
        estimate.take_over(slice(None), trial)


def constants_at(block: Block, estimate: Estimate, eta: Floats) -> Estimate:
    """Return the estimate with its constants refitted at η, (q, m, n), offset included."""
    held = replace(block, offset=eta, enters=block.enters[:, -1:])
    nothing = Columns(np.empty((0, eta.shape[2])), False)
    new = replace(estimate.copy(), coef=np.empty((block.q, block.m, 0)), ridge=np.zeros(block.q))
    set_constants(held, new, new.constants)
    if block.dispersion_only:
        fit_dispersion(held, nothing, new)
    else:
        fit_coefficients(held, nothing, new)
        fit_constants(held, nothing, new)
    return replace(new, coef=estimate.coef, ridge=estimate.ridge)


def _has_levelled_off(block: Block, columns: Columns, estimate: Estimate, c: Unknown) -> Bools:
    """Return the responses whose likelihood is the same much nearer the end of a constant's range.

    With large counts, differences are too noisy to tell Newton's method so. A response whose
    coefficients had to be refitted there keeps that fit.
    """
    line = [constants.to_line(value, c) for value in estimate.constants[:, c.place, 0].tolist()]
    far = np.array([2 * _RETREAT < abs(u) < np.inf for u in line]) & ~estimate.edge
    if not far.any():
        return far
    far |= c.shared
    values = estimate.constants.copy()
    for r in far.nonzero()[0]:
        values[r, c.place] = constants.from_line(line[r] + np.sign(line[r]) * _RETREAT, c)
    if block.kernel.fisher and block.kernel.observed:
        # Under a canonical link the constant moves the mean, so the coefficients must follow it.
        trial = estimate.copy()
        set_constants(block, trial, values)
        fit_coefficients(block, columns, trial)
        rise = objectives(trial, columns.intercept) - objectives(estimate, columns.intercept)
        level = far & ((rise.sum() if c.shared else rise) < _LEVEL)
        for r in level.nonzero()[0]:
            estimate.take_over(slice(r, r + 1), trial.part(slice(r, r + 1)))
        return level
    terms, base = block.kernel.prepare(block.y, values)
    loss = evaluate_block(block, terms, block.etas(estimate.coef, columns.A))[0]
    with np.errstate(invalid="ignore", over="ignore"):
        rise = block.sums(loss + base) - estimate.loss - estimate.base
        return far & (np.abs(rise.sum() if c.shared else rise) < _LEVEL)


def _fit_own(block: Block, columns: Columns, estimate: Estimate, own: list[Unknown]) -> None:
    """Fit the constants of which each response has its own."""
    if not own:
        return
    for r in estimate.edge.nonzero()[0]:
        for c in own:
            u = constants.to_line(estimate.constants[r, c.place, 0], c)
            if 2 * _RETREAT < abs(u) < np.inf:
                estimate.constants[r, c.place] = constants.from_line(u - np.sign(u) * _RETREAT, c)
    before, start = estimate.status.copy(), estimate.copy() if estimate.troubled else estimate
    for r in (before == BOUNDARY).nonzero()[0]:
        # At other constants the optimum may lie inside the domain, where Newton's method is free.
        enter_domain(block.part(slice(r, r + 1)), columns, estimate.part(slice(r, r + 1)))
    descend(block, columns, estimate, unknown=own)
    for r in (estimate.status > SEPARATED).nonzero()[0]:
        one, own_fit = block.part(slice(r, r + 1)), estimate.part(slice(r, r + 1))
        stalled = own_fit.status[0] == STALLED
        if not objectives(own_fit, columns.intercept) <= objectives(start, columns.intercept)[r]:
            own_fit.take_over(slice(None), start.part(slice(r, r + 1)))
        if stalled and before[r] != INFEASIBLE:
            # A valley that curves, as when coefficients grow with a variance, defeats joint steps.
            fit_coefficients(one, columns, own_fit)
            _fit_profile(one, columns, own_fit, [], own)
        if before[r] != INFEASIBLE:
            _alternate(one, columns, own_fit, own)
    estimate.status[estimate.status == SINGULAR] = CONVERGED
    estimate.status[before == SEPARATED] = SEPARATED


def _alternate(block: Block, columns: Columns, one: Estimate, own: list[Unknown]) -> None:
    """Fit the constants and the coefficients in turn, as the edge of the domain needs."""
    held, last = np.zeros(one.coef.shape[1:], bool), np.inf
    for _ in range(_ROUNDS // 10):
        descend(block, columns, one, unknown=own, free=held)
        fit_coefficients(block, columns, one)
        value = objectives(one, columns.intercept)[0]
        if not value < last - 1e3 * _SETTLED * (1 + abs(value)):
            return
        last = value
    one.status[0] = max(one.status[0], STALLED)


def _fit_profile(
    block: Block, columns: Columns, estimate: Estimate, own: list[Unknown], shared: list[Unknown]
) -> None:
    """Run Newton's method in the `shared` constants, on the sum of the profile likelihoods."""
    state, schur = np.zeros((6, len(shared))), np.empty((2, len(shared), len(shared)))
    state[constants.LINE] = [
        constants.to_line(estimate.constants[0, c.place, 0], c) for c in shared
    ]
    far = constants.end_of_line(block)
    for _ in range(_ROUNDS):
        value = objectives(estimate, columns.intercept).sum()
        state[constants.SLOPE], schur[0] = _profile(block, columns, estimate, shared)
        tolerance = 1e-3 * _SETTLED * (1 + abs(value))
        if not constants.profile_step(state, schur, far, 10 * tolerance) > tolerance:
            break
        for length in 0.25 ** np.arange(8):
            trial, line = estimate.copy(), state[constants.LINE] + length * state[constants.STEP]
            for c, u in zip(shared, line, strict=True):
                trial.constants[:, c.place] = constants.from_line(u, c)
            set_constants(block, trial, trial.constants)
            fit_coefficients(block, columns, trial)
            _fit_own(block, columns, trial, own)
            if objectives(trial, columns.intercept).sum() < value:
                break
        else:
            break
        trial.status[estimate.status == SEPARATED] = SEPARATED
        estimate.take_over(slice(None), trial)
        state[constants.LINE] = line
    else:
        estimate.status[:] = STALLED
    estimate.edge[:] = (estimate.edge & bool(own)) | state[constants.ENDED].any()


def _profile(
    block: Block, columns: Columns, estimate: Estimate, shared: list[Unknown]
) -> tuple[Floats, Floats]:
    """Return the slope and Hessian in the shared constants, with all else at its best."""
    (m, s), among = estimate.coef.shape[1:], np.array([c in shared for c in block.unknown])
    free = free_coefficients(block, s, columns.intercept, bool(estimate.ridge.any())).ravel()
    inner, outer = np.append(free, ~among), np.append(np.zeros(m * s, bool), among)
    slope, hessian = np.zeros(len(shared)), np.zeros((len(shared), len(shared)))
    for r in range(block.q):
        parts, weights = (
            information(block, estimate, r, columns.A, observed=False),
            block.weights_of(r),
        )
        H = parts.summed(weights, columns.A)
        H[range(m * s), range(m * s)] += np.tile(
            estimate.ridge[r] * (np.arange(s) >= columns.intercept), m
        )
        mixed = H[inner][:, outer]
        slope += parts.score[m:][among] @ weights
        hessian += H[outer][:, outer] - mixed.T @ np.linalg.lstsq(H[inner][:, inner], mixed)[0]
    return slope, hessian
