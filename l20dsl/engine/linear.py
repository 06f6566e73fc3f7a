"""Linear algebra on a few long rows, for use inside compiled loops.

BLAS is a poor fit here: the matrices are thin, the products are weighted, and its threads would
contend with ours and make sums depend on their number.
"""

import math

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.threads import pieces, share

COLLINEAR = 1e-11  # a column with less of its variance left is, to a Gram matrix, dependent
ROUNDING = 1e-27  # a column with less of its variance left is rounding error
_MAGNITUDE = 2**63 - 1
_CHUNK = 1024  # entries of each row that are kept in cache together
_PANEL = 96  # rows whose chunks fit in the second-level cache


@subroutine
def fill(x: Floats, value: float) -> None:
    """x ← value, for a vector."""
    for i in range(len(x)):
        x[i] = value


@subroutine
def copy(source: Floats, target: Floats) -> None:
    """target ← source, for vectors."""
    for i in range(len(source)):
        target[i] = source[i]


@subroutine
def axpy(a: float, x: Floats, y: Floats) -> None:
    """y ← y + a·x, for vectors."""
    for i in range(len(x)):
        y[i] += a * x[i]


@subroutine
def dot(x: Floats, y: Floats) -> float:
    """Σ x·y, for vectors."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@subroutine
def weighted_dot(x: Floats, weights: Floats, y: Floats) -> float:
    """Σ x·weights·y, for vectors."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * weights[i] * y[i]
    return total


@subroutine
def _ordered(x: float) -> int:
    """Return an integer in the order of the floats. LLVM vectorises the maximum of those."""
    bits = np.float64(x).view(np.int64)
    return bits ^ ((bits >> 63) & _MAGNITUDE)  # type: ignore[return-value]


@subroutine
def argmax(x: Floats) -> int:
    """Return the first place of a vector's largest entry."""
    most, place = _ordered(x[0]), len(x)
    for i in range(len(x)):
        most = max(most, _ordered(x[i]))
    for i in range(len(x)):
        place = min(place, i if _ordered(x[i]) == most else len(x))
    return place


@subroutine
def _deposit(row: Floats, s0: float, s1: float, s2: float, s3: float) -> None:
    row[0] += s0
    if len(row) > 1:
        row[1] += s1
    if len(row) > 2:
        row[2] += s2
    if len(row) > 3:
        row[3] += s3


@subroutine
def inner(A: Floats, weights: Floats, B: Floats, out: Floats, lower: bool) -> None:
    """out[:a, :b] ← A·diag(weights)·Bᵀ, for A (a, n) and B (b, n).

    With `lower`, entries above the diagonal may be skipped; if A is the shorter, that diagonal ends
    in the last corner. Tiles of 3 × 4 sums stay in registers.
    """
    b, n, chunks = len(B), len(weights), -(-len(weights) // _CHUNK)
    skip = max(b - len(A), 0) if lower else b
    for i in range(len(A)):
        fill(out[i, :b], 0.0)
    for part in range(chunks * -(-len(A) // _PANEL)):
        lo, top = part % chunks * _CHUNK, part // chunks * _PANEL
        hi, a = min(lo + _CHUNK, n), min(top + _PANEL, len(A))
        w = weights[lo:hi]
        for j in range(0, min(b, a + skip), 4):
            b0, b1 = B[j, lo:hi], B[min(j + 1, b - 1), lo:hi]
            b2, b3 = B[min(j + 2, b - 1), lo:hi], B[min(j + 3, b - 1), lo:hi]
            first = max(j - skip, top)
            for i in range(first, a - 2, 3):
                a0, a1, a2 = A[i, lo:hi], A[i + 1, lo:hi], A[i + 2, lo:hi]
                p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = 0.0
                for t in range(len(w)):
                    x, y, z = a0[t] * w[t], a1[t] * w[t], a2[t] * w[t]
                    c0, c1, c2, c3 = b0[t], b1[t], b2[t], b3[t]
                    p0, p1, p2, p3 = p0 + x * c0, p1 + x * c1, p2 + x * c2, p3 + x * c3
                    q0, q1, q2, q3 = q0 + y * c0, q1 + y * c1, q2 + y * c2, q3 + y * c3
                    r0, r1, r2, r3 = r0 + z * c0, r1 + z * c1, r2 + z * c2, r3 + z * c3
                _deposit(out[i, j:b], p0, p1, p2, p3)
                _deposit(out[i + 1, j:b], q0, q1, q2, q3)
                _deposit(out[i + 2, j:b], r0, r1, r2, r3)
            for i in range(a - (a - first) % 3, a):
                a0 = A[i, lo:hi]
                p0 = p1 = p2 = p3 = 0.0
                for t in range(len(w)):
                    x = a0[t] * w[t]
                    p0, p1, p2, p3 = p0 + x * b0[t], p1 + x * b1[t], p2 + x * b2[t], p3 + x * b3[t]
                _deposit(out[i, j:b], p0, p1, p2, p3)


@subroutine
def combine(C: Floats, A: Floats, out: Floats) -> None:
    """out ← out + C·A, for C (r, at least s), A (s, n) and out (r, n)."""
    s, n = A.shape
    chunks = -(-n // _CHUNK)
    for part in range(chunks * -(-s // _PANEL)):
        lo, top = part % chunks * _CHUNK, part // chunks * _PANEL
        hi, stop = min(lo + _CHUNK, n), min(top + _PANEL, s)
        for r in range(len(out)):
            row = out[r, lo:hi]
            for j in range(top, stop - 3, 4):
                a0, a1, a2, a3 = A[j, lo:hi], A[j + 1, lo:hi], A[j + 2, lo:hi], A[j + 3, lo:hi]
                c0, c1, c2, c3 = C[r, j], C[r, j + 1], C[r, j + 2], C[r, j + 3]
                for t in range(len(row)):
                    row[t] += c0 * a0[t] + c1 * a1[t] + c2 * a2[t] + c3 * a3[t]
            for j in range(stop - stop % 4, stop):
                axpy(C[r, j], A[j, lo:hi], row)


@subroutine
def cholesky(H: Floats, size: int, tolerance: float) -> int:
    """Overwrite the lower triangle of H[:size, :size] with L, where H = L·Lᵀ.

    A pivot below `tolerance` times its diagonal entry's size is dead: its column of L is zero, and
    the solves return 0 for it. Returns the number of dead pivots.
    """
    dead = 0
    for i in range(size):
        row = H[i]
        for j in range(i):
            row[j] = (row[j] - dot(row[:j], H[j])) / H[j, j] if H[j, j] > 0 else 0.0
        pivot = row[i] - dot(row[:i], row)
        if pivot > tolerance * abs(row[i]):
            row[i] = math.sqrt(pivot)
        else:
            row[i] = 0.0
            dead += 1
    return dead


@subroutine
def solve_lower(L: Floats, x: Floats) -> None:
    """x ← L⁻¹·x."""
    for i in range(len(x)):
        x[i] = (x[i] - dot(x[:i], L[i])) / L[i, i] if L[i, i] > 0 else 0.0


@subroutine
def solve_upper(L: Floats, x: Floats) -> None:
    """x ← L⁻ᵀ·x."""
    for i in range(len(x) - 1, -1, -1):
        x[i] = x[i] / L[i, i] if L[i, i] > 0 else 0.0
        axpy(-x[i], L[i, :i], x)


@subroutine
def whiten(L: Floats, V: Floats) -> None:
    """V ← L⁻¹·V, for V (m, n)."""
    for a in range(len(V)):
        row = V[a]
        for b in range(a):
            axpy(-L[a, b], V[b], row)
        factor = 1 / L[a, a] if L[a, a] > 0 else 0.0
        for i in range(len(row)):
            row[i] *= factor


@compiled
def _combine(C: Floats, A: Floats, out: Floats) -> None:
    combine(C, A, out)


def product(C: Floats, A: Floats) -> Floats:
    """Return C·A, for C (r, s) and A (s, n)."""
    C, out, work = np.ascontiguousarray(C), np.zeros((len(C), A.shape[1])), 3 * len(C) * A.size
    share(lambda at: _combine(C[at], A, out[at]), pieces(len(C), work), work)
    return out


@compiled
def _inner(A: Floats, weights: Floats, B: Floats, out: Floats) -> None:
    inner(A, weights, B, out, False)


def products(A: Floats, weights: Floats, B: Floats) -> Floats:
    """Return A·diag(weights)·Bᵀ, for A (a, n) and B (b, n)."""
    out = np.empty((len(A), len(B)))
    _inner(A, weights, B, out)
    return out


@compiled
def rebase(A: Floats, weights: Floats, free: Bools, change: Floats) -> None:
    """Replace A's rows by a well-conditioned basis, change·A, of the same linear predictors.

    A row is projected only off rows that are `free`, (m, s), wherever it is. Unlike a Cholesky
    factor, two rounds of Gram–Schmidt keep every direction that is above rounding error. A row
    with none left is no longer free.
    """
    total = 0.0
    for weight in weights:
        total += weight
    for j in range(len(A)):
        fill(change[j], 0.0)
        change[j, j] = 1.0
        for step in range(2 * j):
            i, covers = step % j, True
            for a in range(len(free)):
                covers &= free[a, i] or not free[a, j]
            if covers:
                slope = -weighted_dot(A[i], weights, A[j]) / total
                axpy(slope, A[i], A[j])
                axpy(slope, change[i], change[j])
        variance = weighted_dot(A[j], weights, A[j]) / total
        factor = 1 / math.sqrt(variance) if variance > ROUNDING else 0.0
        for t in range(len(weights)):
            A[j, t] *= factor
        for i in range(j + 1):
            change[j, i] *= factor
        for a in range(len(free)):
            free[a, j] &= factor > 0
