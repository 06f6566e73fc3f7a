"""A dispersion, such as the Gaussian's variance or covariance, whose estimate has a closed form."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.coefficients import Columns, descend, fit_coefficients, penalised_loss
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import STALLED, Estimate

VARIANCE_FLOOR = 1e-22  # of the null model's, so that an exact fit has a finite likelihood
_LEAST_SHRINKAGE = 1e-12  # likewise for responses that sum to a constant
_ROUNDS = 1000


def fit_dispersion(block: Block, columns: Columns, estimate: Estimate) -> None:
    """Fit a `dispersion_only` block: the best factor on each response's loss is total/(2·loss)."""
    half_n = block.totals / 2
    rounding = fit_coefficients(block, columns, replace(estimate, ridge=np.zeros(block.q)))
    if estimate.largest_scale[0] == np.inf:
        estimate.largest_scale = half_n / (VARIANCE_FLOOR * estimate.loss + 1e4 * rounding + 1e-200)
    if estimate.ridge[0]:
        # The objective can have two minima: near least squares, and near the null model.
        ends = [_best_scale(estimate, half_n), VARIANCE_FLOOR * estimate.largest_scale]
        fits = [_alternate(block, columns, estimate, scale) for scale in ends]
        first, second = (
            penalised_loss(f, columns.intercept) - half_n * np.log(f.scale) for f in fits
        )
        for r, fit in enumerate(fits[i] for i in (second < first).astype(int)):
            estimate.coef[r], estimate.loss[r] = fit.coef[r], fit.loss[r]
            estimate.status[r] = fit.status[r]
    estimate.scale = _best_scale(estimate, half_n)
    estimate.base = estimate.base - half_n * np.log(estimate.scale)
    if block.correlated:
        z = standardised_residuals(block, estimate.terms, block.etas(estimate.coef, columns.A))
        z *= np.sqrt(estimate.scale)[:, None]
        share = max(block.shrinkage, _LEAST_SHRINKAGE)
        estimate.correlation = (1 - share) * (z * block.weights) @ z.T / block.totals[0]
        np.fill_diagonal(estimate.correlation, 1.0)
        estimate.base = estimate.base + block.weights[0] @ copula(estimate.correlation, z) / block.q


def standardised_residuals(block: Block, terms: Floats, eta: Floats) -> Floats:
    """Return a quadratic loss's signed root, √(2·loss), as (q, n). η is consumed."""
    return np.copysign(np.sqrt(2 * evaluate_block(block, terms, eta)[0]), eta[:, 0])


def copula(correlation: Floats, z: Floats) -> Floats:
    """Return what a correlation adds to each row's −loglik: ½·log det R + ½·zᵀ(R⁻¹ − I)z."""
    L = np.linalg.cholesky(correlation)
    return np.log(L.diagonal()).sum() + (np.square(np.linalg.inv(L) @ z) - z**2).sum(axis=0) / 2


def _best_scale(estimate: Estimate, half_n: Floats) -> Floats:
    return np.minimum(half_n / (estimate.loss + 1e-280), estimate.largest_scale)


def _alternate(block: Block, columns: Columns, start: Estimate, scale: Floats) -> Estimate:
    """Alternate between the ridge fit and the dispersion until neither moves."""
    fit = replace(
        start,
        coef=start.coef.copy(),
        loss=start.loss.copy(),
        status=start.status.copy(),
        scale=scale,
    )
    for _ in range(_ROUNDS):
        before = fit.scale
        descend(block, columns, replace(fit, ridge=fit.ridge / before))
        fit.scale = _best_scale(fit, block.totals / 2)
        fit.status = STALLED * (np.abs(fit.scale / before - 1) > 1e-9)
        if not fit.troubled:
            break
    return fit
