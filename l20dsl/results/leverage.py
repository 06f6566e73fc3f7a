"""Scores corrected for leverage: HC3 for independent observations, and CR3 for clusters.

A unit is an observation or a cluster, with score u and information Hᵤ out of the whole H. Leaving
it out moves the coefficients by about (H − Hᵤ)⁻¹·u = H⁻¹·ũ, and ũ is its corrected score. With
u = Z·g and Hᵤ = Z·W·Zᵀ, that is ũ = Z·(I − W·ZᵀH⁻¹Z)⁻¹·g, which needs no more than the smaller of
the unit's size and the number of coefficients.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.information import Information

_FULL = 1e-7  # a leverage this near to 1 is 1
_NEAR = 0.99  # a unit whose leverages sum to less has none of 1
_CELLS = 1 << 20  # of the largest array that a batch of units needs


def corrected_scores(
    A: Floats, inverse: Floats, each: list[Information], sampling: Sampling, distinct: int
) -> tuple[Floats, Floats]:
    """Return each unit's ũ for b responses, (b, P, units), and the variance they miss, (b, P, P).

    `inverse` is H⁻¹ over the coefficients on A, (s, n), and the constants. The constants are held
    while a unit is left out, and their scores too are taken where the coefficients then lie.
    `distinct` is 1 if all the responses have the first one's leverages, and otherwise b.

    Where a unit has leverage 1, as a level seen once has, its score is 0 whatever its y. The second
    result is the variance that the model gives the scores in those directions.
    """
    mixed, score = np.array([at.mixed for at in each]), np.array([at.score for at in each])
    (b, u, m, n), s = mixed.shape, len(A)
    size, (units, weights) = m * s, _units(sampling)
    scores, missed = np.zeros((b, size + u, units.max() + 1)), np.zeros_like(inverse)
    held, cross = inverse[:, :size, :size], inverse[:, :size, size:]
    if u:
        held = held - cross @ np.linalg.pinv(inverse[:, size:, size:]) @ cross.mT
    unsolved = np.full(b, size > 0)
    if m == 1 and sampling.clusters is None:  # the formula's matrices are then numbers
        W = np.vstack([diagonal(at) for at in each[:distinct]]) * np.minimum(weights, sampling.mass)
        leverage = W * np.einsum("bsn,sn->bn", held[:distinct] @ A, A)
        np.multiply(
            score[:, :1] * (weights / (1 - leverage.clip(max=_NEAR)))[:, None],
            A,
            out=scores[:, :size],
        )
        unsolved &= leverage.max(axis=1) > _NEAR
    for r in np.flatnonzero(unsolved):
        scores[r, :size], missed[r, :size, :size] = _of_coefficients(A, held[r], each[r], sampling)
    if u:
        moves = held @ scores[:, :size]
        moves = moves if sampling.clusters is None else moves[..., units]
        in_eta = np.einsum("basn,sn->ban", moves.reshape(b, m, s, n), A)
        moved = (score[:, m:] + np.einsum("buan,ban->bun", mixed, in_eta)) * weights
        scores[:, size:] = [[np.bincount(units, row) for row in own] for own in moved]
    return scores, missed


def coupled_scores(A: Floats, each: list[Information], sampling: Sampling) -> tuple[Floats, Floats]:
    """`corrected_scores` for a partial likelihood, whose Hessian is no sum over observations.

    The correction is that of the Poisson regression on each observation's cumulative hazard.
    """
    units, weights = _units(sampling)
    apart = [at._replace(along=None) for at in each]
    H: Floats = np.array([at.summed(sampling.mass, A) for at in apart])
    inverse: Any = np.linalg.pinv(H, 1e-12, hermitian=True)
    scores, missed = corrected_scores(A, inverse, apart, sampling, len(each))
    for own, at, alone in zip(scores, each, apart, strict=True):
        np.add.at(own.T, units, ((at.scores(A) - alone.scores(A)) * weights).T)
    return scores, missed


def diagonal(at: Information) -> Floats:
    """Return the diagonal of each observation's Hessian in η, (m, n)."""
    W = at.curvature
    return W[0] + np.einsum("ran,ran->an", W[1::2], W[2::2])


def _units(sampling: Sampling) -> tuple[Ints, Floats]:
    """Return each row's unit, and its weight in that unit's score."""
    if sampling.clusters is None:
        return np.arange(len(sampling.weights)), sampling.weights
    return sampling.clusters, sampling.mass


def _of_coefficients(
    A: Floats, inverse: Floats, at: Information, sampling: Sampling
) -> tuple[Floats, Floats]:
    """`corrected_scores` of one response's coefficients alone."""
    units, weights = _units(sampling)
    m, s, removed = at.mixed.shape[1], len(A), np.minimum(weights, sampling.mass)
    scores, missed = np.zeros((units.max() + 1, m, s)), np.zeros((m, s, m, s))
    by_columns = inverse.reshape(m, s, m, s).transpose(1, 3, 0, 2).reshape(s * s, m * m)
    for rows in _batches(units, m * m * s):
        (count, size), Z = rows.shape, A.T[rows]
        W = at.in_eta(rows.ravel()).reshape(count, size, m, m) * removed[rows, None, None]
        g = at.score[:m].T[rows] * weights[rows, None]
        if size > s:
            W = np.einsum("gti,gtab,gtj->giajb", Z, W, Z, optimize=True)
            g, Z, size = Z.mT @ g, np.broadcast_to(np.eye(s), (count, s, s)), s
        elif size > 1:
            W = W[:, :, :, None] * np.eye(size)[:, None, :, None]
        W, g = W.reshape(count, size * m, -1), g.reshape(count, -1, 1)
        K = _between(Z, by_columns).reshape(count, size, size, m, m).swapaxes(2, 3).reshape(W.shape)
        leverage, identity = W @ K, (1 + _FULL) * np.eye(size * m)
        if (near := np.einsum("gii->g", leverage) > _NEAR).any():
            # This projects onto the directions of leverage 1, whose score is only rounding.
            full = _FULL * np.linalg.inv(identity - leverage[near])
            g[near] -= full @ g[near]
            weight = sampling.weights[rows[near]].mean(axis=1)[:, None, None]
            variance = (weight * full @ W[near] @ full.mT).reshape(-1, size, m, size, m)
            missed += np.einsum("gti,gtaub,guj->aibj", Z[near], variance, Z[near], optimize=True)
        rest = np.subtract(identity, leverage, out=leverage)
        corrected = np.linalg.solve(rest, g)
        scores[units[rows[:, 0]]] = corrected.reshape(count, size, m).mT @ Z
    return scores.reshape(-1, m * s).T, missed.reshape(m * s, m * s)


def _between(Z: Floats, inverse: Floats) -> Floats:
    """Return ZᵀH⁻¹Z by pairs of a unit's rows, from Z, (count, size, s), and H⁻¹, (s², m²).

    Of the two orders of multiplying, this takes the one with the smaller intermediate.
    """
    count, size, s = Z.shape
    if size * s < inverse.shape[1]:
        return np.einsum("gti,guj->gtuij", Z, Z).reshape(-1, s * s) @ inverse
    return Z[:, None] @ (Z.reshape(-1, s) @ inverse.reshape(s, -1)).reshape(count, size, s, -1)


def _batches(units: Ints, cells: int) -> Iterator[Ints]:
    """Yield the rows of units of one size, (count, size), with `cells` allowed for each row."""
    sizes = np.bincount(units)[units]
    order = np.lexsort((units, sizes))
    for size in np.unique(sizes).tolist():
        rows = order[sizes[order] == size].reshape(-1, size)
        step = max(_CELLS // (cells * size), 1)
        yield from (rows[first : first + step] for first in range(0, len(rows), step))
