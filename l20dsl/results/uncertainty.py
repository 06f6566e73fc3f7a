"""Standard errors, covariances and degrees of freedom, in X's own units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.constants import from_line, to_line
from l20dsl.results.intervals import at_zero
from l20dsl.results.part import Inference, Uncertainty
from l20dsl.results.sandwich import NEGLIGIBLE, Fitted, Sandwich

_FEWEST = 2.5  # observations, up to which the pooled variance is a floor; one more, and it is none
_FEW = 15  # the same with `pooling`, where it fades slowly


class Units(NamedTuple):
    """How the s columns that a fit reports were standardised, and where the engine has them."""

    places: Ints
    centre: Floats
    spread: Floats  # inf for a constant column


class _Reported(NamedTuple):
    """One response's errors, in the order of `Inference`."""

    stderr: Floats
    model_stderr: Floats
    freedom: Floats
    covariance: Floats
    dispersion: float


def uncertainty(fitted: Fitted, units: Units, shrunken: bool, pooling: bool) -> Uncertainty:
    """Return a block's uncertainty. `shrunken` coefficients get none: it would hide their bias.

    A variance that rests on very few observations, or with `pooling` on few, is raised towards the
    pooled one: their residuals can all be small by chance, and skewed ones often are.
    """
    block, A = fitted.block, fitted.columns.A
    each = (
        _report(fitted, r, units, found, pooling) for r, found in enumerate(fitted.sandwiches())
    )
    stderr, model, freedom, covariance, dispersion = map(np.array, zip(*each, strict=True))
    if shrunken:
        stderr[:] = model[:] = covariance[:] = np.nan
    count = block.m * (1 + len(units.places))

    def like_coef(errors: Floats) -> Floats:
        return np.hstack([*errors[:, :count].reshape(block.q, -1, block.m)])

    probe = np.cos(np.arange(A.shape[1]))
    given = np.delete(block.constants, [constant.place for constant in block.unknown], axis=1)
    companions = np.zeros(block.q)
    for values in block.offset, given:
        if values.shape[2] == len(probe):
            companions += values.sum(axis=1) @ probe
    inference = Inference(
        covariance=covariance,
        freedom=freedom,
        constant_model_stderr=model[:, count:],
        centre=units.centre,
        spread=units.spread,
        column_checksums=A[units.places] @ probe,
        response_checksums=np.column_stack(((block.y[:, -1] * block.weights) @ probe, companions)),
    )
    return Uncertainty(like_coef(stderr), like_coef(model), dispersion, inference)


def _report(fitted: Fitted, r: int, units: Units, found: Sandwich, pooling: bool) -> _Reported:
    """Take one response's errors to the user's units.

    The degrees of freedom are Satterthwaite's for a sum of squared influences δ, with δ⁴/3 for the
    square of each one's variance: 3·(Σδ²)²/Σδ⁴ − 2. That is about the number of units where they
    all count alike, and 1 where one outweighs the rest.
    """
    block, (A, intercept, _) = fitted.block, fitted.columns
    m, s, cuts = block.m, len(A), len(fitted.declaration.cuts)
    origin = units.centre, m, cuts
    places = np.add.outer(np.append(0, units.places), s * np.arange(m)).ravel()
    places = np.append(places, m * s + np.arange(len(block.unknown)))
    factors = np.append(np.append(intercept, 1 / units.spread).repeat(m), _slopes(fitted, r))

    def at_centre(values: Floats) -> Floats:
        padded = values if len(values) else np.zeros((1, values.shape[1]))
        moved = padded.take(places, axis=0, mode="clip") * factors[:, None]
        if cuts:  # the engine holds the first at 0, and has an intercept instead
            moved = np.insert(moved, len(moved) - cuts + 1, 0, axis=0)
            moved[-cuts:], moved[0] = moved[-cuts:] - moved[0], 0
        return moved

    def variances(matrix: Floats) -> Floats:
        return np.abs(at_zero(at_zero(matrix, *origin).T, *origin).diagonal())

    influence, counts = at_centre(found.influence.T), found.counts
    missed, model = (at_centre(at_centre(matrix).T) for matrix in (found.missed, found.model))
    squares = np.square(at_zero(influence, *origin))
    variance = squares @ counts + variances(missed)
    lost = ~np.isfinite(variance) | (counts.sum() <= 1)
    lost[m:] |= variance[m:] + variances(model)[m:] == 0
    lost[0] |= block.coupled
    if found.flat.size:
        flat = at_centre(found.flat)
        uncancelled = at_zero(np.abs(flat), np.abs(units.centre) * (1 if cuts else -1), m, cuts)
        lost |= (np.abs(at_zero(flat, *origin)) > NEGLIGIBLE * uncancelled).any(axis=1)
    most = counts.sum() - (s if fitted.sampling.clusters is None else 1)
    with np.errstate(all="ignore"):
        freedom = 3 / (np.square(squares / variance[:, None]) @ counts) - 2
        carriers = _carriers(at_zero(at_centre(found.reach), *origin), fitted.sampling)
        share = _FEWEST + 1 - carriers
        share = np.fmax(share, (_FEW / np.fmin(freedom, carriers)) ** 2) if pooling else share
    if (share > 0).any():
        lacking = variances(at_centre(at_centre(found.pooled).T)) - variance
        lacking, back = np.fmax(lacking * share.clip(0, 1), 0), (-units.centre, m, cuts)
        variance = variance + lacking
        missed = missed + at_zero(at_zero(np.diag(lacking), *back).T, *back)
    covariance = np.nan_to_num((influence * counts) @ influence.T + missed)
    return _Reported(
        stderr=np.where(lost, np.nan, np.sqrt(variance)),
        model_stderr=np.where(lost, np.nan, np.sqrt(variances(model))),
        freedom=np.where(lost, 0, np.fmax(np.fmin(freedom, most), 1)),
        covariance=(covariance + covariance.T) / 2,
        dispersion=found.dispersion,
    )


def _carriers(reach: Floats, sampling: Sampling) -> Floats:
    """Return the effective number of observations behind each estimate, whatever their y."""
    squares = np.square(reach)
    return np.square(squares @ sampling.repeats) / (np.square(squares) @ sampling.repeats)


def _slopes(fitted: Fitted, r: int) -> list[float]:
    """Return the derivative of each estimated constant on the scale that the engine fits it on."""
    lines = ((to_line(fitted.constants[r, c.place], c), c) for c in fitted.block.unknown)
    slopes = [(from_line(u + 1e-5, c) - from_line(u - 1e-5, c)) / 2e-5 for u, c in lines]
    return [slope if math.isfinite(slope) else 0.0 for slope in slopes]
