"""Arrays, dicts, frames, sparse matrices and Dask collections, each read as a `Table`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from operator import countOf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.cells import NUMERIC_KINDS, Place
from l20dsl.data.libraries import (
    Matrix,
    PandasFrame,
    PolarsFrame,
    Vectors,
    as_array,
    as_column,
    collected,
    is_a,
)
from l20dsl.data.matrices import as_dense, is_sparse
from l20dsl.data.tables import Names, Table
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError

_PANDAS_INDEX = "__index_level_0__"  # what Arrow calls an index that has no name


def _names(labels: Any) -> Names:
    names = tuple(np.asarray(labels).tolist() if hasattr(labels, "dtype") else labels)
    return names if countOf(map(type, names), str) == len(names) else tuple(map(str, labels))


def _vectors(names: Names, vectors: Any, label: str, from_pandas: bool = False) -> Table:
    arrays, factors, labelled = list(vectors), {}, {}
    for j, vector in enumerate(arrays):
        if type(vector) is not np.ndarray or vector.ndim != 1:
            column = as_column(vector, Place(label, names[j] if names else None), from_pandas)
            arrays[j], labelled[str(column.place)] = column.values, vector
            if column.categories is not None:
                factors[j] = column
        if len(arrays[j]) != len(arrays[0]):
            raise DataError(
                f'"{names[j]}" has {len(arrays[j])} rows, but "{names[0]}" has {len(arrays[0])}'
            )
    return Table(Vectors(arrays, factors), label, names, index=_shared_index(labelled))


def _chunk(chunk: Any, dtype: Any) -> NDArray[Any]:
    """A Dask array's chunks may be sparse or masked, whatever the array says of them."""
    return as_dense(chunk).astype(dtype, copy=False)


def _matrix(X: Any, label: str) -> Table:
    if X.ndim not in (1, 2):
        raise DataError(f"{label} must be a vector or a matrix, but its shape is {X.shape}")
    vector = X.ndim == 1
    if is_a(X, "dask.array", "Array"):
        X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        if X.dtype.kind in NUMERIC_KINDS:
            dtype = np.result_type(X.dtype, np.float32)
            X = X.map_blocks(_chunk, dtype, meta=np.empty((0,) * X.ndim, dtype))
    X = X.reshape((-1, 1)) if vector else X
    if is_sparse(X) and X.dtype.kind in NUMERIC_KINDS:
        X = X.tocsc().astype(np.float64, copy=False)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return Table(Matrix(X), label, vector=vector)


def _read(data: Any, label: str) -> Table:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _vectors(data.dtype.names, [data[name] for name in data.dtype.names], label)
    if isinstance(data, np.ndarray | list | tuple | range):
        return _matrix(as_array(data, label), label)
    if is_sparse(data) or is_a(data, "dask.array", "Array"):
        return _matrix(data, label)
    if isinstance(data, Mapping):
        return _vectors(_names(data), data.values(), label)
    if is_a(data, "pandas", "DataFrame"):
        return Table(PandasFrame(data), label, _names(data.columns), index=data.index)
    if is_a(data, "polars", "DataFrame"):
        names = tuple(data.columns)
        return Table(
            PolarsFrame(data), label, names, row_names=(_PANDAS_INDEX,) * (_PANDAS_INDEX in names)
        )
    if is_a(data, "pyarrow", "Table", "RecordBatch"):
        notes = data.schema.pandas_metadata or {}
        table = _vectors(tuple(data.schema.names), data.columns, label, bool(notes))
        index = notes.get("index_columns", ())
        return replace(table, row_names=tuple(name for name in index if isinstance(name, str)))
    if is_a(data, "dask.dataframe", "DataFrame", "Series"):
        return _read(collected(data), label)
    if is_a(data, "pyarrow", "Array", "ChunkedArray") or len(getattr(data, "shape", ())) == 1:
        name = getattr(data, "name", None) if hasattr(data, "to_frame") else None
        names = () if name in (None, "") else (str(name),)
        return replace(_vectors(names, [data], label), vector=True)
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return _read(frame.collect().to_native(), label)
    if isinstance(frame, nw.DataFrame):
        return _read(frame.to_arrow(), label)
    return _matrix(as_array(data, label), label)


def as_table(data: Any, label: str = "data") -> Table:
    """Return the table that reads any container in place. `label` is what messages call it.

    A model's table, "data", must have names. A vector is one column.
    """
    if isinstance(data, Table):
        return data
    table = _read(data, label)
    if label == "data" and not table.names:
        raise DataError(
            f"a model reads a data frame or a dict of columns, not {type(data).__name__}; "
            "l20.fit takes bare arrays"
        )
    if not table.n or not table.width:
        what = "columns" if table.n else "rows"
        raise DataError(f"{label} must be nonempty, but it has no {what}")
    return table


def filled_matrix(table: Table, fills: Floats | float) -> Table:
    """Return a table as one matrix, with these numbers in place of its missing cells."""
    return matrix_table(table.filled(fills).matrix(), table.label, table.names)


def matrix_table(matrix: Any, label: str, names: Names) -> Table:
    """Return the table of what `Table.matrix` gave, whose columns have these names, if any."""
    return Table(Matrix(matrix), label, names)


def _index(data: Any) -> Any:
    """Return pandas' labels of the rows, if there are any. A dict's columns must share them."""
    if isinstance(data, Table):
        return data.index
    if isinstance(data, Mapping):
        return _shared_index({f'"{k}"': v for k, v in data.items() if type(v) is not np.ndarray})
    return data.index if is_a(data, "pandas", "DataFrame", "Series") else None


def _shared_index(parts: Mapping[str, Any]) -> Any:
    indexes = ((name, _index(part)) for name, part in parts.items() if part is not None)
    found = [(name, index) for name, index in indexes if index is not None]
    for name, index in found[1:]:
        if len(index) == len(found[0][1]) and not index.equals(found[0][1]):
            raise DataError(
                f"{found[0][0]} and {name} have different pandas indexes, so their rows may not "
                "match; align them with .loc, or pass .to_numpy() to pair them by position"
            )
    return found[0][1] if found else None


def same_rows(**parts: Any) -> None:
    """Raise if the pandas objects among these, which are paired by position, differ in index."""
    _shared_index(parts)
