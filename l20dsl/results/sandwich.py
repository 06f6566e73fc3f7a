"""The sandwich covariance of a block's standardised coefficients and estimated constants.

A response has P = m·s + u estimates: its coefficients, component by component, and then its
constants on the scale that the engine fits them on. With H the observed Hessian of −loglik and ũ a
unit's score, corrected for leverage, the unit's influence is H⁻¹·ũ. The sandwich is the sum of
their outer products.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.information import Information, information
from l20dsl.engine.glm.separation import limiting
from l20dsl.engine.problem import Block, Estimate
from l20dsl.language.declaration import Declaration
from l20dsl.results.leverage import corrected_scores, coupled_scores

_SINGULAR = 1e-13  # an eigenvalue this small, of a Hessian with a unit diagonal, is rounding
_ENDED = 1e-2  # the information on a constant that has run to the end of its range
NEGLIGIBLE = 1e-4  # of a direction's largest entry


class Sandwich(NamedTuple):
    """The errors of one response. Its covariance is influenceᵀ·diag(counts)·influence + missed."""

    influence: Floats  # (units, P)
    counts: Floats  # (units,), how many observations or clusters each line of that stands for
    missed: Floats  # (P, P), from directions in which one unit alone fixes the fit
    model: Floats  # (P, P), the inverse of the information
    flat: Floats  # (P, f), the directions that diverge or are not identified
    reach: Floats  # (P, n), each row's influence if its score were of typical size
    pooled: Floats  # (P, P), `model` at the dispersion, unless the family's own variance is larger
    dispersion: float


class _Bread(NamedTuple):
    """A Hessian's inverse with the shared constants held, and how they move the rest."""

    held: Floats  # (P, P)
    flat: Floats
    response: Floats  # (P, shared), of the estimates to the shared constants
    profile: Floats  # (shared, shared), this response's information on them


class _Own(NamedTuple):
    """What one response gives, before the others are heard on the constants that they share."""

    observed: _Bread
    expected: _Bread
    scores: Floats  # (units, P)
    missed: Floats
    reach: Floats
    dispersion: float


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
        """Yield each response's errors. Shared constants cost one more pass over the responses."""
        responses = range(self.block.q)
        quasi = not (self.declaration.has_density or self.block.coupled)
        if any(constant.shared for constant in self.block.unknown):
            scores = observed = expected = np.zeros(())
            for own in map(self._own, responses):
                scores = scores + own.scores @ own.observed.response
                observed = observed + own.observed.profile
                expected = expected + own.expected.profile
            pulls, covariance = scores @ np.linalg.pinv(observed), np.linalg.pinv(expected)
        for r, own in enumerate(map(self._own, responses)):
            bread, model = own.observed.held, own.expected.held
            influence = own.scores @ bread
            if own.observed.response.size:
                influence += pulls @ own.observed.response.T
                model = model + own.expected.response @ covariance @ own.expected.response.T
            scale = own.dispersion if quasi else 1.0
            spread = scale if quasi else np.fmax(own.dispersion, 1)
            missed = bread @ own.missed @ bread * spread if own.missed.any() else own.missed
            flat, counts = own.observed.flat, self._counts(r)
            # All units have about the same leverage on a constant.
            influence[:, self.estimate.coef[r].size :] /= 1 - 1 / max(counts.sum(), 2)
            yield Sandwich(
                influence,
                counts,
                missed,
                model * scale,
                flat,
                own.reach,
                model * spread,
                own.dispersion,
            )

    def _own(self, r: int) -> _Own:
        block, A = self.block.part(slice(r, r + 1)), self.columns.A
        estimate, diverging = self.estimate.part(slice(r, r + 1)), np.empty((block.m * len(A), 0))
        if estimate.status[0] == newton.SEPARATED:
            estimate, diverging = limiting(block, self.columns, estimate)

        at = fisher = information(block, estimate, 0, A, observed=False)
        if not block.kernel.observed:
            at = information(block, estimate, 0, A, observed=True)
        fisher = self._with_expected_cross_term(block, estimate, fisher)
        observed = self._inverse(block, estimate, at, diverging)
        expected = observed if fisher is at else self._inverse(block, estimate, fisher, diverging)

        reach = self._reach(block, fisher, observed.held)
        if block.coupled:
            return _Own(observed, expected, *coupled_scores(A, at, self.sampling), reach, np.nan)
        scores, missed = corrected_scores(A, observed.held, at, self.sampling)
        return _Own(observed, expected, scores, missed, reach, self._dispersion(block, fisher))

    def _with_expected_cross_term(
        self, block: Block, estimate: Estimate, at: Information
    ) -> Information:
        """Take the expectation of c, the derivative of η's score g in a constant, if that is easy.

        In a scalar exponential family g and c are both linear in T(y), unless T holds the constant.
        So E[c] is c where g = 0, on the line through their values at y and at any other y.
        """
        declaration, y = self.declaration, block.y
        if block.m > 1 or block.scaled or not block.unknown or not block.kernel.fisher:
            return at
        if {*re.findall(r"\w+", " ".join(declaration.T))} & {*declaration.constant_names}:
            return at
        moved = replace(block, y=np.where(y == y.min(), y.max(), y.min()))
        other = information(moved, estimate, 0, self.columns.A, observed=False)
        with np.errstate(all="ignore"):
            g, other_g = at.score[0], other.score[0]
            mixed: Floats = (at.mixed * other_g - other.mixed * g) / (other_g - g)
        return at._replace(mixed=np.where(np.isfinite(mixed), mixed, at.mixed))

    def _reach(self, block: Block, at: Information, inverse: Floats) -> Floats:
        """Return `Sandwich.reach`, taking each component of η by itself."""
        A, m, W = self.columns.A, block.m, at.curvature
        s, weights = len(A), self.sampling.weights * (block.weights[0] > 0)
        own = np.einsum("aiaj->aij", inverse[: m * s, : m * s].reshape(m, s, m, s))
        typical = np.sqrt(np.abs(W[0] + (W[1::2] * W[2::2]).sum(axis=0)))
        of_coefficients = (own @ A * typical[:, None]).reshape(m * s, len(weights))
        return np.vstack((of_coefficients, np.ones_like(at.score[m:]))) * weights

    def _counts(self, r: int) -> Floats:
        weights, clusters = self.block.weights_of(r), self.sampling.clusters
        shared = any(constant.shared for constant in self.block.unknown)
        present = (weights > 0) | shared
        if clusters is None:
            return np.where(present, self.sampling.repeats, 0.0)
        return np.where(np.bincount(clusters, present) > 0, 1.0, 0.0)

    def _inverse(
        self, block: Block, estimate: Estimate, at: Information, diverging: Floats
    ) -> _Bread:
        """Invert a Hessian on the estimates that are free, orthogonally to the family's null space.

        The `diverging` directions have no curvature, so giving them some changes no other.
        """
        (A, intercept, _), V = (
            self.columns,
            np.zeros((len(diverging) + len(block.unknown), diverging.shape[1])),
        )
        s, size = len(A), len(diverging)
        V[:size] = diverging
        H = at.summed(block.weights[0], A) + block.totals[0] * V @ V.T
        H[~np.isfinite(H)] = 0
        np.einsum("ii->i", H)[:size] += self.ridge * np.tile(np.arange(s) >= intercept, block.m)
        ended = np.append(
            on_limits(estimate.coef, self.columns.limits) & block.entering(s),
            H.diagonal()[size:] <= _ENDED * estimate.edge[0],
        )
        shared = np.array([False] * size + [constant.shared for constant in block.unknown], bool)
        enters = np.append(block.entering(s), np.ones(len(block.unknown), bool))
        axes, flat = _axes(H, enters & ~shared & ~ended)
        axes, flat = np.hstack((axes, V)), np.append(flat, np.ones(V.shape[1], bool))
        largest = np.abs(axes[:, flat]).max(axis=0, initial=0)

        if len(block.null_space):
            coefficients = axes[:size].reshape(block.m, s, -1)
            along = np.tensordot(block.null_space, coefficients, 1) * block.sliding(s)[:, None]
            axes[:size] -= np.tensordot(block.null_space.T, along, 1).reshape(size, -1)
        held, identity = axes[:, ~flat] @ axes[:, ~flat].T, np.eye(len(H))
        lost = axes[:, flat] * (np.abs(axes[:, flat]) > NEGLIGIBLE * largest)
        response = (identity[:, shared] - held @ H[:, shared]) * ~ended[shared]
        lost = np.hstack((lost, identity[:, ended]))
        return _Bread(held, lost, response, response.T @ H @ response)

    def _dispersion(self, block: Block, at: Information) -> float:
        """Return Pearson's χ² per residual degree of freedom.

        It is taken against the mean information, unless each observation has a variance of its own.
        """
        weights, m, W = block.weights[0], block.m, at.curvature
        score = at.score[:m]
        if m == 1 and block.kernel.fisher:
            pearson = weights @ (score[0] ** 2 / at.in_eta(slice(None)).ravel().clip(min=1e-300))
        else:
            mean = np.diag(W[0] @ weights) + ((W[1::2] * weights) @ W[2::2].mT).sum(axis=0)
            inverse = np.linalg.pinv(np.nan_to_num(mean / weights.sum()), 1e-10)
            pearson = np.trace(inverse @ (score * weights) @ score.T)
        residual = (weights.sum() - len(self.columns.A)) * (m - len(block.null_space))
        return pearson / residual if residual > 0 else np.nan


def on_limits(coef: Floats, limits: Floats | None) -> Bools:
    """Return which standardised coefficients, (q, m, s), a bound holds."""
    if limits is None:
        return np.zeros(coef.shape, bool)
    return (coef <= limits[0]) | (coef >= limits[1])


def _axes(H: Floats, free: Bools) -> tuple[Floats, Bools]:
    """Return directions among the free estimates, (P, free), and which of them are flat.

    The others are conjugate, with a curvature of 1, so their outer products sum to H's inverse.
    """
    diagonal = H.diagonal()[free]
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    sizes, axes = np.linalg.eigh(H[free][:, free] * unit * unit[:, None])
    flat = sizes <= _SINGULAR * sizes.max(initial=1) * len(sizes) ** 0.5
    directions = np.zeros((len(H), len(sizes)))
    directions[free] = axes * unit[:, None] / np.sqrt(np.where(flat, 1, sizes))
    return directions, flat
