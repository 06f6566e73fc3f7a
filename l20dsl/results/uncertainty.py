"""Standard errors, covariances and degrees of freedom, in X's own units."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.constants import from_line, to_line
from l20dsl.engine.threads import cut
from l20dsl.results.intervals import at_zero, both_at_zero
from l20dsl.results.part import Inference, Uncertainty
from l20dsl.results.sandwich import Fitted, Sandwich

_CELLS = 1 << 17  # of the influences of some units, so that they stay in the processor's cache
_NEGLIGIBLE = 1e-4  # of a flat direction's largest entry
_FEWEST = 2.5  # observations, up to which the pooled variance is a floor; one more, and it is none
_FEW = 15  # the same with `pooling`, where it fades slowly
_UNEVEN = 0.2  # of the units; a normal column with normal errors rests on a third of them
_BORROWED = 4  # degrees of freedom that a rare column takes from the pooled variance


class Units(NamedTuple):
    """How the s columns that a fit reports were standardised, and where the engine has them."""

    places: Ints
    centre: Floats
    spread: Floats  # inf for a constant column


class _Reported(NamedTuple):
    """Some responses' errors, in the order of `Inference`."""

    stderr: Floats
    model_stderr: Floats
    freedom: Floats
    covariance: Floats
    shifts: Floats
    dispersion: Floats
    design_effect: Floats
    inverse: Floats


def uncertainty(
    fitted: Fitted, units: Units, shrunken: bool, pooling: bool
) -> tuple[Uncertainty, Floats]:
    """Return a block's uncertainty, and `Sandwich.inverse` with NaN in the rows that are flat.

    `shrunken` coefficients get no errors, which would hide their bias. A variance that rests on
    very few observations, or with `pooling` on few, is raised towards the pooled one: their
    residuals can all be small by chance, and skewed ones often are.
    """
    block, A = fitted.block, fitted.columns.A
    each = (_report(fitted, units, found, pooling) for found in fitted.sandwiches())
    joined = map(np.concatenate, zip(*each, strict=True))
    stderr, model, freedom, covariance, shifts, dispersion, effects, inverse = joined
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
        constant_shifts=shifts,
        design_effects=effects,
        centre=units.centre,
        spread=units.spread,
        column_checksums=A[units.places] @ probe,
        response_checksums=np.column_stack(((block.y[:, -1] * block.weights) @ probe, companions)),
    )
    return Uncertainty(like_coef(stderr), like_coef(model), dispersion, inference), inverse


@np.errstate(all="ignore")
def _report(fitted: Fitted, units: Units, found: Sandwich, pooling: bool) -> _Reported:
    """Take some responses' errors to the user's units.

    The degrees of freedom are Satterthwaite's for a sum of squared influences δ, with δ⁴/3 for the
    square of each one's variance: 3·(Σδ²)²/Σδ⁴ − 2. That is about the number of units where they
    all count alike, and 1 where one outweighs the rest.
    """
    block, (A, intercept, _) = fitted.block, fitted.columns
    m, s, cuts = block.m, len(A), len(fitted.declaration.cuts)
    origin = units.centre, m, cuts
    places = np.add.outer(np.append(0, units.places), s * np.arange(m)).ravel()
    places = np.append(places, m * s + np.arange(len(block.unknown)))
    slopes = np.array([_slopes(fitted, r) for r in range(block.q)[found.responses]])
    factors = np.tile(np.append(intercept, 1 / units.spread).repeat(m), (len(slopes), 1))
    factors = np.hstack((factors, slopes))[..., None]

    def at_centre(values: Floats) -> Floats:
        padded = values if values.shape[1] else np.zeros((len(values), 1, values.shape[2]))
        moved = padded.take(places, axis=1, mode="clip")
        moved *= factors[: len(values)]
        if cuts:  # the engine holds the first at 0, and has an intercept instead
            moved = np.insert(moved, len(places) - cuts + 1, 0, axis=1)
            moved[:, -cuts:], moved[:, 0] = moved[:, -cuts:] - moved[:, :1], 0
        return moved

    def variances(matrices: Floats) -> Floats:
        return np.abs(np.einsum("bii->bi", both_at_zero(matrices, *origin)))

    def moves(directions: Floats) -> Bools:
        centred, far = at_centre(directions), np.abs(units.centre) * (1 if cuts else -1)
        return np.abs(at_zero(centred, *origin)) > _NEGLIGIBLE * at_zero(
            np.abs(centred), far, m, cuts
        )

    counts, sampling, (b, P, count) = found.counts, fitted.sampling, found.scores.shape
    # All units have about the same leverage on a constant.
    outer = found.bread.copy()
    outer[:, m * s :] /= 1 - 1 / counts.sum(axis=1).clip(min=2)[:, None, None]
    bias = _summed(outer[:, m * s :], _summed(found.scores, counts)) / 2
    outer = at_centre(outer)
    missed, inverse = (at_centre(at_centre(each).mT) for each in (found.missed, found.inverse))
    covariance, moments = missed.copy(), []
    for some in cut(count, 1 + count // max(_CELLS // (b * P + 1), min(2 * P, 2048))):
        influence = outer @ found.scores[..., some]
        moments.append(_moments(at_zero(influence, *origin), counts[:, some]))
        influence *= np.sqrt(counts[:, None, some])
        covariance += influence @ influence.mT
    modelled, total = variances(inverse), counts.sum(1)[:, None]
    pooled = modelled * found.inflation[:, None]
    modelled = pooled if fitted.quasi else modelled
    variance, effective = _effective(moments, variances(missed))
    freedom, n = 3 * effective - 2, len(sampling.repeats)
    moments = [
        _moments(at_zero(at_centre(found.reach(rows)), *origin), sampling.repeats[rows])
        for rows in cut(n, 1 + n * P // _CELLS)
    ]
    _, carriers = _effective(moments, 0)  # the observations behind each estimate, whatever their y
    lost = ~np.isfinite(variance) | (total <= 1)
    lost[:, m:] |= (variance + modelled)[:, m:] == 0
    lost[:, 0] |= block.coupled
    flat = found.flat * (np.abs(found.flat) > _NEGLIGIBLE)
    if flat.size:  # far columns magnify the negligible entries, yet others may need them to cancel
        lost |= (moves(flat) & moves(found.flat)).any(axis=2)
    most = total - (s if sampling.clusters is None else 1)
    if pooling or (carriers < _FEWEST + 1).any():
        lacking = np.fmax((pooled - variance) * (_FEWEST + 1 - carriers).clip(0, 1), 0)
        if pooling:
            more, freedom = _moderated(variance + lacking, pooled, freedom, carriers, most)
            lacking += more
        variance, added = variance + lacking, lacking[:, None] * np.eye(lacking.shape[1])
        covariance += both_at_zero(added, -units.centre, m, cuts)
    covariance = np.nan_to_num(covariance, copy=False)
    return _Reported(
        stderr=np.where(lost, np.nan, np.sqrt(variance)),
        model_stderr=np.where(lost, np.nan, np.sqrt(modelled)),
        freedom=np.where(lost, 0, np.fmax(np.fmin(freedom, most), 1)),
        covariance=(covariance + covariance.mT) / 2,
        shifts=np.hstack((np.zeros((len(slopes), min(cuts, 1))), _shifts(fitted, bias, slopes))),
        dispersion=found.dispersion,
        design_effect=found.design_effect,
        inverse=np.where(flat.any(axis=2, keepdims=True), np.nan, found.inverse),
    )


def _shifts(fitted: Fitted, bias: Floats, slopes: Floats) -> Floats:
    """Return what undoes the bias that fitting the coefficients gives each constant, on its link.

    A unit's score in a constant errs one way at the fitted coefficients, and as far the other way
    at those fitted without it. So half the summed influence, x, is the bias. The shift log(1 + |x|)
    takes a normal variance from the sum of squares over n to that over the degrees of freedom.
    A constant with no log or logit link gets none, nor does one that a ridge has moved.
    """
    unknown = fitted.block.unknown
    linked = [np.isfinite([c.lo, c.hi]).any() and not fitted.ridge for c in unknown]
    return np.nan_to_num(
        -np.sign(bias * slopes) * np.log1p(np.abs(bias)) * linked, posinf=0, neginf=0
    )


def _summed(values: Floats, counts: Floats) -> Floats:
    """Return the sums of (b, P, units) values over the units, each taken `counts` times."""
    return (values @ counts[..., None])[..., 0]


def _moderated(
    variance: Floats, pooled: Floats, freedom: Floats, carriers: Floats, units: Floats | float
) -> tuple[Floats, Floats]:
    """Return what to add to variances that rest on a small part of the units, and their freedom.

    Where a few residuals dominate, the pooled variance is a floor. Where the column is rare or
    skewed, half of it is, and that floor earns degrees of freedom unless it is far below.
    """
    freedom = np.fmax(freedom, 1)
    rare, wild = (
        np.nan_to_num(np.fmin((_FEW / x) ** 2, 1) * (2 - 2 * x / (_UNEVEN * units)).clip(0, 1))
        for x in (carriers, freedom)
    )
    lacking = np.fmax(((1 - rare / 2) * pooled - variance) * np.fmax(rare, wild), 0)
    return lacking, freedom + _BORROWED * rare * np.fmin(pooled / variance, 1)


def _moments(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Return Σx² and Σx⁴/(Σx²)² over some units, at any scale of x. The values are overwritten."""
    squares = np.square(values, out=values)
    total = _summed(squares, counts)
    squares *= 1 / total[..., None]
    return total, np.nan_to_num(_summed(np.square(squares, out=squares), counts))


def _effective(moments: list[tuple[Floats, Floats]], more: Floats | float) -> tuple[Floats, Floats]:
    """Return v = Σx² + more and the effective number of units, v²/Σx⁴, from all the `_moments`."""
    squares, fourths = np.swapaxes(moments, 0, 1)
    variance = squares.sum(axis=0) + more
    return variance, 1 / (fourths * (squares / variance) ** 2).sum(axis=0)


def _slopes(fitted: Fitted, r: int) -> list[float]:
    """Return the derivative of each estimated constant on the scale that the engine fits it on."""
    lines = ((to_line(fitted.constants[r, c.place], c), c) for c in fitted.block.unknown)
    slopes = [(from_line(u + 1e-5, c) - from_line(u - 1e-5, c)) / 2e-5 for u, c in lines]
    return [slope if math.isfinite(slope) else 0.0 for slope in slopes]
