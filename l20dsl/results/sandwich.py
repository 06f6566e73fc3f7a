"""The sandwich covariance of a block's standardised coefficients and estimated constants.

A response has P = m·s + u estimates: its coefficients, component by component, and then its
constants on the scale that the engine fits them on. With H the observed Hessian of −loglik and ũ a
unit's score, corrected for leverage, the unit's influence is H⁻¹·ũ. The sandwich is the sum of
their outer products. Responses are taken b at a time, on the first axis of every array.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.information import Information, information
from l20dsl.engine.glm.separation import limiting
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate
from l20dsl.language.declaration import Declaration
from l20dsl.results.bread import Bread, bread
from l20dsl.results.leverage import corrected_scores, coupled_scores, diagonal

_CELLS = 1 << 17  # of a batch's influences, so that they stay in the processor's cache


class Sandwich(NamedTuple):
    """The errors of b responses. A covariance is influence·diag(counts)·influenceᵀ + missed."""

    responses: slice
    influence: Floats  # (b, P, units)
    counts: Floats  # (b, units), how many observations or clusters each influence stands for
    missed: Floats  # (b, P, P), from directions in which one unit alone fixes the fit
    model: Floats  # (b, P, P), the inverse of the information
    flat: Floats  # (b, P, f), the directions that diverge or are not identified
    reach: Floats  # (b or 1, P, n), each row's influence if its score were of typical size
    pooled: Floats  # (b, P, P), `model` at the dispersion, unless the family's variance is larger
    dispersion: Floats  # (b,)
    design_effect: Floats  # (b,)


class _Own(NamedTuple):
    """What b responses give, before the others are heard on the constants that they share."""

    observed: Bread
    expected: Bread
    scores: Floats  # (b, P, units)
    missed: Floats
    reach: Floats
    dispersion: Floats
    design_effect: Floats


@dataclass(frozen=True, eq=False)
class Fitted:
    """A block's estimate on its columns, with no way back to X."""

    declaration: Declaration
    block: Block
    estimate: Estimate
    sampling: Sampling  # of the observations in use
    ridge: float
    columns: Columns

    @cached_property
    def constants(self) -> Floats:
        """Each response's constants at the first observation, (q, c)."""
        return self.estimate.fitted_constants(self.block)[:, :, 0]

    def sandwiches(self) -> Iterator[Sandwich]:
        """Yield the responses' errors. Shared constants cost one more pass over the responses."""
        block, (s, n) = self.block, self.columns.A.shape
        size = block.m * s + len(block.unknown) + 1
        step = max(_CELLS // (size * max(n, size)), 1)
        batches = [slice(first, first + step) for first in range(0, block.q, step)]
        quasi = not (self.declaration.has_density or block.coupled)
        if shared := any(constant.shared for constant in block.unknown):
            scores = observed = expected = np.zeros(())
            for own in map(self._own, batches):
                scores = scores + (own.observed.response.mT @ own.scores).sum(axis=0)
                observed = observed + own.observed.profile
                expected = expected + own.expected.profile
            pulls, covariance = np.linalg.pinv(observed) @ scores, np.linalg.pinv(expected)
        for batch, own in zip(batches, map(self._own, batches), strict=True):
            held, model = own.observed.held, own.expected.held
            influence, counts = held @ own.scores, self._counts(batch, shared)
            if shared:
                influence += own.observed.response @ pulls
                model = model + own.expected.response @ covariance @ own.expected.response.mT
            # All units have about the same leverage on a constant.
            influence[:, block.m * s :] /= 1 - 1 / counts.sum(axis=1).clip(min=2)[:, None, None]
            spread = (own.dispersion if quasi else np.fmax(own.dispersion, 1))[:, None, None]
            yield Sandwich(
                responses=batch,
                influence=influence,
                counts=counts,
                missed=held @ own.missed @ held * spread if own.missed.any() else own.missed,
                model=model * spread if quasi else model,
                flat=own.observed.flat,
                reach=own.reach,
                pooled=model * spread,
                dispersion=own.dispersion,
                design_effect=own.design_effect,
            )

    def _own(self, batch: slice) -> _Own:
        block, A, sampling = self.block.part(batch), self.columns.A, self.sampling
        estimate, diverging = self._limiting(batch)
        responses = range(block.q)

        def inverse(each: list[Information]) -> Bread:
            H = np.array([at.summed(block.weights_of(r), A) for r, at in enumerate(each)])
            return bread(H, diverging, block, estimate, self.columns, self.ridge)

        each = kernels = [information(block, estimate, r, A, observed=False) for r in responses]
        if not block.kernel.observed:
            each = [information(block, estimate, r, A, observed=True) for r in responses]
        fisher = self._with_expected_cross_terms(block, estimate, kernels)
        observed = inverse(each)
        expected = observed if fisher is each else inverse(fisher)

        # Under least squares the responses' Hessians differ by a factor, so one has every leverage.
        alike = (
            block.constant_curvature
            and (block.dispersion_only or not block.unknown)
            and block.m == 1
        )
        distinct = 1 if alike and not self.ridge and self.columns.limits is None else block.q
        if block.coupled:
            scores, missed = coupled_scores(A, each, sampling)
        else:
            scores, missed = corrected_scores(A, observed.held, each, sampling, distinct)
        reach = self._reach(block, fisher[:distinct], observed.held[:distinct])
        dispersion = np.array([self._dispersion(block, r, at) for r, at in enumerate(fisher)])
        effects = np.array([self._design_effect(at.score[: block.m]) for at in fisher])
        return _Own(observed, expected, scores, missed, reach, dispersion, effects)

    def _limiting(self, batch: slice) -> tuple[Estimate, Floats]:
        """Return the estimates, at their limit if separated, and the directions that diverge."""
        block, estimate, directions = self.block.part(batch), self.estimate.part(batch).copy(), {}
        for i in np.flatnonzero(estimate.status == newton.SEPARATED):
            one = slice(i, i + 1)
            limit, directions[i] = limiting(block.part(one), self.columns, estimate.part(one))
            estimate.take_over(one, limit)
        size = estimate.coef[0].size
        most = max((V.shape[1] for V in directions.values()), default=0)
        diverging = np.zeros((block.q, size + len(block.unknown), most))
        for i, V in directions.items():
            diverging[i, :size, : V.shape[1]] = V
        return estimate, diverging

    def _with_expected_cross_terms(
        self, block: Block, estimate: Estimate, each: list[Information]
    ) -> list[Information]:
        """Take the expectation of c, the derivative of η's score g in a constant, if that is easy.

        In a scalar exponential family g and c are both linear in T(y), unless T holds the constant.
        So E[c] is c where g = 0, on the line through their values at y and at any other y.
        """
        declaration, y = self.declaration, block.y
        if block.m > 1 or block.dispersion_only or not block.unknown or not block.kernel.fisher:
            return each
        if {*re.findall(r"\w+", " ".join(declaration.T))} & {*declaration.constant_names}:
            return each
        least, most = y.min(axis=2, keepdims=True), y.max(axis=2, keepdims=True)
        moved, expected = replace(block, y=np.where(y == least, most, least)), []
        for r, at in enumerate(each):
            other = information(moved, estimate, r, self.columns.A, observed=False)
            with np.errstate(all="ignore"):
                g, other_g = at.score[0], other.score[0]
                mixed: Floats = (at.mixed * other_g - other.mixed * g) / (other_g - g)
            expected.append(at._replace(mixed=np.where(np.isfinite(mixed), mixed, at.mixed)))
        return expected

    def _reach(self, block: Block, each: list[Information], inverse: Floats) -> Floats:
        """Return `Sandwich.reach`, taking each component of η by itself."""
        (s, n), m, b = self.columns.A.shape, block.m, len(each)
        own = np.einsum("baiaj->baij", inverse[:, : m * s, : m * s].reshape(b, m, s, m, s))
        typical = np.sqrt(np.abs([diagonal(at) for at in each]))
        reach = np.ones((b, inverse.shape[1], n))
        reach[:, : m * s] = (own @ self.columns.A * typical[:, :, None]).reshape(b, m * s, n)
        reach *= (self.sampling.weights * (block.weights[:b] > 0))[:, None]
        return reach

    def _counts(self, batch: slice, shared: bool) -> Floats:
        block, clusters = self.block.part(batch), self.sampling.clusters
        present = ((block.weights > 0) | shared).repeat(block.q // len(block.weights), axis=0)
        if clusters is None:
            return present * self.sampling.repeats
        return np.array([np.bincount(clusters, rows) > 0 for rows in present], np.float64)

    def _dispersion(self, block: Block, r: int, at: Information) -> float:
        """Return Pearson's χ² per residual degree of freedom.

        It is taken against the mean information, unless each observation has a variance of its own.
        """
        weights, m, W = block.weights_of(r), block.m, at.curvature
        score = at.score[:m]
        residual = (block.totals[r] - len(self.columns.A)) * (m - len(block.null_space))
        if block.coupled or residual <= 0:
            return np.nan
        if m == 1 and block.kernel.fisher:
            return weights @ (score[0] ** 2 / diagonal(at)[0].clip(min=1e-300)) / residual
        mean = np.diag(W[0] @ weights) + ((W[1::2] * weights) @ W[2::2].mT).sum(axis=0)
        inverse = np.linalg.pinv(np.nan_to_num(mean / block.totals[r]), 1e-10)
        return np.trace(inverse @ (score * weights) @ score.T) / residual

    def _design_effect(self, score: Floats) -> float:
        """Return the variance of the summed score, over that from a simple random sample."""
        if self.sampling.simple:
            return 1.0
        square = np.square(score).sum(axis=0) @ self.sampling.mass + 1e-300
        return np.square(self.sampling.contributions(score)).sum() / square
