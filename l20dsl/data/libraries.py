"""How each library's columns are reached: numpy, scipy, Dask, pandas, polars and Arrow."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.cells import NUMERIC_KINDS, Column, Place, clean, level_name
from l20dsl.data.levels import in_order
from l20dsl.data.matrices import as_dense
from l20dsl.data.tables import Container
from l20dsl.dtypes import Bools, Ints
from l20dsl.errors import DataError


def is_a(data: Any, module: str, *classes: str) -> bool:
    """Whoever holds a library's object has imported that library, so this need not."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, c) for c in classes))


def _as_slice(columns: Ints) -> Any:
    """Adjacent columns are asked for as a slice, which a container can serve without a copy."""
    adjacent = (np.diff(columns) == 1).all()
    return slice(int(columns[0]), int(columns[-1]) + 1) if adjacent else columns


def as_array(data: Any, what: object) -> NDArray[Any]:
    """Return anything that numpy reads as an array."""
    try:
        array = as_dense(data)
    except ValueError:
        raise DataError(f"the rows of {what} differ in length") from None
    if not array.ndim:
        raise DataError(f"{what} must have a value for each row, but is {data!r:.60}")
    # numpy would spell the numbers and NaN among a list's strings as text.
    return np.asarray(data, object) if array.dtype.kind in "US" and array is not data else array


def _levels(declared: Any) -> list[str]:
    return list({level_name(level): 0 for level in map(clean, declared) if level is not None})


def collected(data: Any) -> Any:
    """Return a Dask frame or series as pandas', with the truth values that Dask made into text."""
    data = data.compute().copy(deep=False)
    if data.ndim == 1:
        return _with_truths(data)
    for j in np.flatnonzero([dtype == "string" for dtype in data.dtypes]).tolist():
        data.isetitem(j, _with_truths(data.iloc[:, j]))
    return data


def _with_truths(series: Any) -> Any:
    spelt = series.dtype == "string" and series.dropna().isin(["True", "False"]).all()
    return series == "True" if spelt else series


def _is_extension(dtype: Any) -> bool:
    """Whether a type of Arrow or polars only stores another library's, such as pandas' periods."""
    return hasattr(dtype, "extension_name") or hasattr(dtype, "ext_name")


def as_column(data: Any, place: Place, from_pandas: bool = False) -> Column:
    """Read a vector of any library."""
    if is_a(data, "dask.dataframe", "Series"):
        data = collected(data)
    if is_a(data, "polars", "Series"):
        if is_a(data.dtype, "polars", "Categorical"):  # its order is shared with other series
            column = Column(data.to_numpy(), place)
            return replace(column, categories=in_order(column.labels[0]))
        if is_a(data.dtype, "polars", "Enum"):
            return Column(data.to_numpy(), place, _levels(data.dtype.categories), ordered=True)
        data = data.to_arrow() if _is_extension(data.dtype) else data.to_numpy()
    if is_a(getattr(data, "dtype", None), "pandas", "ArrowDtype"):
        data, from_pandas = sys.modules["pyarrow"].array(data), True
    if is_a(data, "pyarrow", "Array", "ChunkedArray"):
        arrow = sys.modules["pyarrow"]
        data = data if isinstance(data, arrow.ChunkedArray) else arrow.chunked_array([data])
        if _is_extension(data.type):
            return as_column(data.to_pandas(), place)
        if not arrow.types.is_dictionary(data.type):
            return Column(data.to_numpy(), place)
        coded = data.combine_chunks()
        words = coded.dictionary.to_pandas().tolist()
        values = np.fromiter([*words, None], object)[coded.indices.cast("int64").fill_null(-1)]
        levels = _levels(words)
        # Any other dictionary is in the order in which its values happened to come.
        meant = data.type.ordered or from_pandas
        return Column(values, place, levels if meant else in_order(levels), data.type.ordered)
    values = as_array(data, place)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{place} must be a vector, but its shape is {values.shape}")
    if is_a(getattr(data, "dtype", None), "pandas", "CategoricalDtype"):
        return Column(values, place, _levels(data.dtype.categories), bool(data.dtype.ordered))
    return Column(values, place)


class Matrix(Container):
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


class Vectors(Container):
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


class PandasFrame(Container):
    """A pandas frame, whose blocks are read without a copy where it allows that."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    @cached_property
    def numeric(self) -> Bools:
        kinds = "".join(map(attrgetter("kind"), self._frame.dtypes.to_numpy().tolist()))
        return np.isin(np.frombuffer(kinds.encode(), np.uint8), list(NUMERIC_KINDS.encode()))

    def column(self, j: int, place: Place) -> Column:
        return as_column(self._frame.iloc[:, j], place)

    def block(self, columns: Ints) -> NDArray[Any]:
        part = self._frame.iloc[:, _as_slice(columns)]
        try:
            return part.to_numpy(np.float64)
        except (TypeError, ValueError):  # pandas.NA, which costs a pass to look for
            return part.to_numpy(np.float64, na_value=np.nan)

    def whole(self) -> Any:
        X = self._frame.to_numpy()
        return X if X.dtype.kind in NUMERIC_KINDS else None


class PolarsFrame(Container):
    """Avoids schemas and selections of columns, which on wide data cost more than a fit."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.shape = frame, frame.shape

    @cached_property
    def numeric(self) -> Bools:
        first = list(map(type, self._frame.row(0)))
        kinds = {kind: issubclass(kind, Real) for kind in set(first)}
        numeric = np.fromiter(map(kinds.__getitem__, first), bool, len(first))
        if int in kinds and any(map(_is_extension, {*map(type, dtypes := self._frame.dtypes)})):
            numeric &= [not _is_extension(dtype) for dtype in dtypes]
        return numeric

    def column(self, j: int, place: Place) -> Column:
        return as_column(self._frame.to_series(j), place)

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
