"""A numpy array or memmap of any order and numeric type, read at memory speed."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine import lanes
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.lanes import WIDTH, load, prefetch, store
from l20dsl.engine.linear import inner, weighted_dot
from l20dsl.engine.threads import WORTH_A_THREAD, cut, pieces, share, spread

Four = tuple[Any, Any, Any, Any]  # lanes

_PANEL = 2560  # columns of which eight rows, and their sums, stay in the second-level cache
_AHEAD = 96  # cells of a row that are on their way from memory
_TILE = 1 << 19  # cells converted at a time, where X cannot be read in place
_MEMORY_COST = 6  # multiply-adds that fit in the time to fetch one cell


@subroutine
def _read(X: Floats, i: int, j: int, count: int) -> Any:
    row = X[min(i, len(X) - 1)]
    prefetch(row.ctypes, j + _AHEAD)
    prefetch(row.ctypes, j + _AHEAD + WIDTH // 2)
    return load(row.ctypes, j, count)


@subroutine
def _four_rows(X: Floats, i: int, h: int, j: int, count: int, c: Any) -> Four:
    """Load X[i : i + 4·h : h, j : j + count] − c. Rows past the end repeat the last."""
    w, x = _read(X, i, j, count), _read(X, i + h, j, count)
    return w - c, x - c, _read(X, i + 2 * h, j, count) - c, _read(X, i + 3 * h, j, count) - c


@subroutine
def _squared(u: Four) -> Four:
    return u[0] * u[0], u[1] * u[1], u[2] * u[2], u[3] * u[3]


@subroutine
def _add(r: Floats, u: Four, v: Four, out: Floats, j: int) -> None:
    sums = load(out.ctypes, j, WIDTH) + r[0] * u[0] + r[1] * u[1] + r[2] * u[2] + r[3] * u[3]
    store(out.ctypes, j, sums + r[4] * v[0] + r[5] * v[1] + r[6] * v[2] + r[7] * v[3])


@compiled
def _scan_by_rows(X: Floats, lo: int, R: Floats, shift: Floats, eight: Floats, out: Floats) -> None:
    """Scan a C-ordered X from column `lo` on. A spare row of `out` gets squares, by R's last row.

    A tile of eight rows of X stays in registers while each row of R multiplies it. The eight are
    far apart, so that each reads one long stream of memory even if X is narrow.
    """
    h = -(-len(X) // 8)
    for i in range(h):
        for a in range(len(R)):
            for t in range(8):
                eight[a, t] = R[a, i + t * h] if i + t * h < len(X) else 0.0
        for j in range(0, len(shift), WIDTH):
            count = len(shift) - j
            c = load(shift.ctypes, j, count)
            u, v = (
                _four_rows(X, i, h, lo + j, count, c),
                _four_rows(X, i + 4 * h, h, lo + j, count, c),
            )
            for a in range(len(R)):
                _add(eight[a], u, v, out[a], j)
            if len(out) > len(R):
                _add(eight[-1], _squared(u), _squared(v), out[-1], j)


@compiled
def _scan_by_columns(
    columns: Floats,
    R: Floats,
    shift: Floats,
    ones: Floats,
    four: Floats,
    sums: Floats,
    out: Floats,
) -> None:
    """Scan a Fortran-ordered X, given as its transpose. The rest is as `_scan_by_rows`."""
    for lo in range(0, len(columns), 4):
        count = min(4, len(columns) - lo)
        for j in range(count):
            x, u, c = columns[lo + j], four[j], shift[lo + j]
            for i in range(len(x)):
                u[i] = x[i] - c
            if len(out) > len(R):
                out[-1, lo + j] = weighted_dot(u, R[-1], u)
        inner(R, ones, four[:count], sums, False)
        for a in range(len(R)):
            for j in range(count):
                out[a, lo + j] = sums[a, j]


@compiled
def _gather(X: Floats, columns: Ints, rows: Ints, out: Floats, first: int, stop: int) -> None:
    """Copy four rows at a time. If the columns are far apart, ask for those of later rows too."""
    for lo in range(first, stop, 4):
        for i in range(lo + 8, min(lo + 12, stop) if 4 * len(columns) < X.shape[1] else 0):
            later = X[rows[i] if len(rows) else i]
            for j in range(len(columns)):
                prefetch(later.ctypes, columns[j])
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
    X: NDArray, rows: slice, columns: slice, R: Floats, shift: Floats, squares: bool
) -> Floats:
    """`Design.scan` on X[rows, columns], with the other arguments given for all of X."""
    R, shift, d = np.ascontiguousarray(R[:, rows]), shift[columns], len(R)
    out = lanes.zeros(d + squares, len(shift))
    if _is_plain(X) and not X.flags.c_contiguous:
        n, part = len(X), _read_only(X.T[columns])
        _scan_by_columns(part, R, shift, np.ones(n), np.empty((4, n)), np.empty((d, 4)), out)
    else:
        lo = columns.start if _is_plain(X) else 0
        part = X[rows] if _is_plain(X) else np.ascontiguousarray(X[rows, columns], np.float64)
        _scan_by_rows(_read_only(part), lo, R, shift, np.empty((d, 8)), out)
    return out[:, : len(shift)]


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

    def scan(self, R: Floats, shift: Floats, squares: bool) -> Floats:
        work = self._X.size * (len(R) + _MEMORY_COST)
        tiles = self._tiles(work)
        parts = (share if len(tiles) <= 4 else spread)(
            lambda tile: scan_tile(self._X, *tile, R, shift, squares), tiles, work
        )
        if all(rows == tiles[0][0] for rows, _ in tiles):
            return np.concatenate(list(parts), axis=1)
        out = np.zeros((len(R) + squares, self.shape[1]))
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
