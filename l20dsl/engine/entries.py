"""Rows that are a constant plus a few other entries, as standardised dummies and word counts are.

With A = c + S, every product that Newton's method needs costs time in proportion to S's entries.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import dot, fill

_MANY = 64  # rows, below which dense products cost little more than looking for the entries
_SAMPLE = 32  # observations that show how sparse the rows are
_SCATTERED = 40  # multiply-adds of a dense product in the time of one scattered update


class Entries(NamedTuple):
    """The constants c, (s,), and S by observation. All are empty if the rows are dense."""

    level: Floats
    starts: Ints
    rows: Ints
    values: Floats


_DENSE = Entries(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


def entries(A: Floats) -> Entries:
    """Return the entries of A, (s, n), if it has many rows and few of them."""
    s, n = A.shape
    if s < _MANY:
        return _DENSE
    sample = np.sort(A[:, :: -(-n // _SAMPLE)], axis=1)
    level = sample[:, sample.shape[1] // 2].copy()
    if _SCATTERED * np.square((sample != level[:, None]).sum(axis=0)).mean() > s * s:
        return _DENSE
    from scipy.sparse import csr_array

    rows, observations = np.divmod(np.flatnonzero(level[:, None] != A), n)
    S = csr_array((A[rows, observations] - level[rows], (observations, rows)), (n, s))
    return Entries(level, S.indptr.astype(np.int64), S.indices.astype(np.int64), S.data)


@subroutine
def add_combination(A: Entries, coef: Floats, out: Floats) -> None:
    """out ← out + coef·A, for vectors."""
    constant = dot(A.level, coef)
    for i in range(len(out)):
        total = constant
        for e in range(A.starts[i], A.starts[i + 1]):
            total += coef[A.rows[e]] * A.values[e]
        out[i] += total


@subroutine
def correlate(A: Entries, x: Floats, weights: Floats, out: Floats) -> None:
    """out ← A·diag(weights)·x, for vectors."""
    total = dot(x, weights)
    for j in range(len(out)):
        out[j] = total * A.level[j]
    for i in range(len(x)):
        for e in range(A.starts[i], A.starts[i + 1]):
            out[A.rows[e]] += A.values[e] * x[i] * weights[i]


@subroutine
def cross_products(A: Entries, weights: Floats, m: Floats, out: Floats) -> None:
    """out ← S·W·Sᵀ + c·mᵀ + m·cᵀ + c·cᵀ·Σw on and below the diagonal, with m ← S·w."""
    c, total = A.level, 0.0
    for j in range(len(c)):
        m[j] = 0.0
        fill(out[j, : j + 1], 0.0)
    for i in range(len(weights)):
        total += weights[i]
        for a in range(A.starts[i], A.starts[i + 1]):
            row, u = out[A.rows[a]], weights[i] * A.values[a]
            m[A.rows[a]] += u
            for b in range(A.starts[i], a + 1):
                row[A.rows[b]] += u * A.values[b]
    for i in range(len(c)):
        for j in range(i + 1):
            out[i, j] += c[i] * (m[j] + c[j] * total) + m[i] * c[j]
