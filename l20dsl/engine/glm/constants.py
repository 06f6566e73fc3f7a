"""Maximum likelihood for a family's unknown constants."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.coefficients import Columns, descend, fit_coefficients, penalised_loss
from l20dsl.engine.glm.differences import in_step, minimise
from l20dsl.engine.linear import weighted_sums
from l20dsl.engine.problem import Block, Estimate, Unknown

VARIANCE_FLOOR = 1e-12  # of the null model's, so that an exact fit has a finite likelihood


def from_line(u: float, unknown: Unknown) -> float:
    """Map the real line onto a constant's range."""
    _, lo, hi = unknown
    if math.isfinite(lo) and math.isfinite(hi):
        return lo + (hi - lo) / (1 + math.exp(-u))
    if math.isfinite(lo):
        return lo + math.exp(u)
    return hi - math.exp(u) if math.isfinite(hi) else math.sinh(u)


def _to_line(value: float, unknown: Unknown) -> float:
    _, lo, hi = unknown
    gaps = [math.log(max(gap, 1e-20)) for gap in (value - lo, hi - value) if gap < math.inf]
    return gaps[0] - sum(gaps[1:]) if gaps else math.asinh(value)


def fit_dispersion(block: Block, columns: Columns, estimate: Estimate, total: float) -> None:
    """Fit a `scaled` block: the best factor on each response's loss is total/(2·loss)."""
    ridge = estimate.ridge
    status, losses = descend(block, columns, estimate.terms, np.zeros(len(ridge)), estimate.coef)
    estimate.status[:], estimate.loss[:] = status * (status > newton.SINGULAR), losses[:, 0]
    if estimate.largest_scale[0] == np.inf:
        floor = VARIANCE_FLOOR * losses[:, 0] + 1e4 * losses[:, 1] + 1e-200
        estimate.largest_scale = total / 2 / floor
    if ridge[0]:
        # The objective can have two minima: near least squares, and near the null model.
        ends = [_best_scale(estimate, total), VARIANCE_FLOOR * estimate.largest_scale]
        fits = [_alternate(block, columns, estimate, scale, total) for scale in ends]
        first, second = (
            penalised_loss(f, columns.intercept) - total / 2 * np.log(f.scale) for f in fits
        )
        for r, fit in enumerate(fits[i] for i in (second < first).astype(int)):
            estimate.coef[r], estimate.loss[r] = fit.coef[r], fit.loss[r]
            estimate.status[r] = fit.status[r]
    estimate.scale = _best_scale(estimate, total)
    estimate.base = estimate.base - total / 2 * np.log(estimate.scale)


def _best_scale(estimate: Estimate, total: float) -> Floats:
    return np.minimum(total / 2 / (estimate.loss + 1e-300), estimate.largest_scale)


def _alternate(
    block: Block, columns: Columns, start: Estimate, scale: Floats, total: float
) -> Estimate:
    """Alternate between the ridge fit and the dispersion until neither moves."""
    fit = replace(start, coef=start.coef.copy(), scale=scale)
    for _ in range(1000):
        before = fit.scale
        fit.loss = descend(block, columns, fit.terms, fit.ridge / before, fit.coef)[1][:, 0]
        fit.scale = _best_scale(fit, total)
        fit.status = newton.STALLED * (np.abs(fit.scale / before - 1) > 1e-9)
        if not fit.status.any():
            break
    return fit


def profile_constants(block: Block, columns: Columns, estimate: Estimate, precision: float) -> None:
    """Minimise each response's objective over its constants, to within `precision`, in place.

    The coefficients are refitted at every point tried. The responses' searches advance together,
    so that one call refits them all.
    """
    estimate.constants, estimate.terms = estimate.constants.copy(), estimate.terms.copy()
    separated = estimate.status == newton.SEPARATED
    lowest = penalised_loss(estimate, columns.intercept) + estimate.base

    def objective(owners: Ints, points: Floats) -> Floats:
        trial, part = estimate.part(owners), block.part(owners)
        for unknown, line in zip(block.unknown, points.T.tolist(), strict=True):
            trial.constants[:, unknown.place] = [[from_line(u, unknown)] for u in line]
        trial.terms, base = block.kernel.prepare(part.y, trial.constants)
        trial.base = weighted_sums(base, columns.weights)
        fit_coefficients(part, columns, trial)
        values = penalised_loss(trial, columns.intercept) + trial.base
        for i, (r, value) in enumerate(zip(owners.tolist(), values.tolist(), strict=True)):
            if not math.isfinite(value):
                values[i] = np.inf
            elif value < lowest[r]:
                lowest[r] = value
                for kept, tried in zip(vars(estimate).values(), vars(trial).values(), strict=True):
                    kept[r] = tried[i]
        return values

    searches = []
    for r in range(block.q):
        u = np.array([_to_line(estimate.constants[r, c.place, 0], c) for c in block.unknown])
        searches.append(minimise(u, None if estimate.edge[r] else lowest[r], precision))
    converged, estimate.edge[:] = np.array(in_step(searches, objective)).T
    estimate.status[~converged] = newton.STALLED
    estimate.status[separated] = newton.SEPARATED
