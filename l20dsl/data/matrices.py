"""The missing cells of a matrix of numbers, be it a numpy array, a CSC matrix or a Dask array."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from l20dsl.dtypes import Floats, Ints


def is_sparse(X: Any) -> bool:
    """Whether X is scipy's. Whoever holds such a matrix has imported scipy, so this need not."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def as_dense(X: Any) -> Any:
    """Return any matrix as a numpy array, with NaN where it is masked."""
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        numeric = X.dtype.kind in "fiub"
        return np.where(X.mask, np.nan if numeric else np.array(None), X.data)
    return X.toarray() if is_sparse(X) else np.asarray(X)


def missing_cells(X: Any) -> tuple[Ints, Ints]:
    """Return the row and the column of each NaN."""
    if is_sparse(X):
        entries = np.flatnonzero(np.isnan(X.data))
        return X.indices[entries], X.indptr.searchsorted(entries, "right") - 1
    gaps = np.isnan(X)
    rows, columns = np.asarray(np.argwhere(gaps) if gaps.any() else np.empty((0, 2), np.int64)).T
    return rows, columns


def with_fills(X: Any, fills: Floats) -> Any:
    """Return a copy in which each NaN is its column's entry of `fills`."""
    if not is_sparse(X):
        return np.where(np.isnan(X), fills, X)
    filled = X.copy()
    filled.data[np.isnan(X.data)] = fills[missing_cells(X)[1]]
    return filled


def observed_means(X: Any, weights: Floats, missing: tuple[Ints, Ints]) -> Floats:
    """Return each column's weighted mean without its `missing` cells, or 0 if it has no others."""
    (rows, columns), p = missing, X.shape[1]
    with np.errstate(invalid="ignore"):
        sums = np.asarray((with_fills(X, np.zeros(p)) if len(rows) else X).T @ weights)
    seen = np.bincount(columns, weights[rows] > 0, p) < np.count_nonzero(weights)
    totals = weights.sum() - np.bincount(columns, weights[rows], p)
    return np.divide(sums, totals, out=np.zeros(p), where=seen & np.isfinite(sums))
