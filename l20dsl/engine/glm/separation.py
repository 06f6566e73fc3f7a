"""Responses whose likelihood has no finite maximiser.

A search holds them with a weak ridge, which ranks subsets by their infimum. The fit that is
reported has a normal prior on the directions that diverge, and the limiting values in all others.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.coefficients import (
    WEAK_RIDGE,
    Columns,
    descend,
    fit_coefficients,
    loss_at,
    penalised_loss,
)
from l20dsl.engine.glm.information import information
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import CONVERGED, SEPARATED, Estimate

PRIOR_RIDGE = 1 / 2.5**2  # the standard deviation of Gelman et al. (2008), on standardised columns
_VANISHED = 1e-5  # a mean curvature: Newton's method calls a fit separated at a tenth of this
_MOST_COEFFICIENTS = 600  # of one response, past which all directions get the prior
_FAR = 15.0  # less than a row of η has moved, by when its loss is too small to notice
_STEPS = 50


def hold_separated(block: Block, columns: Columns, estimate: Estimate, cold: Floats) -> None:
    """Refit each separated response under the weak ridge, from the coefficients `cold`."""
    for r in ((estimate.status == SEPARATED) & (estimate.ridge < WEAK_RIDGE)).nonzero()[0]:
        at = slice(r, r + 1)
        one = estimate.part(at)
        infimum = penalised_loss(one, columns.intercept)
        one.coef[:], one.ridge[:] = cold[at], WEAK_RIDGE
        fit_coefficients(block.part(at), columns, one)
        one.slack[:] = np.maximum(penalised_loss(one, columns.intercept) - infimum, 0)
        one.status[:] = SEPARATED


def overlooked(block: Block, columns: Columns, estimate: Estimate) -> list[int]:
    """Return the responses that passed for converged, but can go twice as far at no loss.

    Fisher scoring can be so slow in the other directions that it hides the one that diverges.
    """
    if block.kernel.observed or columns.limits is not None:
        return []
    found, far = [], reach(columns, estimate) > _FAR
    for r in (far & (estimate.status == CONVERGED) & (estimate.ridge == 0)).nonzero()[0].tolist():
        one, own = block.part(slice(r, r + 1)), estimate.part(slice(r, r + 1)).copy()
        if own.coef.size <= _MOST_COEFFICIENTS:
            V = _flat_directions(one, columns.A, own)
            own.coef += (V @ (V.T @ own.coef.ravel())).reshape(own.coef.shape)
            if V.size and loss_at(one, columns, own) <= own.loss[0] + 1e-9 * abs(own.loss[0]):
                found.append(r)
    return found


def reach(columns: Columns, estimate: Estimate) -> Floats:
    """Return the most that the columns add to each response's η, besides the intercept."""
    first = int(columns.intercept)
    return np.abs(estimate.coef[:, :, first:] @ columns.A[first:]).max(axis=(1, 2))


def temper(block: Block, columns: Columns, estimate: Estimate) -> None:
    """Put the prior in place of the weak ridge, for each response that it holds."""
    for r in (estimate.slack > 0).nonzero()[0]:
        one, own = block.part(slice(r, r + 1)), estimate.part(slice(r, r + 1))
        own.ridge[:], partly = PRIOR_RIDGE, False
        if own.coef.size <= _MOST_COEFFICIENTS and columns.limits is None:
            limit, diverging = limiting(one, columns, own)
            partly = diverging.shape[1] < one.entering(len(columns.A)).sum()
        if partly:
            _minimise_along(one, columns, own, limit.coef, diverging)
        else:
            fit_coefficients(one, columns, own)
        own.status[:] = SEPARATED


def limiting(one: Block, columns: Columns, own: Estimate) -> tuple[Estimate, Floats]:
    """Return a response's fit with nothing to hold it, and the directions in which that diverges.

    They are orthonormal, (m·s, v): those in which no curvature is left, though η moves.
    """
    limit = own.copy()
    limit.ridge[:] = 0
    descend(one, columns, limit)
    V, further = _flat_directions(one, columns.A, limit), limit.copy()
    # Newton's method stops with some curvature left, which tilts V. Going twice as far squares it.
    further.coef += (V @ (V.T @ limit.coef.ravel())).reshape(limit.coef.shape)
    if not loss_at(one, columns, further) <= limit.loss[0]:
        return limit, V
    descend(one, columns, further)
    return further, _flat_directions(one, columns.A, further)


def _flat_directions(one: Block, A: Floats, limit: Estimate) -> Floats:
    weights, enters = one.weights[0], one.entering(len(A)).ravel()
    H = information(one, limit, 0, A, observed=False, held=True).summed(weights, A)
    sizes, axes = np.linalg.eigh(np.kron(np.eye(one.m), (A * weights) @ A.T)[enters][:, enters])
    whitener = (axes / np.sqrt(np.abs(sizes) + 1e-300))[:, sizes > 1e-11 * sizes[-1]]
    curvatures, axes = np.linalg.eigh(whitener.T @ H[enters][:, enters] @ whitener)
    directions = np.eye(len(enters))[:, enters] @ whitener @ axes[:, np.abs(curvatures) < _VANISHED]
    return np.linalg.qr(directions)[0]


def _minimise_along(one: Block, columns: Columns, own: Estimate, limit: Floats, V: Floats) -> None:
    """Minimise the loss and the ridge over the limiting coefficients plus V·c."""
    A, weights = columns.A, one.weights[0]
    ridge = np.tile(own.ridge[0] * (np.arange(len(A)) >= columns.intercept), one.m)

    def value_at(coef: Floats) -> float:
        own.coef[:] = coef.reshape(own.coef.shape)
        own.loss[0] = loss_at(one, columns, own)
        return float(penalised_loss(own, columns.intercept)[0])

    coef = limit.ravel() + V @ (V.T @ (own.coef - limit).ravel())
    value = value_at(coef)
    for _ in range(_STEPS):
        parts = information(one, own, 0, A, observed=False, held=True)
        slope = V.T @ (((parts.score * weights) @ A.T).ravel() + ridge * coef)
        H = V.T @ (parts.summed(weights, A) + np.diag(ridge)) @ V
        direction = np.linalg.lstsq(H, slope, 1e-10)[0]
        if not slope @ direction > 1e-10:
            value_at(coef - V @ direction)  # too short a step for the objective to confirm
            break
        trials = (coef - length * V @ direction for length in 0.5 ** np.arange(30))
        coef = next((trial for trial in trials if value_at(trial) < value), coef)
        value = value_at(coef)
