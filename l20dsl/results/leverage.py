"""Scores corrected for leverage: HC3 for independent observations, and CR3 for clusters.

A unit is an observation or a cluster, with score u and information Hᵤ out of the whole H. Leaving
it out moves the coefficients by about (H − Hᵤ)⁻¹·u = H⁻¹·ũ, and ũ is its corrected score. With
u = Z·g and Hᵤ = Z·W·Zᵀ, that is ũ = Z·(I − W·ZᵀH⁻¹Z)⁻¹·g, which needs no more than the smaller of
the unit's size and the number of coefficients.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.information import Information
from l20dsl.engine.threads import cut

_FULL = 1e-7  # a leverage this near to 1 is 1
_NEAR = 0.99  # a unit whose leverages sum to less has none of 1
_MANY = 20  # components of η, each of which then has little effect on another's error
_AFFORDABLE = 5e8  # multiply-adds of solving for every observation
_SLIGHT = 0.05  # a component's leverage, up to which that effect is neglected
_CELLS = 1 << 20  # of the largest array that a batch of units needs


def corrected_scores(
    A: Floats, inverse: Floats, at: Information, sampling: Sampling, distinct: int
) -> tuple[Floats, Floats]:
    """Return each unit's ũ for b responses, (b, P, units), and the variance they miss, (b, P, P).

    `inverse` is H⁻¹ over the coefficients on A, (s, n), and the constants. The constants are held
    while a unit is left out, and their scores too are taken where the coefficients then lie.
    `distinct` is 1 if all the responses have the first one's leverages, and otherwise b.

    Where a unit has leverage 1, as a level seen once has, its score is 0 whatever its y. The second
    result is the variance that the model gives the scores in those directions.
    """
    (b, u, m, n), s = at.mixed.shape, len(A)
    size, (units, _) = m * s, _units(sampling)
    scores, missed = np.empty((b, size + u, units.max() + 1)), np.zeros_like(inverse)
    held, cross = inverse[:, :size, :size], inverse[:, :size, size:]
    if u:
        held = held - cross @ np.linalg.pinv(inverse[:, size:, size:]) @ cross.mT
    unsolved = np.full((b, n), size > 0)
    if sampling.clusters is None and (m == 1 or (m >= _MANY and n * m**3 > _AFFORDABLE)):
        g, leverage = _by_component(A, held[:distinct], at, sampling)
        for a in range(m):
            np.multiply(g[:, a, None], A, out=scores[:, a * s : (a + 1) * s])
        unsolved &= leverage.max(axis=1) > (_NEAR if m == 1 else _SLIGHT)
    for r in np.flatnonzero(unsolved.any(axis=1)).tolist():
        own = scores[r, :size].T, missed[r, :size, :size]
        _solve(A, held[r], at.of(r), sampling, np.flatnonzero(unsolved[r]), *own)
    if u:
        moves = held @ scores[:, :size]
        moves = moves if sampling.clusters is None else moves[..., units]
        in_eta = np.einsum("basn,sn->ban", moves.reshape(b, m, s, n), A)
        moved = at.score[:, m:] + np.einsum("buan,ban->bun", at.mixed, in_eta)
        scores[:, size:] = _by_unit(moved, sampling)
    return scores, missed


def coupled_scores(A: Floats, at: Information, sampling: Sampling) -> tuple[Floats, Floats]:
    """`corrected_scores` for a partial likelihood, whose Hessian is no sum over observations.

    The correction is that of the Poisson regression on each observation's cumulative hazard.
    """
    assert at.along
    H = at._replace(along=None).summed(sampling.mass, A)
    inverse: Any = np.linalg.pinv(H, 1e-12, hermitian=True)
    scores, missed = corrected_scores(A, inverse, at, sampling, len(H))
    return scores + _by_unit(at.along(A)[0] - at.score * A, sampling), missed


def diagonal_blocks(inverse: Floats, m: int, s: int) -> Floats:
    """Return the block of each component of η, (b, m, s, s), from b matrices over the estimates."""
    return np.einsum("baiaj->baij", inverse[:, : m * s, : m * s].reshape(len(inverse), m, s, m, s))


def _by_component(
    A: Floats, inverse: Floats, at: Information, sampling: Sampling
) -> tuple[Floats, Floats]:
    """Return each observation's corrected score in η, (b, m, n), and each component's leverage h.

    With K the diagonal of ZᵀH⁻¹Z, the score is g + W·K·g/(1 − h). That is exact if m = 1, and
    otherwise neglects how one component's error moves another, which matters only where h is large.
    """
    m, removed = at.mixed.shape[2], np.minimum(sampling.weights, sampling.mass)
    blocks = diagonal_blocks(inverse, m, len(A)).swapaxes(0, 1)
    K = np.stack([np.einsum("bsn,sn->bn", block @ A, A) for block in blocks], axis=1) * removed
    own = at._replace(curvature=at.curvature[: len(K)])
    leverage, g = own.diagonal() * K, at.score[:, :m] * sampling.weights
    return g + own.times(K / (1 - leverage.clip(max=_NEAR)) * g), leverage


def _by_unit(values: Floats, sampling: Sampling) -> Floats:
    """Return the weighted sums of (b, any, n) values over each unit."""
    units, weights = _units(sampling)
    if sampling.clusters is None:
        return values * weights
    return np.apply_along_axis(partial(np.bincount, units), 2, values * weights)


def _units(sampling: Sampling) -> tuple[Ints, Floats]:
    """Return each row's unit, and its weight in that unit's score."""
    if sampling.clusters is None:
        return np.arange(len(sampling.weights)), sampling.weights
    return sampling.clusters, sampling.mass


def _solve(
    A: Floats,
    inverse: Floats,
    at: Information,
    sampling: Sampling,
    wanted: Ints,
    scores: Floats,
    missed: Floats,
) -> None:
    """Fill in one response's ũ, (units, m·s), at the `wanted` rows, and add to `missed`."""
    units, weights = _units(sampling)
    m, s, removed = at.mixed.shape[1], len(A), np.minimum(weights, sampling.mass)
    by_columns = inverse.reshape(m, s, m, s).transpose(1, 3, 0, 2).reshape(s * s, m * m)
    for rows in _batches(wanted, units[wanted], m, s):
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
            summed = np.einsum("gti,gtaub,guj->aibj", Z[near], variance, Z[near], optimize=True)
            missed += summed.reshape(missed.shape)
        rest = np.subtract(identity, leverage, out=leverage)
        corrected = np.linalg.solve(rest, g)
        scores[units[rows[:, 0]]] = (corrected.reshape(count, size, m).mT @ Z).reshape(count, -1)


def _between(Z: Floats, inverse: Floats) -> Floats:
    """Return ZᵀH⁻¹Z by pairs of a unit's rows, from Z, (count, size, s), and H⁻¹, (s², m²).

    Of the two orders of multiplying, this takes the one with the smaller intermediate.
    """
    count, size, s = Z.shape
    if size * s < inverse.shape[1]:
        return np.einsum("gti,guj->gtuij", Z, Z).reshape(-1, s * s) @ inverse
    return Z[:, None] @ (Z.reshape(-1, s) @ inverse.reshape(s, -1)).reshape(count, size, s, -1)


def _batches(rows: Ints, units: Ints, m: int, s: int) -> Iterator[Ints]:
    """Yield these rows as (count, size): some units of one size, few enough to solve at once."""
    sizes = np.bincount(units)[units]
    order = np.lexsort((units, sizes))
    for size in np.unique(sizes).tolist():
        alike = rows[order[sizes[order] == size]].reshape(-1, size)
        cells = size * (m * m * min(size, s) + s * min(size * s, m * m))
        yield from (alike[some] for some in cut(len(alike), 1 + len(alike) * cells // _CELLS))
