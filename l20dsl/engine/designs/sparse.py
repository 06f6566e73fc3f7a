"""A scipy sparse matrix, read at a cost proportional to its nonzeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled
from l20dsl.engine.threads import cut, share


@compiled
def _scan(
    starts: Ints,
    rows: Ints,
    values: Floats,
    R: Floats,
    totals: Floats,
    present: int,
    shift: Floats,
    out: Floats,
) -> None:
    """out (p, d + 1) ← the sums of `Design.scan`, for R (n, d + 1) whose last column is weights.

    The zeros of a column are counted by difference from `totals`, R's column sums. That loses
    accuracy if they are few and the shift is large, so a column that has an entry in each of the
    `present` rows of nonzero weight is shifted entry by entry instead.
    """
    d = len(totals) - 1
    for j in range(len(out)):
        sums, entries, covered = out[j], 0, 0.0
        for e in range(starts[j], starts[j + 1]):
            entries += R[rows[e], d] != 0
        direct = shift[j] if entries == present else 0.0
        for e in range(starts[j], starts[j + 1]):
            r, u = R[rows[e]], values[e] - shift[j]
            for a in range(d):
                sums[a] += r[a] * (values[e] - direct)
            sums[d] += r[d] * u * u
            covered += r[d]
        rest = shift[j] - direct
        for a in range(d):
            sums[a] -= totals[a] * rest
        sums[d] += (totals[d] - covered) * rest * rest


class Sparse:
    """The `Design` of a sparse matrix. Formats other than canonical CSC are converted to it."""

    def __init__(self, X: Any) -> None:
        columns = X.tocsc().astype(np.float64, copy=False)
        if not columns.has_canonical_format:
            columns = columns.copy()
            columns.sum_duplicates()
        self._X = columns
        self.shape = (X.shape[0], X.shape[1])

    def row(self, i: int) -> Floats:
        return self._X[[i]].toarray()[0]

    def gather(self, columns: Ints, rows: Ints | None, out: Floats) -> None:
        part = self._X[:, columns]
        (part if rows is None else part[rows]).T.tocsr().toarray(out=out)

    def scan(self, R: Floats, shift: Floats, squares: bool) -> Floats:
        X, d = self._X, len(R)
        by_row = np.empty((self.shape[0], d + 1))
        by_row[:, :d], by_row[:, d] = R.T, R[-1] if squares else R.any(axis=0)
        totals, present = by_row.sum(axis=0), int(np.count_nonzero(by_row[:, d]))
        out = np.zeros((self.shape[1], d + 1))

        def scan_part(at: slice) -> None:
            starts = X.indptr[at.start : at.stop + 1]
            _scan(starts, X.indices, X.data, by_row, totals, present, shift[at], out[at])

        share(scan_part, cut(len(out), 8), 20 * X.nnz * d)
        return out.T[: d + squares]
