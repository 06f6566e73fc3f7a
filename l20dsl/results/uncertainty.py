"""Covariances of the coefficients on a fixed support, and the dispersion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm import newton
from l20dsl.engine.problem import Block, Estimate, Problem


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Standard errors, (1 + columns in use, d), the intercept's first; and dispersions, (q,).

    An error is NaN where the response is separated or the coefficient is not identified.
    """

    sandwich: Floats
    model: Floats
    dispersion: Floats


def covariances(
    problem: Problem, block: Block, estimate: Estimate, r: int, A: Floats
) -> tuple[Floats, Floats, float]:
    """Return H⁻¹·M·H⁻¹ and H⁻¹ for response r's standardised coefficients, and its dispersion.

    H is the Fisher information, ridge included, and M the sum of the scores' outer products. Both
    are (m·s, m·s), component by component. The dispersion is Pearson's χ² over the residual degrees
    of freedom; for a vector family the χ² is taken against the mean information.
    """
    weights, (m, s) = problem.predictors.weights, estimate.coef.shape[1:]
    _, gradient, curvature = block.kernel.evaluate(
        block.eta(r, estimate.coef[r], A), estimate.terms[r]
    )
    gradient, weighted = gradient * estimate.scale[r], weights * estimate.scale[r]
    information, mean = np.empty((m, s, m, s)), np.empty((m, m))
    for a in range(m):
        row = np.einsum("rn,rbn->bn", curvature[1::2, a], curvature[2::2]) * weighted
        row[a] += curvature[0, a] * weighted
        information[a] = ((row[:, None] * A) @ A.T).transpose(1, 0, 2)
        mean[a] = row.sum(axis=1) / weights.sum()
    if m == 1:
        pearson = (weights**2 * gradient[0] ** 2 / np.maximum(row[0], 1e-300)).sum()
    else:
        pearson = np.trace(np.linalg.pinv(mean, 1e-10) @ (gradient * weights) @ gradient.T)
    residual = (weights.sum() - s) * (m - len(block.null_space))

    ridge = np.tile(estimate.ridge[r] * (np.arange(s) >= problem.intercept), m)
    bread = _inverse(information.reshape(m * s, m * s) + np.diag(ridge), block, s)
    scores = (gradient[:, None] * A).reshape(m * s, -1)
    known = np.nan_to_num(bread)
    influence = known @ scores
    sandwich = (influence * weights) @ influence.T + 0 * bread
    return sandwich, bread, pearson / residual if residual > 0 else np.nan


def _inverse(H: Floats, block: Block, s: int) -> Floats:
    """Invert H on the coefficients that enter, orthogonally to the family's null space.

    A coefficient that another null direction still moves gets NaN on the diagonal.
    """
    enters = block.entering(s).ravel()
    unit = np.where(enters & (H.diagonal() > 0), 1 / np.sqrt(np.abs(H.diagonal()) + 1e-300), 0)
    sizes, axes = np.linalg.eigh(H * unit * unit[:, None])
    flat = sizes < 1e-13 * sizes.max(initial=0) * len(sizes) ** 0.5
    axes = (axes * unit[:, None]).reshape(block.m, s, -1)
    along = np.einsum("ra,asv->rsv", block.null_space, axes) * block.sliding(s)[:, None]
    axes = (axes - np.einsum("ra,rsv->asv", block.null_space, along)).reshape(len(H), -1)
    inverse = axes[:, ~flat] / sizes[~flat] @ axes[:, ~flat].T
    lost = enters & ((np.abs(axes[:, flat]).max(axis=1, initial=0) > 1e-4 * unit) | (unit == 0))
    inverse[lost, lost] = np.nan
    return inverse


def uncertainty(
    problem: Problem, block: Block, estimate: Estimate, A: Floats, to_raw: Floats, quasi: bool
) -> Uncertainty:
    """Return a block's uncertainty. `to_raw` maps standardised coefficients to reported ones.

    A quasi-likelihood has no scale of its own, so its model-based errors use the dispersion.
    """
    q, m, s = estimate.coef.shape
    errors, dispersion = np.full((2, len(to_raw), q, m), np.nan), np.full(q, np.nan)
    for r in np.flatnonzero((estimate.status != newton.SEPARATED) & (s > 0)).tolist():
        sandwich, model, dispersion[r] = covariances(problem, block, estimate, r, A)
        for kind, covariance in enumerate((sandwich, model * (dispersion[r] if quasi else 1))):
            for a in range(m):
                part = covariance[a * s : (a + 1) * s, a * s : (a + 1) * s]
                variance = ((to_raw @ np.nan_to_num(part)) * to_raw).sum(axis=1)
                lost = (to_raw[:, np.isnan(part.diagonal())] != 0).any(axis=1)
                errors[kind, :, r, a] = np.where(lost, np.nan, np.sqrt(np.abs(variance)))
    sandwich, model = errors.reshape(2, len(to_raw), q * m)
    return Uncertainty(sandwich, model, dispersion)
