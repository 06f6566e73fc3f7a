"""Gram matrices A·diag(weights)·Aᵀ of any size, and the bases that they give.

Standardised dummies and word counts are a constant plus a few other values. Many such rows are
multiplied in time proportional to the pairs of those values that meet in an observation.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import COLLINEAR, cholesky, fill, inner, product, solve_lower, solve_upper
from l20dsl.engine.threads import pieces, share
from l20dsl.pointers import allocate, release

_MANY = 64  # rows, below which a dense product costs little more than looking for sparsity
_BLOCK = 32  # observations that are sampled, or sorted into lists, together
_SCALAR = 40  # multiply-adds of a dense product in the time of one scattered update


@subroutine
def _level(x: Floats) -> float:
    """Return a value that most of x's entries have, if there is one, by a vote of three."""
    middle = x[len(x) // 2]
    return middle if middle == x[-1] else x[0]


@subroutine
def _is_sparse(A: Floats) -> bool:
    s, n = A.shape
    pairs = 0
    for sample in range(_BLOCK if s >= _MANY else 0):
        count = 0
        for j in range(s):
            count += A[j, sample * n // _BLOCK] != _level(A[j])
        pairs += count * count
    return s >= _MANY and _SCALAR * (pairs // _BLOCK + s) < s * s


@subroutine
def _sparse_products(A: Floats, weights: Floats, out: Floats) -> None:
    """With A = c + S, that is S·W·Sᵀ + c·mᵀ + m·cᵀ + c·cᵀ·Σw, where m = S·w."""
    s, n = A.shape
    c, m, counts = allocate(s), allocate(s), allocate(_BLOCK)
    rows, values = allocate(_BLOCK * s), allocate(_BLOCK * s)
    for j in range(s):
        c[j], m[j] = _level(A[j]), 0.0
        fill(out[j, : j + 1], 0.0)
    total = 0.0
    for lo in range(0, n, _BLOCK):
        for t in range(_BLOCK):
            counts[t] = 0.0
        for j in range(s):
            x, level = A[j, lo : lo + _BLOCK], c[j]
            for t in range(len(x)):
                if x[t] != level:
                    place = t * s + int(counts[t])
                    rows[place], values[place], counts[t] = j, x[t] - level, counts[t] + 1
        for t in range(min(_BLOCK, n - lo)):
            total += weights[lo + t]
            for a in range(t * s, t * s + int(counts[t])):
                row, u = out[int(rows[a])], weights[lo + t] * values[a]
                m[int(rows[a])] += u
                for b in range(t * s, a + 1):
                    row[int(rows[b])] += u * values[b]
    for i in range(s):
        for j in range(i + 1):
            out[i, j] += c[i] * (m[j] + c[j] * total) + m[i] * c[j]
    for memory in (c, m, counts, rows, values):
        release(memory)


@subroutine
def cross_products(A: Floats, weights: Floats, B: Floats, out: Floats) -> None:
    """out ← A·diag(weights)·Bᵀ on and below the diagonal, where B is A or its first rows."""
    if len(A) == len(B) and _is_sparse(A):
        _sparse_products(A, weights, out)
    else:
        inner(A, weights, B, out, True)


@compiled
def _band(A: Floats, weights: Floats, lo: int, hi: int, out: Floats) -> None:
    """Fill rows lo to hi of the Gram matrix and their mirror image; for a sparse A, all rows."""
    if not _is_sparse(A):
        inner(A[lo:hi], weights, A[:hi], out[lo:hi], True)
    elif lo:
        return
    else:
        hi = len(A)
        _sparse_products(A, weights, out)
    for i in range(lo, hi):
        for j in range(i):
            out[j, i] = out[i, j]


def gram(A: Floats, weights: Floats, out: Floats | None = None) -> Floats:
    """Return A·diag(weights)·Aᵀ, for A (s, n)."""
    s, work = len(A), A.size * len(A) / 2
    result = np.empty((s, s)) if out is None else out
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
