"""Gram matrices A·diag(weights)·Aᵀ of any size, and the bases that they give."""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.entries import Entries, cross_products, entries
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import COLLINEAR, cholesky, inner, product, solve_lower, solve_upper
from l20dsl.engine.threads import pieces, share


@subroutine
def _mirror(out: Floats, lo: int, hi: int) -> None:
    for i in range(lo, hi):
        for j in range(i):
            out[j, i] = out[i, j]


@compiled
def _band(A: Floats, weights: Floats, lo: int, hi: int, out: Floats) -> None:
    inner(A[lo:hi], weights, A[:hi], out[lo:hi], True)
    _mirror(out, lo, hi)


@compiled
def _from_entries(A: Entries, weights: Floats, scratch: Floats, out: Floats) -> None:
    cross_products(A, weights, scratch, out)
    _mirror(out, 0, len(out))


def gram(A: Floats, weights: Floats, out: Floats | None = None) -> Floats:
    """Return A·diag(weights)·Aᵀ, for A (s, n)."""
    s, work, sparse = len(A), A.size * len(A) / 2, entries(A)
    result = np.empty((s, s)) if out is None else out
    if len(sparse.level):
        _from_entries(sparse, weights, np.empty(s), result)
        return result
    # A band's work grows with the square of its end.
    bands = [(round((s * at.start) ** 0.5), round((s * at.stop) ** 0.5)) for at in pieces(s, work)]
    share(lambda band: _band(A, weights, band[0], band[1], result), bands, work)
    return result


@compiled
def _solve(H: Floats, tolerance: float, targets: Floats, lower: bool, upper: bool) -> None:
    cholesky(H, len(H), tolerance)
    for row in range(len(targets)):
        solve_lower(H, targets[row, : len(H) * lower])
        solve_upper(H, targets[row, : len(H) * upper])


def solved(H: Floats, targets: Floats) -> Floats:
    """Return targets·H⁻¹, with zeros for H's dependent columns. Both arguments are consumed."""
    _solve(H, COLLINEAR, targets, True, True)
    return targets


def orthonormal_sums(A: Floats, weights: Floats, count: int, tolerance: float) -> Floats:
    """Return `count` rows, of which the i-th sums every count-th of A's orthonormal rows from i.

    With count = len(A) they are that basis itself, in order, and a dependent row is zero.
    """
    sums = 1.0 * (np.arange(len(A)) % max(count, 1) == np.arange(count)[:, None])
    _solve(gram(A, weights), tolerance, sums, False, True)
    return product(sums, A)


def independent(A: Floats, weights: Floats, tolerance: float = COLLINEAR) -> Bools:
    """Return which of A's rows are not combinations of those before them."""
    factor = gram(A, weights)
    _solve(factor, tolerance, factor[:0], False, False)
    return factor.diagonal() > 0
