"""Arrays, dicts, frames, sparse matrices and Dask collections, each read as a `Table`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from numbers import Real
from operator import attrgetter, countOf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.cells import NUMERIC_KINDS, Column, Place, clean, level_name
from l20dsl.data.levels import in_order
from l20dsl.data.matrices import as_dense, is_sparse
from l20dsl.data.tables import Names, Source, Table
from l20dsl.dtypes import Bools, Ints
from l20dsl.errors import DataError

_PANDAS_INDEX = "__index_level_0__"  # what Arrow calls an index that has no name


def _is(data: Any, module: str, *classes: str) -> bool:
    """Whoever holds a library's object has imported that library, so this need not."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, c) for c in classes))


def _as_slice(columns: Ints) -> Any:
    """Adjacent columns are asked for as a slice, which a container can serve without a copy."""
    adjacent = (np.diff(columns) == 1).all()
    return slice(int(columns[0]), int(columns[-1]) + 1) if adjacent else columns


def _array(data: Any, what: object) -> NDArray[Any]:
    try:
        array = as_dense(data)
    except ValueError:
        raise DataError(f"the rows of {what} differ in length") from None
    # numpy would spell the numbers and NaN among a list's strings as text.
    return np.asarray(data, object) if array.dtype.kind in "US" and array is not data else array


def _levels(declared: Any) -> list[str]:
    return list({level_name(level): 0 for level in map(clean, declared) if level is not None})


def _column(data: Any, place: Place, from_pandas: bool = False) -> Column:
    """Read a vector of any library."""
    if _is(data, "dask.dataframe", "Series"):
        data = data.compute()
    if _is(data, "polars", "Series"):
        if _is(data.dtype, "polars", "Categorical"):  # its order is shared with other series
            column = Column(data.to_numpy(), place)
            return replace(column, categories=in_order(column.labels[0]))
        if _is(data.dtype, "polars", "Enum"):
            return Column(data.to_numpy(), place, _levels(data.dtype.categories), ordered=True)
        return Column(data.to_numpy(), place)
    if _is(getattr(data, "dtype", None), "pandas", "ArrowDtype"):
        data, from_pandas = sys.modules["pyarrow"].array(data), True
    if _is(data, "pyarrow", "Array", "ChunkedArray"):
        arrow = sys.modules["pyarrow"]
        data = data if isinstance(data, arrow.ChunkedArray) else arrow.chunked_array([data])
        if not arrow.types.is_dictionary(data.type):
            return Column(data.to_numpy(), place)
        coded = data.combine_chunks()
        words = coded.dictionary.to_pandas().tolist()
        values = np.fromiter([*words, None], object)[coded.indices.cast("int64").fill_null(-1)]
        levels = _levels(words)
        # Any other dictionary is in the order in which its values happened to come.
        meant = data.type.ordered or from_pandas
        return Column(values, place, levels if meant else in_order(levels), data.type.ordered)
    values = _array(data, place)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{place} must be a vector, but its shape is {values.shape}")
    if _is(getattr(data, "dtype", None), "pandas", "CategoricalDtype"):
        return Column(values, place, _levels(data.dtype.categories), bool(data.dtype.ordered))
    return Column(values, place)


class _Matrix(Source):
    """A numpy array, a CSC matrix or a Dask array."""

    def __init__(self, X: Any) -> None:
        self._X, self.shape = X, X.shape

    @cached_property
    def numeric(self) -> Bools:
        return np.full(self.shape[1], self.whole() is not None)

    def column(self, j: int, place: Place) -> Column:
        return Column(self.block(np.array([j]))[:, 0], place)

    def block(self, columns: Ints) -> NDArray[Any]:
        return as_dense(self._X[:, _as_slice(columns)])

    def whole(self) -> Any:
        return self._X if self._X.dtype.kind in NUMERIC_KINDS else None


class _Vectors(Source):
    """Columns that are held apart, as in a dict or an Arrow table. Most are bare arrays."""

    def __init__(self, arrays: Sequence[NDArray[Any]], factors: Mapping[int, Column]) -> None:
        self._arrays, self._factors = arrays, factors
        self.shape = (len(arrays[0]) if arrays else 0, len(arrays))

    @cached_property
    def numeric(self) -> Bools:
        numeric = np.array([array.dtype.kind in NUMERIC_KINDS for array in self._arrays])
        numeric[list(self._factors)] = False
        return numeric

    def column(self, j: int, place: Place) -> Column:
        if j in self._factors:
            return replace(self._factors[j], place=place)
        return Column(self._arrays[j], place)

    def block(self, columns: Ints) -> NDArray[Any]:
        return np.array([self._arrays[j] for j in columns.tolist()], np.float64).T


class _Pandas(Source):
    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    @cached_property
    def numeric(self) -> Bools:
        kinds = "".join(map(attrgetter("kind"), self._frame.dtypes.to_numpy().tolist()))
        return np.isin(np.frombuffer(kinds.encode(), np.uint8), list(NUMERIC_KINDS.encode()))

    def column(self, j: int, place: Place) -> Column:
        return _column(self._frame.iloc[:, j], place)

    def block(self, columns: Ints) -> NDArray[Any]:
        part = self._frame.iloc[:, _as_slice(columns)]
        try:
            return part.to_numpy(np.float64)
        except (TypeError, ValueError):  # pandas.NA, which costs a pass to look for
            return part.to_numpy(np.float64, na_value=np.nan)

    def whole(self) -> Any:
        X = self._frame.to_numpy()
        return X if X.dtype.kind in NUMERIC_KINDS else None


class _Polars(Source):
    """Avoids schemas and selections of columns, which on wide data cost more than a fit."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    @cached_property
    def numeric(self) -> Bools:
        first = list(map(type, self._frame.row(0)))
        kinds = {kind: issubclass(kind, Real) for kind in set(first)}
        return np.fromiter(map(kinds.__getitem__, first), bool, len(first))

    def column(self, j: int, place: Place) -> Column:
        return _column(self._frame.to_series(j), place)

    def block(self, columns: Ints) -> NDArray[Any]:
        if 2 * len(columns) < self.shape[1]:
            return np.array([self._frame.to_series(j) for j in columns.tolist()], np.float64).T
        numbers = self._frame
        if not self.numeric.all():
            numbers = numbers.drop(compress(numbers.columns, ~self.numeric))
        ranks = self.numeric.cumsum()[columns] - 1
        return np.asarray(numbers.to_numpy(), np.float64)[:, _as_slice(ranks)]

    def whole(self) -> Any:
        X = self._frame.to_numpy() if self.numeric.all() else None
        return X if X is not None and X.dtype.kind in NUMERIC_KINDS else None


def _names(labels: Any) -> Names:
    names = tuple(np.asarray(labels).tolist() if hasattr(labels, "dtype") else labels)
    return names if countOf(map(type, names), str) == len(names) else tuple(map(str, labels))


def _vectors(names: Names, vectors: Any, label: str, from_pandas: bool = False) -> Table:
    arrays, factors, labelled = list(vectors), {}, {}
    for j, vector in enumerate(arrays):
        if type(vector) is not np.ndarray or vector.ndim != 1:
            column = _column(vector, Place(label, names[j] if names else None), from_pandas)
            arrays[j], labelled[str(column.place)] = column.values, vector
            if column.categories is not None:
                factors[j] = column
        if len(arrays[j]) != len(arrays[0]):
            raise DataError(
                f'"{names[j]}" has {len(arrays[j])} rows, but "{names[0]}" has {len(arrays[0])}'
            )
    return Table(_Vectors(arrays, factors), label, names, index=_shared_index(labelled))


def _chunk(chunk: Any, dtype: Any) -> NDArray[Any]:
    """A Dask array's chunks may be sparse or masked, whatever the array says of them."""
    return as_dense(chunk).astype(dtype, copy=False)


def _matrix(X: Any, label: str) -> Table:
    if X.ndim not in (1, 2):
        raise DataError(f"{label} must be a vector or a matrix, but its shape is {X.shape}")
    vector = X.ndim == 1
    if _is(X, "dask.array", "Array"):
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
    return Table(_Matrix(X), label, vector=vector)


def _read(data: Any, label: str) -> Table:
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _vectors(data.dtype.names, [data[name] for name in data.dtype.names], label)
    if isinstance(data, np.ndarray | list | tuple | range):
        return _matrix(_array(data, label), label)
    if is_sparse(data) or _is(data, "dask.array", "Array"):
        return _matrix(data, label)
    if isinstance(data, Mapping):
        return _vectors(_names(data), data.values(), label)
    if _is(data, "pandas", "DataFrame"):
        return Table(_Pandas(data), label, _names(data.columns), index=data.index)
    if _is(data, "polars", "DataFrame"):
        names = tuple(data.columns)
        return Table(
            _Polars(data), label, names, row_names=(_PANDAS_INDEX,) * (_PANDAS_INDEX in names)
        )
    if _is(data, "pyarrow", "Table", "RecordBatch"):
        notes = data.schema.pandas_metadata or {}
        table = _vectors(tuple(data.schema.names), data.columns, label, bool(notes))
        index = notes.get("index_columns", ())
        return replace(table, row_names=tuple(name for name in index if isinstance(name, str)))
    if _is(data, "dask.dataframe", "DataFrame", "Series"):
        return _read(data.compute(), label)
    if _is(data, "pyarrow", "Array", "ChunkedArray") or len(getattr(data, "shape", ())) == 1:
        name = getattr(data, "name", None) if hasattr(data, "to_frame") else None
        names = () if name in (None, "") else (str(name),)
        return replace(_vectors(names, [data], label), vector=True)
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return _read(frame.collect().to_native(), label)
    if isinstance(frame, nw.DataFrame):
        return _read(frame.to_arrow(), label)
    return _matrix(_array(data, label), label)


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


def matrix_table(matrix: Any, label: str, names: Names) -> Table:
    """Return the table of what `Table.matrix` gave, whose columns have these names, if any."""
    return Table(_Matrix(matrix), label, names)


def _index(data: Any) -> Any:
    """Return pandas' labels of the rows, if there are any. A dict's columns must share them."""
    if isinstance(data, Mapping):
        return _shared_index({f'"{k}"': v for k, v in data.items() if type(v) is not np.ndarray})
    labelled = isinstance(data, Table) or _is(data, "pandas", "DataFrame", "Series")
    return data.index if labelled else None


def _shared_index(parts: Mapping[str, Any]) -> Any:
    found = [(name, index) for name, part in parts.items() if (index := _index(part)) is not None]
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
