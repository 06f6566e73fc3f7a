"""X and Y as users hold them: arrays, frames, dicts, sparse matrices and Dask arrays."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from operator import countOf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.engine.designs.dense import Dense
from l20dsl.engine.designs.interface import Design
from l20dsl.errors import DataError

Names = tuple[str, ...]


def column_names(table: Any) -> Names | None:
    """Return the names of a frame's, a dict's or a named series' columns, or None."""
    if isinstance(table, np.ndarray):
        return None
    if isinstance(table, Mapping):
        return tuple(map(str, table))
    if hasattr(table, "columns"):
        columns = table.columns
        names = tuple(np.asarray(columns).tolist() if hasattr(columns, "dtype") else columns)
        return names if countOf(map(type, names), str) == len(names) else tuple(map(str, columns))
    name = getattr(table, "name", None) if hasattr(table, "to_frame") else None
    return None if name in (None, "") else (str(name),)


def as_array(table: Any, what: str) -> Any:
    """Return a dict's columns side by side, and anything else as it is."""
    if not isinstance(table, Mapping):
        return table
    lengths = {str(name): len(values) for name, values in table.items()}
    if len(set(lengths.values())) != 1:
        raise DataError(f"{what}'s columns must have one length, but they have {lengths}")
    columns = [np.asarray(values) for values in table.values()]
    if any(column.size != len(column) for column in columns):
        raise DataError(f"each of {what}'s columns must be a vector")
    return np.array([column.ravel() for column in columns]).T


def as_design(X: Any, names: Names | None) -> Design:
    """Return the design that reads X in place. A vector is one column."""
    if names is not None and len(set(names)) < len(names):
        raise DataError(f'X has two columns called "{Counter(names).most_common(1)[0][0]}"')
    # Whoever holds such an array has imported its library, so neither is imported to find out.
    sparse, dask = sys.modules.get("scipy.sparse"), sys.modules.get("dask.array")
    if type(X) is np.ndarray:
        X = X if X.dtype.kind == "f" else _numbers(X, names)
    elif not ((sparse and sparse.issparse(X)) or (dask and isinstance(X, dask.Array))):
        X = _numbers(X, names)
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.ndim != 2 or 0 in X.shape:
        raise DataError(f"X must be a nonempty matrix, but its shape is {X.shape}")
    if X.dtype.kind not in "fiub":
        raise DataError(f"X must hold real numbers, not {X.dtype}")
    if isinstance(X, np.ndarray):
        return Dense(X)
    if sparse and sparse.issparse(X):
        from l20dsl.engine.designs.sparse import Sparse

        return Sparse(X)
    from l20dsl.engine.designs.distributed import Distributed

    return Distributed(X)


def _numbers(X: Any, names: Names | None) -> NDArray:
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(as_array(X, "X"))
    except DataError:
        raise
    except ValueError:
        raise DataError("X's rows differ in length") from None
    if array.dtype.kind not in "OUS" or array.ndim not in (1, 2):
        return array
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError):
        for (row, column), value in np.ndenumerate(array.reshape(len(array), -1).astype(object)):
            try:
                float(value)
            except (TypeError, ValueError):
                label = column if names is None else f'"{names[column]}"'
                raise DataError(
                    f"X[{row}, {label}] = {value!r} is not a number; l20.Model takes factors"
                ) from None
        raise


def select_columns(X: Any, names: Names, what: str = "X") -> dict[str, Any]:
    """Return the named columns of a frame or dict, in this order."""
    present = column_names(X) or ()
    counts = Counter(present)
    for name in names:
        if counts[name] != 1:
            raise DataError(
                f'{what} has {"two columns" if counts[name] else "no column"} called "{name}"'
            )
    if hasattr(X, "to_frame"):
        X = X.to_frame()
    keys = dict(zip(present, X if isinstance(X, Mapping) else X.columns, strict=True))
    return {name: X[keys[name]] for name in names}
