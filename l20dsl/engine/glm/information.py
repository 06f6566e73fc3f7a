"""Responses' scores and information, in their coefficients and their estimated constants."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm import constants
from l20dsl.engine.glm.pointwise import BlockArrays, Pointwise, evaluate, response
from l20dsl.engine.jit import compiled
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate
from l20dsl.engine.threads import cut

_WIDTH = 1e-5  # of a difference in η, in one observation's standard errors
_CELLS = 1 << 18  # of the products of some observations, so that they stay in the cache


class Information(NamedTuple):
    """Derivatives of −loglik at each observation, as if its weight were 1; 0 where it is missing.

    They are in η's m components and then in the u unknown constants, each on the scale of
    `constants.to_line`. For several responses, all arrays and results have a first axis for them.
    """

    score: Floats  # (m + u, n)
    curvature: Floats  # in η, as a kernel gives it: (1 + 2·rank, m, n)
    mixed: Floats  # (u, m, n)
    second: Floats  # (u, u, n)
    along: Callable[[Floats], Floats] | None = None  # for coupled rows: see `_along`

    def of(self, r: int) -> Information:
        """Return one of several responses."""
        along = self.along
        arrays = self.score[r], self.curvature[r], self.mixed[r], self.second[r]
        return Information(*arrays, along and (lambda A: along(A)[:, r]))

    def diagonal(self) -> Floats:
        """Return the diagonal of each observation's Hessian in η, (m, n)."""
        D, U, V = _factors(self.curvature)
        return D + np.einsum("...ran,...ran->...an", U, V)

    def times(self, change: Floats) -> Floats:
        """Return each observation's Hessian in η times a change in its η, (m, n)."""
        D, U, V = _factors(self.curvature)
        lengths = np.einsum("...ran,...an->...rn", V, change)
        return D * change + np.einsum("...ran,...rn->...an", U, lengths)

    def in_eta(self, rows: Ints) -> Floats:
        """Return one response's Hessian in η at these observations, (len(rows), m, m)."""
        D, U, V = _factors(self.curvature[:, :, rows])
        return U.T @ V.T.mT + D.T[:, None] * np.eye(len(D))

    def summed(self, weights: Floats, A: Floats) -> Floats:
        """Return the Hessian in the coefficients on A, by component, and then the constants."""
        if self.along:
            H = (self.along(A)[1] * weights[..., None, :]) @ A.T
            return (H + H.mT) / 2
        (*b, u, m, _), s, weights = self.mixed.shape, len(A), weights[..., None, None, :]
        size, H = m * s, np.zeros((*b, m * s + u, m * s + u))
        H[..., :size, :size] = _grams(self.curvature, weights, A).reshape(*b, size, size)
        H[..., size:, :size] = ((self.mixed * weights) @ A.T).reshape(*b, u, size)
        H[..., size:, size:] = (self.second * weights).sum(axis=-1)
        return np.tril(H) + np.tril(H, -1).mT


def _factors(curvature: Floats) -> tuple[Floats, Floats, Floats]:
    """Return D, (m, n), and U and V, (rank, m, n), of the curvature diag(D) + Σᵣ Uᵣ·Vᵣᵀ."""
    return curvature[..., 0, :, :], curvature[..., 1::2, :, :], curvature[..., 2::2, :, :]


def _grams(curvature: Floats, weights: Floats, A: Floats) -> Floats:
    """Return A·diag(weights·W[a, c])·Aᵀ for the components c ≤ a, as (m, s, m, s).

    Where those outnumber A's rows, the products of pairs of rows are formed once for them all.
    """
    (*b, _, m, n), s, count = curvature.shape, len(A), curvature[..., 0, :, 0].size
    paired, (i, j) = count * m > s, np.tri(s, dtype=bool).nonzero()
    grams = np.zeros((*b, m, m, len(i)))
    for rows in cut(n, 1 + n * (count + len(i) if paired else count * s) // _CELLS):
        (D, U, V), w, Z = _factors(curvature[..., rows]), weights[..., rows], A[:, rows]
        pairs, U = Z[i] * Z[j] if paired else Z, U * w
        for a in range(m):
            W = np.einsum("...rn,...rcn->...cn", U[..., a, :], V[..., : a + 1, :])
            W[..., a, :] += D[..., a, :] * w[..., 0, 0, :]
            found = W @ pairs.T if paired else ((W[..., None, :] * Z) @ Z.T)[..., i, j]
            grams[..., a, : a + 1, :] += found
    place = np.empty((s, s), np.int64)
    place[i, j] = place[j, i] = np.arange(len(i))
    return grams.take(place, axis=-1).swapaxes(-2, -3)


@compiled
def _differentiate(
    block: BlockArrays, r: int, A: Floats, coef: Floats, x: constants.Unknowns | None, at: Pointwise
) -> None:
    y = response(block, r)
    if x is not None:
        constants.move(x, r, y, 0.0)
    evaluate(y, A, coef, at)
    if x is not None:
        constants.differentiate(x, r, y, at)


def information(
    block: Block, estimate: Estimate, r: int, A: Floats, *, observed: bool, held: bool = False
) -> Information:
    """Return `block_information` of response r alone."""
    one, own = block.part(slice(r, r + 1)), estimate.part(slice(r, r + 1))
    return block_information(one, own, A, observed=observed, held=held).of(0)


def block_information(
    block: Block, estimate: Estimate, A: Floats, *, observed: bool, held: bool = False
) -> Information:
    """Return all the responses' derivatives at an estimate whose columns are A.

    Unless `observed`, the curvature in η is the kernel's own: the Fisher information, if it has
    that. With `held`, the constants count as known.
    """
    (q, m, s), n, u = estimate.coef.shape, A.shape[1], 0 if held else len(block.unknown)
    terms = np.empty_like(estimate.terms) if u else estimate.terms
    x = None
    if u:
        x = constants.unknowns(block, block.unknown, estimate.fitted_constants(block), terms, s)
    score, curvature = np.empty((q, m + u, n)), np.empty((q, 1 + 2 * block.kernel.rank, m, n))
    mixed, second = np.empty((q, u, m, n)), np.zeros((q, u, u, n))
    eta, loss, arrays = np.empty((q, m, n)), np.empty(n), BlockArrays.of(block, terms)
    for r in range(q):
        at = Pointwise(eta[r], loss, score[r, :m], curvature[r])
        x = x and x._replace(first=score[r, m:], mixed=mixed[r], second=second[r])
        _differentiate(arrays, r, A, estimate.coef[r], x, at)
    found = Information(score, curvature, mixed, second)
    if block.coupled:
        return found._replace(along=partial(_along, block, terms, eta))
    if observed and not block.kernel.observed:
        each = (_observed(block, r, terms[r], eta[r], found.of(r)) for r in range(q))
        curvature = np.array([*each])
    if not u:
        score *= estimate.scale[:, None, None]
        curvature *= estimate.scale[:, None, None, None]
    upper = np.tri(u, k=-1, dtype=bool).T
    second[:, upper] = second.swapaxes(1, 2)[:, upper]
    return found._replace(curvature=curvature)


def _along(block: Block, terms: Floats, eta: Floats, A: Floats) -> Floats:
    """Return the derivatives of the rows' losses and gradients along A's rows, (2, q, s, n)."""
    changes = np.zeros((2, block.q, *A.shape))
    for r, j in product(range(block.q), np.flatnonzero(np.ptp(A, axis=1))):
        up, down = (block.kernel.evaluate(eta[r] + h * A[j], terms[r]) for h in (_WIDTH, -_WIDTH))
        changes[:, r, j] = (up[0] - down[0]) * (block.weights_of(r) > 0), up[1][0] - down[1][0]
    return changes / (2 * _WIDTH)


def _observed(block: Block, r: int, terms: Floats, eta: Floats, at: Information) -> Floats:
    """Return response r's observed Hessian in η, by differences of the kernel's gradient."""
    (m, n), diagonal = eta.shape, np.abs(at.diagonal())
    typical = np.maximum(diagonal, diagonal.mean(axis=1, keepdims=True))
    widths, curvature = _WIDTH / np.sqrt(typical + 1e-4 * _WIDTH), np.zeros((1 + 2 * m, m, n))
    for a, axis in enumerate(np.eye(m)[:, :, None]):
        (up, ahead, _), (down, behind, _) = (
            block.kernel.evaluate(eta + sign * axis * widths, terms) for sign in (1, -1)
        )
        with np.errstate(invalid="ignore"):
            inside = np.isfinite(up + down) & (block.weights_of(r) > 0)
            row = np.where(inside, (ahead - behind) / (2 * widths[a]), at.times(axis))
        curvature[1 + 2 * a], curvature[2 + 2 * a] = axis, row
    return curvature if m > 1 else curvature[2:]
