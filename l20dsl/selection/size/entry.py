"""Test one group's entry against that group's own null distribution.

The pooled threshold treats a useless column's score as normal, with the variance of any other's.
A rare or skewed column breaks the first, and weights, clusters and outlying rows the second. So
there are two tests, of the score's tail and of its variance, and a group must pass both.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats
from l20dsl.engine.cross_products import orthonormal_sums
from l20dsl.engine.jit import compiled
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.selection.size.tails import (
    Sample,
    quadratic_form_quantile,
    resampled_score,
    spectrum,
    totals,
)

# Three standard errors from a normal sample of 100, in skewness and kurtosis.
_SKEWNESS, _KURTOSIS = 0.75, 4.5
_EXCESS_VARIANCE = 1.25  # of a column's own over the pooled, which costs a tenth of its z
_UNEVEN = 8.0  # E v²/(E v)² of the rows' information, past which their leverage hides residuals
_WILD = 10.0  # the kurtosis of residuals past an exponential's, where a few rows set their scale
_CLIP = 2.0  # which keeps 98% of the information in normal values
_SECOND_TRY = 1.25  # the margin asked of the clipped tail, so that it adds little to the level
_ROUNDING = 1e-8
_PART = 64  # of a wide group's columns, which are tested first at a stricter level


@compiled
def _abnormality(x: Floats, score: Floats, mass: Floats) -> float:
    """Return a standardised column's skewness, kurtosis or own variance, whichever is furthest out.

    It is 1 at the limit of what a normal column gives.
    """
    total = third = fourth = own = pooled = 0.0
    for i in range(len(x)):
        total += mass[i]
        third += mass[i] * x[i] ** 3
        fourth += mass[i] * x[i] ** 4
    for r in range(len(score)):
        e = score[r]
        for i in range(len(x)):
            square = mass[i] * e[i] ** 2
            own, pooled = own + square * x[i] ** 2, pooled + square
    shape = max(abs(third) / _SKEWNESS, fourth / _KURTOSIS) / total
    return max(shape, own / (_EXCESS_VARIANCE * pooled + 1e-300))


def needs_test(search: Swap, sampling: Sampling, fit: Solution, group: int, paid: float) -> bool:
    """Whether a fit's group may be false, though it gained `paid` times the pooled threshold."""
    if not sampling.simple:
        return True
    model, columns = search.proposer.expansion(fit), search.working.matrix((group,))
    allowed = min(max(paid / 1.5, 1), 2)
    if not search.proposer.exact:
        squares = model.weights**2 @ (search.problem.predictors.total / sampling.repeats)
        if (squares > allowed * _UNEVEN * model.weights.sum(axis=1) ** 2).any():
            return True
    own = columns[search.problem.fixed :]
    return any(_abnormality(x, model.score, sampling.repeats) > allowed for x in own)


def _kurtosis(score: Floats, counts: Floats) -> float:
    """Return E‖e‖⁴/(E‖e‖²)² for the columns e of `score`."""
    squares = np.einsum("rn,rn->n", score, score)
    return float(squares**2 @ counts * counts.sum() / ((squares @ counts) ** 2 + 1e-300))


def wild(search: Swap, sampling: Sampling, fit: Solution) -> bool:
    """Whether a few rows dominate a fit's scores, and their information does not account for it."""
    if _kurtosis(search.proposer.expansion(fit).score, sampling.mass) < _WILD:
        return False
    return not (fit.support and _Residuals.at(search, sampling, fit, fit.support[0]).tame)


def passes(search: Swap, sampling: Sampling, fit: Solution, without: Solution, z: float) -> bool:
    """Whether the one group that `without` lacks passes both tests, at the normal score z."""
    (group,) = set(fit.support) - set(without.support)
    if search.problem.groups.sizes[group] > 2 * _PART:
        # A useless group has no useful part, and a part costs far less to test.
        part = _Residuals.at(search, sampling, without, group, _PART)
        if len(part.columns) and part.score_margin(z + 1) >= 1 and part.clipped_margin(z + 1) >= 1:
            return True
    null = _Residuals.at(search, sampling, without, group)
    held = _Residuals.at(search, sampling, fit, group)
    if not (len(null.columns) and len(held.columns)):
        return False
    statistic, wald = 2 * (without.merit - fit.merit), np.square(held.effect).sum() + 1e-300
    effect = held.effect if search.proposer.exact else held.effect * math.sqrt(statistic / wald)
    if null.score_margin(z) < 1:
        # The group's own effect can swamp the residuals of the fit without it.
        usable = not fit.held and held.tame
        if not (usable and held.tail_margin(-effect, z) >= _student(sampling.units - 1, z)):
            return null.clipped_margin(z) >= 1 and null.clipped_tail_margin(z) >= _SECOND_TRY
    return held.sandwich_margin(effect, z) >= 1 or null.clipped_margin(z) >= 1


def clipped(values: Floats, mass: Floats) -> Floats:
    """Return these columns, each shrunk to a length of at most `_CLIP` root mean squares."""
    sizes = np.sqrt(np.square(values).sum(axis=0)) + 1e-300
    return values * np.minimum(1, _CLIP * math.sqrt(sizes**2 @ mass / mass.sum()) / sizes)


def _student(freedom: float, z: float) -> float:
    """Return (t/z)², where Student's t has the tail that z has, by Wallace's approximation."""
    freedom = max(freedom, 1)
    return freedom * math.expm1(min(z * z / (freedom - 0.5), 500)) / (z * z)


@dataclass(eq=False)
class _Residuals:
    """A fit's whitened scores, and the part of a group's columns that the others leave over."""

    sampling: Sampling
    score: Floats  # (r, n)
    information: Floats  # (r, n) or (1, n), times each row's mass
    basis: Floats  # the fit's columns, orthonormal under the mean information
    columns: Floats  # (g, n), likewise, and orthogonal to the other groups' columns
    effect: Floats  # (g, r), the coefficients of `columns`; 0 if the fit lacks the group

    @classmethod
    def at(
        cls, search: Swap, sampling: Sampling, fit: Solution, group: int, most: int | None = None
    ) -> _Residuals:
        """Return those of a group, or of at most so many of its first columns."""
        model, matrix = search.proposer.expansion(fit), search.working.matrix
        others = tuple(other for other in fit.support if other != group)
        A, mean = matrix((*others, group)), model.weights.mean(axis=0)
        first = len(A) - search.problem.groups.sizes[group]
        A = A[: most and first + most]
        basis = orthonormal_sums(A, mean, len(A), _ROUNDING)
        columns = basis[first:][basis[first:].any(axis=1)]
        information = model.weights
        if len(information) > 1:
            information = information.repeat(np.diff(model.first), axis=0)
        effect = (columns * mean) @ (model.coef @ matrix(fit.support)).T
        basis = basis if group in fit.support else basis[:first]
        return cls(sampling, model.score, information, basis, columns, effect)

    @cached_property
    def _slack(self) -> Floats:
        """One less the leverage of each row; with clusters, of its cluster along the columns."""
        mean, clusters = self.information.mean(axis=0), self.sampling.clusters
        if clusters is None:
            return 1 - np.square(self.basis).sum(axis=0) * mean / self.sampling.repeats
        seen = sum(totals(clusters, mean * a * b) ** 2 for a in self.columns for b in self.basis)
        share = totals(clusters, mean * np.square(self.columns).sum(axis=0))
        return 1 - (seen / (share + _ROUNDING**2))[clusters]

    @cached_property
    def _share(self) -> Floats:
        """Each row's share of the information on the columns."""
        return np.square(self.columns).sum(axis=0) * self.information.mean(axis=0)

    @cached_property
    def _variances(self) -> tuple[Floats, Floats]:
        """Each row's information, and that plus the median, by whose root scores are exchangeable.

        A row of little information is a rare event, whose score is not small when it happens.
        """
        each = np.abs(self.information.mean(axis=0)) / self.sampling.mass
        median = np.quantile(each, 0.5, weights=self.sampling.repeats, method="inverted_cdf")
        return each, each + median + _ROUNDING

    @cached_property
    def _studentised(self) -> Floats:
        return self.score / np.sqrt(np.maximum(self._slack, _ROUNDING) * self._variances[1])

    @property
    def tame(self) -> bool:
        """Whether these residuals can stand for the errors: none is lost, and none dominates."""
        lost = self._share[self._slack < _ROUNDING].sum() > _ROUNDING
        return not lost and _kurtosis(self._studentised, self.sampling.mass) < _WILD

    def tail_margin(self, scores: Floats, z: float) -> float:
        """Return the margin of `scores`, (g, r), against residuals drawn anew for each row."""
        repeats, (each, floored) = self.sampling.repeats, self._variances
        # The floor must change the shape of the score's distribution, and not its variance.
        squares = np.square(self.columns).sum(axis=0)
        ratio = np.average(each / floored, weights=squares * floored * repeats)
        ratio /= np.average(each / floored, weights=repeats)
        columns = self.columns * np.sqrt(floored * ratio)
        return _resampled_margin(self.sampling, columns, self._studentised, scores, z)

    def score_margin(self, z: float) -> float:
        """Return the `tail_margin` of the columns' own scores."""
        return self.tail_margin((self.columns * self.sampling.mass) @ self.score.T, z)

    def sandwich_margin(self, effect: Floats, z: float) -> float:
        """Return the margin of `effect`, (g, r), against the jackknife sandwich of these columns.

        A group may instead pass without its most influential unit, if that does not flatter it.
        It must, if the unit is one row that gives it over a third of its score.
        """
        sampling = self.sampling
        information = np.abs(np.square(self.columns) @ self.information.T) + 1e-300
        scores = self.columns[:, None] * self.score / np.sqrt(information)[:, :, None]
        scores = scores.reshape(-1, scores.shape[2]) / np.maximum(self._slack, _ROUNDING)
        units = sampling.contributions(scores)
        if sampling.clusters is None:
            copies, share = np.maximum(sampling.repeats, 1), self._share
        else:
            copies, share = np.ones(units.shape[1]), totals(sampling.clusters, self._share)
        influence = np.sqrt(np.square(units).sum(axis=0) / copies)
        share, root = share / copies / len(self.columns), float(np.linalg.norm(effect)) + 1e-300
        top = (influence + share * root).argmax()
        dominant = sampling.clusters is None and influence[top] + share[top] * root > root / 3
        pooled = len(self.columns) * np.average(
            np.square(self.score).sum(axis=0) * sampling.weights, weights=sampling.mass
        )

        def needed() -> float:
            # What the variance has beyond the pooled is only as well known as its terms are many.
            sizes = np.square(units).sum(axis=0) + 1e-150
            few = _student(3 * sizes.sum() ** 2 / (sizes**2 / copies).sum(), z)
            excess = max(1 - pooled / sizes.sum(), 0) * (sampling.clusters is None)
            return _quantile(units, z) * max(
                1 + (few - 1) * excess, _student(sampling.units - 1, z)
            )

        whole = 0.0 if dominant else root**2 / needed()
        lost = max(-float(effect.ravel() @ units[:, top]) / root / math.sqrt(copies[top]), 0)
        units[:, top] *= math.sqrt(1 - 1 / copies[top])
        return max(whole, float(max(root - lost, 0) * (1 - share[top])) ** 2 / needed())

    @cached_property
    def _clipped(self) -> tuple[Floats, Floats]:
        """The columns and the scores, with outlying values clipped and the fit projected out.

        They show an effect that many rows share, where a few outlying ones make its size uncertain.
        """
        mass = self.sampling.mass
        basis = orthonormal_sums(self.basis, mass, len(self.basis), _ROUNDING)
        e = clipped(self.score / np.sqrt(self._variances[1]), mass)
        a = clipped(self.columns - (self.columns * mass) @ basis.T @ basis, mass)
        return a - (a * mass) @ basis.T @ basis, e - (e * mass) @ basis.T @ basis

    def clipped_margin(self, z: float) -> float:
        """Return the margin of the clipped score against its own variance."""
        (a, e), mass = self._clipped, self.sampling.mass
        products = (a[:, None] * e).reshape(-1, len(mass))
        needed = _quantile(self.sampling.contributions(products), z)
        return float(np.square(products @ mass).sum() / needed)

    def clipped_tail_margin(self, z: float) -> float:
        """Return the margin of the clipped score against residuals drawn anew for each row."""
        (a, e), mass = self._clipped, self.sampling.mass
        return _resampled_margin(self.sampling, a, e, (a * mass) @ e.T, z)


def _resampled_margin(
    sampling: Sampling, columns: Floats, residuals: Floats, scores: Floats, z: float
) -> float:
    """Return the margin of `scores`, (g, r), against these columns times resampled residuals.

    The saddlepoint is taken along the scores' leading direction, and the others are discounted in
    proportion.
    """
    left, sizes, right = np.linalg.svd(scores, full_matrices=False)
    repeats, residuals = sampling.repeats, residuals * sampling.weights
    needed = quadratic_form_quantile(spectrum((residuals * repeats) @ residuals.T), len(scores), z)
    if not (sizes[0] > 0 and needed > 0):
        return math.inf if sizes[0] else 0.0
    c, e = left[:, 0] @ columns, right[0] @ residuals
    normal = resampled_score(_exchangeable(sampling, c, e), sizes[0])
    return float(normal**2 * (e**2 @ repeats) * np.square(sizes / sizes[0]).sum() / needed)


def _quantile(units: Floats, z: float) -> float:
    """Return a quantile of ‖N(0, U·Uᵀ)‖²."""
    product = units @ units.T if len(units) <= units.shape[1] else units.T @ units
    return quadratic_form_quantile(spectrum(product), 1, z) + 1e-300


def _exchangeable(sampling: Sampling, c: Floats, e: Floats) -> list[tuple[Sample, Sample]]:
    """Split Σ cᵢ·eᵢ into sums whose residuals are alike: between clusters, and within them."""
    repeats, clusters = sampling.repeats, sampling.clusters
    if clusters is None:
        return [(Sample(c, repeats), Sample(e, repeats))]
    sizes, total, mean = (totals(clusters, repeats * x) for x in (1, c, e))
    mean, once, parts, within = mean / sizes, np.ones(len(sizes)), [], 0.0
    shared = (sizes > 1)[clusters]
    if shared.any():
        own, counts = clusters[shared], repeats[shared]
        deviations = Sample((e[shared] - mean[own]) / np.sqrt(1 - 1 / sizes[own]), counts)
        parts.append((Sample(c[shared] - (total / sizes)[own], counts), deviations))
        within = deviations.square
    spread = np.sqrt(max(float(np.mean(mean**2 - within / sizes)), 0) + within / sizes) + 1e-300
    return [*parts, (Sample(total * spread, once), Sample(mean / spread, once))]
