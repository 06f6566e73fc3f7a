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
_CELLS = 1 << 20  # of the largest array that a batch of units needs


def corrected_scores(
    A: Floats, inverse: Floats, at: Information, sampling: Sampling
) -> tuple[Floats, Floats]:
    """Return each unit's ũ, (units, P), and the variance that they miss, (P, P).

    `inverse` is H⁻¹ over the coefficients on A, (s, n), and the constants. The constants are held
    while a unit is left out, and their scores too are taken where the coefficients then lie.

    Where a unit has leverage 1, as a level seen once has, its score is 0 whatever its y. The second
    result is the variance that the model gives the scores in those directions.
    """
    (u, m, n), s = at.mixed.shape, len(A)
    size, (units, weights) = m * s, _units(sampling)
    scores, missed = np.zeros((units.max() + 1, size + u)), np.zeros_like(inverse)
    cross, of_constants = inverse[:size, size:], at.score[m:]
    if size:
        held = inverse[:size, :size]
        held = held - cross @ np.linalg.pinv(inverse[size:, size:]) @ cross.T if u else held
        corrected = _of_coefficients(A, held, at, sampling)
        scores[:, :size], missed[:size, :size] = corrected
        if u:
            moves = (scores[:, :size] @ held)[units].reshape(n, m, s)
            of_constants = of_constants + (at.mixed * np.einsum("nas,sn->an", moves, A)).sum(axis=1)
    for place, score in enumerate(of_constants, size):
        scores[:, place] = np.bincount(units, weights * score)
    return scores, missed


def coupled_scores(A: Floats, at: Information, sampling: Sampling) -> tuple[Floats, Floats]:
    """`corrected_scores` for a partial likelihood, whose Hessian is no sum over observations.

    The correction is that of the Poisson regression on each observation's cumulative hazard.
    """
    units, weights = _units(sampling)
    apart = at._replace(along=None)
    inverse: Any = np.linalg.pinv(apart.summed(sampling.mass, A), 1e-12, hermitian=True)
    scores, missed = corrected_scores(A, inverse, apart, sampling)
    np.add.at(scores, units, ((at.scores(A) - apart.scores(A)) * weights).T)
    return scores, missed


def _units(sampling: Sampling) -> tuple[Ints, Floats]:
    """Return each row's unit, and its weight in that unit's score."""
    if sampling.clusters is None:
        return np.arange(len(sampling.weights)), sampling.weights
    return sampling.clusters, sampling.mass


def _of_coefficients(
    A: Floats, inverse: Floats, at: Information, sampling: Sampling
) -> tuple[Floats, Floats]:
    """`corrected_scores` of the coefficients alone."""
    units, weights = _units(sampling)
    m, s, removed = at.mixed.shape[1], len(A), np.minimum(weights, sampling.mass)
    scores, missed = np.zeros((units.max() + 1, m, s)), np.zeros((m, s, m, s))
    by_column = inverse.reshape(m, s, m, s).transpose(1, 0, 2, 3).reshape(s, -1)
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
        K = (Z.reshape(-1, s) @ by_column).reshape(count, -1, s) @ Z.mT
        K = K.reshape(count, size * m, m, size).mT.reshape(W.shape)
        leverage, identity = W @ K, (1 + _FULL) * np.eye(size * m)
        if (near := np.einsum("gii->g", leverage) > 0.99).any():
            # This projects onto the directions of leverage 1, whose score is only rounding.
            full = _FULL * np.linalg.inv(identity - leverage[near])
            g[near] -= full @ g[near]
            weight = sampling.weights[rows[near]].mean(axis=1)[:, None, None]
            variance = (weight * full @ W[near] @ full.mT).reshape(-1, size, m, size, m)
            missed += np.einsum("gti,gtaub,guj->aibj", Z[near], variance, Z[near], optimize=True)
        rest = np.subtract(identity, leverage, out=leverage)
        corrected = np.linalg.solve(rest, g) if size * m > 1 else g / rest
        scores[units[rows[:, 0]]] = corrected.reshape(count, size, m).mT @ Z
    return scores.reshape(-1, m * s), missed.reshape(m * s, m * s)


def _batches(units: Ints, cells: int) -> Iterator[Ints]:
    """Yield the rows of units of one size, (count, size), with `cells` allowed for each row."""
    sizes = np.bincount(units)[units]
    order = np.lexsort((units, sizes))
    for size in np.unique(sizes).tolist():
        rows = order[sizes[order] == size].reshape(-1, size)
        step = max(_CELLS // (cells * size), 1)
        yield from (rows[first : first + step] for first in range(0, len(rows), step))
