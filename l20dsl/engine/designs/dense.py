"""A numpy array or memmap of any order and numeric type, read at memory speed."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import inner, weighted_dot
from l20dsl.engine.threads import WORTH_A_THREAD, cut, pieces, share, spread

_PANEL = 2560  # columns of which eight rows, and their sums, stay in the second-level cache
_TILE = 1 << 19  # cells converted at a time, where X cannot be read in place
_MEMORY_COST = 6  # multiply-adds that fit in the time to fetch one cell
_NO_WEIGHTS = np.empty(0)


@subroutine
def _scan_eight(X: Floats, i: int, lo: int, R: Floats, shift: Floats, out: Floats) -> None:
    """Add R[:, :8]·(X[i : i + 8, lo:] − shift) to `out`, two rows of R at a time."""
    last, hi = len(X) - 1, lo + len(shift)
    x0, x1, x2 = X[i, lo:hi], X[min(i + 1, last), lo:hi], X[min(i + 2, last), lo:hi]
    x3, x4 = X[min(i + 3, last), lo:hi], X[min(i + 4, last), lo:hi]
    x5, x6 = X[min(i + 5, last), lo:hi], X[min(i + 6, last), lo:hi]
    x7 = X[min(i + 7, last), lo:hi]
    for a in range(0, len(R), 2):
        r, s, first, second = R[a], R[a + 1], out[a], out[a + 1]
        r0, r1, r2, r3, r4, r5, r6, r7 = r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]
        s0, s1, s2, s3, s4, s5, s6, s7 = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
        for j in range(len(shift)):
            c = shift[j]
            u0, u1, u2, u3 = x0[j] - c, x1[j] - c, x2[j] - c, x3[j] - c
            u4, u5, u6, u7 = x4[j] - c, x5[j] - c, x6[j] - c, x7[j] - c
            first[j] += r0*u0 + r1*u1 + r2*u2 + r3*u3 + r4*u4 + r5*u5 + r6*u6 + r7*u7  # fmt: skip
            second[j] += s0*u0 + s1*u1 + s2*u2 + s3*u3 + s4*u4 + s5*u5 + s6*u6 + s7*u7  # fmt: skip


@compiled
def _scan_by_rows(
    X: Floats, lo: int, R: Floats, shift: Floats, weights: Floats, eight: Floats, out: Floats
) -> None:
    """Scan the columns of a C-ordered X from `lo` on. Squares go to the last row of `out`."""
    n, squares = len(X), out[-1]
    for i in range(0, n, 8):
        for a in range(len(R)):
            for t in range(8):
                eight[a, t] = R[a, i + t] if i + t < n else 0.0
        _scan_eight(X, i, lo, eight, shift, out)
        for t in range(i, min(i + 8, len(weights)), 2):
            u = min(t + 1, n - 1)
            x, y, v, w = X[t, lo:], X[u, lo:], weights[t], weights[u] * (u > t)
            for j in range(len(shift)):
                squares[j] += v * (x[j] - shift[j]) ** 2 + w * (y[j] - shift[j]) ** 2


@compiled
def _scan_by_columns(
    columns: Floats,
    R: Floats,
    shift: Floats,
    weights: Floats,
    ones: Floats,
    four: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """Scan a Fortran-ordered X, given as its transpose. Squares go to the last row of `out`."""
    for lo in range(0, len(columns), 4):
        count = min(4, len(columns) - lo)
        for j in range(count):
            x, u, c = columns[lo + j], four[j], shift[lo + j]
            for i in range(len(x)):
                u[i] = x[i] - c
            out[-1, lo + j] = weighted_dot(u[: len(weights)], weights, u)
        inner(R, ones, four[:count], sums, False)
        for a in range(len(R)):
            for j in range(count):
                out[a, lo + j] = sums[a, j]


@compiled
def _gather(X: Floats, columns: Ints, rows: Ints, out: Floats, first: int, stop: int) -> None:
    for lo in range(first, stop, 4):
        i0, i1, i2, i3 = lo, min(lo + 1, stop - 1), min(lo + 2, stop - 1), min(lo + 3, stop - 1)
        x0, x1, x2, x3 = X[i0], X[i1], X[i2], X[i3]
        if len(rows):
            x0, x1, x2, x3 = X[rows[i0]], X[rows[i1]], X[rows[i2]], X[rows[i3]]
        for j in range(len(columns)):
            c, row = columns[j], out[j]
            row[i0], row[i1], row[i2], row[i3] = x0[c], x1[c], x2[c], x3[c]


def _read_only(X: NDArray) -> NDArray:
    """One compiled version then serves writable and read-only arrays."""
    view = X.view(np.ndarray)
    view.setflags(write=False)
    return view


def _is_plain(X: NDArray) -> bool:
    return X.dtype in (np.float64, np.float32) and X.flags.forc and X.flags.aligned


def scan_tile(
    X: NDArray, rows: slice, columns: slice, R: Floats, shift: Floats, weights: Floats | None
) -> Floats:
    """`Design.scan` on X[rows, columns], with the other arguments given for all of X."""
    R, shift, d = np.ascontiguousarray(R[:, rows]), shift[columns], len(R)
    w = _NO_WEIGHTS if weights is None else weights[rows]
    even = d + d % 2
    out = np.zeros((even + 1, len(shift)))
    if _is_plain(X) and not X.flags.c_contiguous:
        n, part = len(X), _read_only(X.T[columns])
        _scan_by_columns(part, R, shift, w, np.ones(n), np.empty((4, n)), np.empty((d, 4)), out)
    else:
        lo = columns.start if _is_plain(X) else 0
        part = X[rows] if _is_plain(X) else np.ascontiguousarray(X[rows, columns], np.float64)
        _scan_by_rows(_read_only(part), lo, R, shift, w, np.zeros((even, 8)), out)
    out[d] = out[-1]
    return out[: d + (weights is not None)]


class Dense:
    """The `Design` of a two-dimensional numpy array."""

    def __init__(self, X: NDArray) -> None:
        self._X = _read_only(X)
        self.shape = (X.shape[0], X.shape[1])

    def row(self, i: int) -> Floats:
        return self._X[i].astype(np.float64)

    def gather(self, columns: Ints, rows: Ints | None, out: Floats) -> None:
        X, n = self._X, out.shape[1]
        if not (_is_plain(X) and X.flags.c_contiguous):
            for j, target in zip(columns, out, strict=True):
                target[:] = X[:, j] if rows is None else X[rows, j]
            return
        index = columns[:0] if rows is None else rows
        work = 8 * _MEMORY_COST * out.size  # each cell costs a cache line
        share(lambda at: _gather(X, columns, index, out, at.start, at.stop), pieces(n, work), work)

    def scan(self, R: Floats, shift: Floats, weights: Floats | None) -> Floats:
        work = self._X.size * (len(R) + _MEMORY_COST)
        tiles = self._tiles(work)
        out = np.zeros((len(R) + (weights is not None), self.shape[1]))
        parts = (share if len(tiles) <= 8 else spread)(
            lambda tile: scan_tile(self._X, *tile, R, shift, weights), tiles, work
        )
        for (_, columns), part in zip(tiles, parts, strict=True):
            out[:, columns] += part
        return out

    def _tiles(self, work: float) -> list[tuple[slice, slice]]:
        X, (n, p) = self._X, self.shape
        count = 1 if work < 2 * WORTH_A_THREAD else 2 * (1 + int(work / 4e8))
        if _is_plain(X) and not X.flags.c_contiguous:
            return [(slice(0, n), columns) for columns in cut(p, count)]
        panels = cut(p, 2 * -(-p // (2 * _PANEL)) if p > _PANEL else 1)
        bands = -(-count // len(panels)) if _is_plain(X) else -(-X.size // (len(panels) * _TILE))
        return [(rows, columns) for rows in cut(n, bands) for columns in panels]
