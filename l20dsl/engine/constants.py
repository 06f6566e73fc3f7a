"""Maximum likelihood for a family's unknown constants, a response at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np

from l20dsl.engine import newton
from l20dsl.engine.coefficients import Columns, descend, fit_coefficients, penalised_loss
from l20dsl.engine.problem import Block, Estimate, Unknown
from l20dsl.kernels.interface import Floats

VARIANCE_FLOOR = 1e-12  # of the null model's, so that an exact fit has a finite likelihood
_DIFFERENCE = 2e-3
_STRIDE = 4.0
_FAR = 46.0  # e⁴⁶ ≈ 10²⁰ stands for the end of a range
_FLAT = 1e-8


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
    set_dispersion(estimate, total)


def set_dispersion(estimate: Estimate, total: float) -> None:
    """Set the scale that is best for the loss, given a `base` at a dispersion of 1."""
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
    """Minimise each response's objective over its constants, to within `precision`, in place."""
    estimate.constants, estimate.terms = estimate.constants.copy(), estimate.terms.copy()
    for r in range(block.q):
        at = slice(r, r + 1)
        _profile(block.part(at), columns, estimate.part(at), precision)


def _profile(block: Block, columns: Columns, one: Estimate, precision: float) -> None:
    """Search the constants of one response, refitting its coefficients at every point tried."""
    separated = one.status[0] == newton.SEPARATED
    lowest = float(penalised_loss(one, columns.intercept)[0] + one.base[0])
    u = np.array([_to_line(one.constants[0, c.place, 0], c) for c in block.unknown])

    def objective(point: Floats) -> float:
        nonlocal lowest
        trial = Estimate(*(values.copy() for values in vars(one).values()))
        for value, unknown in zip(point, block.unknown, strict=True):
            trial.constants[0, unknown.place] = from_line(value, unknown)
        trial.terms, base = block.kernel.prepare(block.y, trial.constants)
        trial.base[0] = (base[0] * columns.weights).sum()
        fit_coefficients(block, columns, trial)
        value = float(penalised_loss(trial, columns.intercept)[0] + trial.base[0])
        if value < lowest:
            lowest = value
            for name, values in vars(trial).items():
                getattr(one, name)[:] = values
        return value if math.isfinite(value) else math.inf

    value = lowest
    if one.edge[0]:
        # The objective is flat there, so look again from nearer the middle.
        u = np.clip(u, -_STRIDE, _STRIDE)
        value = objective(u)
    converged, edge = _minimise(objective, u, value, precision)
    one.edge[0] = edge
    if separated or not converged:
        one.status[0] = newton.SEPARATED if separated else newton.STALLED


def _minimise(
    objective: Callable[[Floats], float], u: Floats, value: float, precision: float
) -> tuple[bool, bool]:
    """Newton's method on differences. Returns whether it converged, and whether to an edge."""
    moving = list(range(len(u)))
    for _ in range(100):
        step, gain = _newton_step(objective, u, value, moving)
        reach = np.abs(step).max()
        step *= _STRIDE / max(reach, _STRIDE)
        new = objective(u + step)
        if gain < precision**0.5 and reach < 0.1 and new <= value + precision:
            return True, len(moving) < len(u)
        for _ in range(20):
            if new <= value:
                break
            step /= 4
            new = objective(u + step)
        if not new < value:
            return gain < 1e-6, len(moving) < len(u)
        u, value = u + step, new
        if reach > 0.4:
            # Steps that stay long suggest an optimum at the end of the range.
            lead = int(np.abs(step).argmax())
            u, value, ended = _march(objective, u, value, lead, math.copysign(_STRIDE, step[lead]))
            if ended:
                moving.remove(lead)
                if not moving:
                    return True, True
    return False, False


def _newton_step(
    objective: Callable[[Floats], float], u: Floats, value: float, moving: list[int]
) -> tuple[Floats, float]:
    """Return the step in the moving coordinates, and the fall that it predicts."""
    nudges = _DIFFERENCE * np.eye(len(u))[moving]
    up, down = (np.array([objective(u + sign * nudge) for nudge in nudges]) for sign in (1, -1))
    step = np.zeros(len(u))
    if not np.isfinite(up + down).all():
        return step, math.inf
    hessian = np.diag(up + down - 2 * value)
    for i, j in combinations(range(len(moving)), 2):
        hessian[i, j] = hessian[j, i] = objective(u + nudges[i] + nudges[j]) - up[i] - up[j] + value
    sizes, axes = np.linalg.eigh(hessian)
    slope = (up - down) / 2
    newton_step = -axes @ (slope @ axes / (np.abs(sizes) + 1e-300))
    step[moving] = _DIFFERENCE * np.clip(newton_step, -1e9, 1e9)
    return step, float(-slope @ newton_step / 2)


def _march(
    objective: Callable[[Floats], float], u: Floats, value: float, lead: int, stride: float
) -> tuple[Floats, float, bool]:
    """Stride along one coordinate while the objective falls. Says whether it levelled out."""
    while abs(u[lead]) < _FAR:
        ahead = u.copy()
        ahead[lead] += stride
        new = objective(ahead)
        if abs(new - value) < _FLAT + 1e-13 * abs(value):
            return ahead, new, True
        if new > value:
            return u, value, False
        u, value = ahead, new
    return u, value, True
