"""The sandwich covariance of a block's standardised coefficients and estimated constants.

A response has P = m·s + u estimates: its coefficients, component by component, and then its
constants on the scale that the engine fits them on. With H the observed Hessian of −loglik and ũ a
unit's score, corrected for leverage, the unit's influence is H⁻¹·ũ. The sandwich is the sum of
their outer products. Responses are taken b at a time, on the first axis of every array.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.information import Information, block_information
from l20dsl.engine.glm.separation import limiting
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import SEPARATED, Estimate
from l20dsl.language.declaration import Declaration
from l20dsl.results.bread import Bread, bread
from l20dsl.results.leverage import corrected_scores, coupled_scores, diagonal_blocks

_CELLS = 1 << 19  # of a batch's scores, so that they stay in the processor's cache


class Sandwich(NamedTuple):
    """The errors of b responses.

    The units' influences are δ = bread·scores, and a covariance is δ·diag(counts)·δᵀ + missed.
    """

    responses: slice
    bread: Floats  # (b, P, P + shared constants)
    scores: Floats  # (b, P + shared constants, units)
    counts: Floats  # (b, units), how many observations or clusters each influence stands for
    missed: Floats  # (b, P, P), from directions in which one unit alone fixes the fit
    inverse: Floats  # (b, P, P), of the information
    inflation: Floats  # (b,), the dispersion, unless the family's own variance is larger
    flat: Floats  # (b, P, f), the directions that diverge or are not identified
    reach: Callable[[slice], Floats]  # (b or 1, P, rows), influences at scores of typical size
    dispersion: Floats  # (b,)
    design_effect: Floats  # (b,)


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

    @property
    def quasi(self) -> bool:
        """Whether the information has no scale of its own."""
        return not (self.declaration.has_density or self.block.coupled)

    def sandwiches(self) -> Iterator[Sandwich]:
        """Yield the responses' errors. Shared constants cost one more pass over the responses."""
        block, (s, n) = self.block, self.columns.A.shape
        size = block.m * s + len(block.unknown) + 1
        step = max(_CELLS // (size * max(n, size)), 1)
        batches = [slice(first, first + step) for first in range(0, block.q, step)]
        each = map(self._apart, batches)
        if not any(constant.shared for constant in block.unknown):
            yield from (own for own, _, _ in each)
            return
        scores = curvature = information = np.zeros(())
        for own, observed, expected in each:
            scores = scores + (observed.response.mT @ own.scores).sum(axis=0)
            curvature, information = curvature + observed.profile, information + expected.profile
        pulls, covariance = np.linalg.pinv(curvature) @ scores, np.linalg.pinv(information)
        for own, observed, expected in map(self._apart, batches):
            yield own._replace(
                bread=np.concatenate((own.bread, observed.response), axis=2),
                scores=np.hstack((own.scores, np.tile(pulls, (len(own.bread), 1, 1)))),
                inverse=own.inverse + expected.response @ covariance @ expected.response.mT,
            )

    def _apart(self, batch: slice) -> tuple[Sandwich, Bread, Bread]:
        """Return some responses' errors if shared constants are known, and both their breads."""
        block, A, sampling = self.block.part(batch), self.columns.A, self.sampling
        estimate, diverging = self._limiting(batch)

        def inverse(at: Information) -> Bread:
            H = at.summed(block.weights, A)
            return bread(H, diverging, block, estimate, self.columns, self.ridge)

        at = kernels = block_information(block, estimate, A, observed=False)
        if not block.kernel.observed:
            at = block_information(block, estimate, A, observed=True)
        fisher = self._with_expected_cross_terms(block, estimate, kernels)
        observed = inverse(at)
        expected = observed if fisher is at else inverse(fisher)

        # Under least squares the responses' Hessians differ by a factor, so one has every leverage.
        alike = block.constant_curvature and (block.dispersion_only or not block.unknown)
        distinct = 1 if alike and not self.ridge and self.columns.limits is None else block.q
        if block.coupled:
            scores, missed = coupled_scores(A, at, sampling)
        else:
            scores, missed = corrected_scores(A, observed.held, at, sampling, distinct)
        diagonal, weights = fisher.diagonal(), sampling.weights * (block.weights[:distinct] > 0)
        typical = np.sqrt(np.abs(diagonal[:distinct]))
        held, dispersion = observed.held, _dispersion(block, len(A), fisher, diagonal)
        inflation = dispersion if self.quasi else np.fmax(dispersion, 1)
        own = Sandwich(
            responses=batch,
            bread=held,
            scores=scores,
            counts=self._counts(block),
            missed=held @ missed @ held * inflation[:, None, None] if missed.any() else missed,
            inverse=expected.held,
            inflation=inflation,
            flat=observed.flat,
            reach=partial(_reach, A, held[:distinct], typical, weights),
            dispersion=dispersion,
            design_effect=np.array([*map(self._design_effect, fisher.score[:, : block.m])]),
        )
        return own, observed, expected

    def _limiting(self, batch: slice) -> tuple[Estimate, Floats]:
        """Return the estimates, at their limit if separated, and the directions that diverge."""
        block, estimate, directions = self.block.part(batch), self.estimate.part(batch).copy(), {}
        for i in np.flatnonzero(estimate.status == SEPARATED):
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
        self, block: Block, estimate: Estimate, at: Information
    ) -> Information:
        """Take the expectation of c, the derivative of η's score g in a constant, if that is easy.

        In a scalar exponential family g and c are both linear in T(y), unless T holds the constant.
        So E[c] is c where g = 0, on the line through their values at y and at any other y.
        """
        declaration, y = self.declaration, block.y
        if block.m > 1 or block.dispersion_only or not block.unknown or not block.kernel.fisher:
            return at
        if {*re.findall(r"\w+", " ".join(declaration.T))} & {*declaration.constant_names}:
            return at
        least, most = y.min(axis=2, keepdims=True), y.max(axis=2, keepdims=True)
        moved = replace(block, y=np.where(y == least, most, least))
        other = block_information(moved, estimate, self.columns.A, observed=False)
        with np.errstate(all="ignore"):
            g, other_g = at.score[:, :1, None], other.score[:, :1, None]
            mixed: Floats = (at.mixed * other_g - other.mixed * g) / (other_g - g)
        return at._replace(mixed=np.where(np.isfinite(mixed), mixed, at.mixed))

    def _counts(self, block: Block) -> Floats:
        shared, clusters = any(c.shared for c in block.unknown), self.sampling.clusters
        present = ((block.weights > 0) | shared).repeat(block.q // len(block.weights), axis=0)
        if clusters is None:
            return present * self.sampling.repeats
        return np.array([np.bincount(clusters, rows) > 0 for rows in present], np.float64)

    def _design_effect(self, score: Floats) -> float:
        """Return the variance of the summed score, over that from a simple random sample."""
        if self.sampling.simple:
            return 1.0
        square = np.square(score).sum(axis=0) @ self.sampling.mass + 1e-300
        return np.square(self.sampling.contributions(score)).sum() / square


def _reach(A: Floats, inverse: Floats, typical: Floats, weights: Floats, rows: slice) -> Floats:
    """Return `Sandwich.reach` at some rows, taking each component of η by itself."""
    (b, m, _), s, weights = typical.shape, len(A), weights[:, None, rows]
    reach = diagonal_blocks(inverse, m, s) @ A[:, rows]
    reach *= (typical[..., rows] * weights)[:, :, None]
    constants = np.broadcast_to(weights, (b, inverse.shape[1] - m * s, weights.shape[2]))
    return np.hstack((reach.reshape(b, m * s, weights.shape[2]), constants))


def _dispersion(block: Block, s: int, at: Information, diagonal: Floats) -> Floats:
    """Return each response's Pearson χ² per residual degree of freedom.

    It is taken against the mean information, unless each observation has a variance of its own.
    """
    m, score = block.m, at.score[:, : block.m]
    if m == 1 and block.kernel.fisher:
        pearson = block.sums(score[:, 0] ** 2 / diagonal[:, 0].clip(min=1e-300))
    else:
        W, shares = at.curvature, (block.weights / block.totals[:, None])[:, None, None]
        mean = np.eye(m) * (W[:, :1] * shares).sum(axis=3)
        mean += ((W[:, 1::2] * shares) @ W[:, 2::2].mT).sum(axis=1)
        inverse = np.linalg.pinv(np.nan_to_num(mean), 1e-10)
        pearson = block.sums((inverse @ score * score).sum(axis=1))
    residual = (block.totals - s) * (m - len(block.null_space)) * (not block.coupled)
    return pearson / np.where(residual > 0, residual, np.nan)
