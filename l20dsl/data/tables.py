"""Data by column name: a dict of arrays, a pandas frame, or any frame that narwhals knows."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.matrices import column_names
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import spell

_NUMERIC_KINDS = "fiub"


def cell(row: int, name: str) -> str:
    """Name a place in the data, for a message."""
    return f'data[{row}, "{name}"]'


def require_finite(values: Floats, name: str) -> Floats:
    """Return the values of a column or an expression, or name the first that is not finite."""
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        raise DataError(f"{cell(row, name)} = {values[row]} is missing or not finite")
    return values


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except (TypeError, ValueError):  # pandas.NA has no truth value
        return True


class Table(ABC):
    """Named columns of n rows, read in place. `numeric` marks those whose type is a number's."""

    def __init__(self, names: Sequence[str], n: int, numeric: Sequence[bool] | Bools) -> None:
        if not n:
            raise DataError("the data has no rows")
        self.names, self.n, self.numeric = tuple(names), n, np.asarray(numeric, bool)
        self._positions = dict(zip(self.names, range(len(names)), strict=True))
        self._repeated: set[str] = set()
        if len(self._positions) < len(names):
            self._repeated = {name for name, count in Counter(names).items() if count > 1}

    @abstractmethod
    def column(self, position: int) -> NDArray[Any]:
        """Return one column, in its own type."""

    def block(self, positions: Ints) -> NDArray[Any]:
        """Return numeric columns side by side, (n, len(positions)), with NaN where missing."""
        return np.array([self.column(j) for j in positions.tolist()], np.float64).T

    def categories(self, name: str) -> list[str] | None:
        """Return the levels, in order, of a column whose type says that it is a factor."""
        return None

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def positions(self, names: Sequence[str]) -> Ints:
        """Return where these columns are, or name the first that is absent or repeated."""
        if self._repeated and (twice := self._repeated.intersection(names)):
            raise DataError(f'the data has two columns called "{min(twice)}"')
        # A long run of the table's own names is recognised without looking each one up.
        first = self._positions.get(names[0], 0) if names else 0
        if self.names[first : first + len(names)] == names:
            return np.arange(first, first + len(names))
        try:
            return np.fromiter(map(self._positions.__getitem__, names), np.int64, len(names))
        except KeyError as absent:
            name = absent.args[0]
            folded = {other.casefold(): other for other in self.names[:2000]}
            near = get_close_matches(name[:80].casefold(), folded, n=1, cutoff=0.75)
            some = ", ".join(f'"{other:.40}"' for other in self.names[:6])
            advice = (
                f'; did you mean "{folded[near[0]]}"?' if near else f"; its columns begin {some}"
            )
            raise DataError(f'the data has no column called "{name}"{advice}') from None

    def position(self, name: str) -> int:
        """Return where one column is."""
        return int(self.positions([name])[0])

    def values(self, name: str) -> NDArray[Any]:
        """Return a column in its own type, once no cell of it is missing."""
        values = self.column(self.position(name))
        if values.dtype.kind in "fmM":
            missing = ~np.isfinite(values)
        else:
            missing = np.array([*map(_is_missing, values)] if values.dtype.kind == "O" else [])
        if missing.any():
            raise DataError(
                f"{cell(int(missing.argmax()), name)} is missing or not finite; "
                "drop that row or fill it in"
            )
        return values

    def classes(self, name: str) -> NDArray[Any]:
        """Return a column of class labels."""
        return self.values(name)

    def holds_numbers(self, name: str) -> bool:
        """Whether a column holds numbers or booleans, and its type does not make it a factor."""
        if self.numeric[self.position(name)]:
            return True
        values = self.values(name)
        if values.dtype.kind != "O" or self.categories(name) is not None:
            return False
        return all(isinstance(v, Real | np.bool_) or hasattr(v, "as_tuple") for v in values)

    def numbers(self, name: str) -> Floats:
        """Return a column as finite numbers, or name the first cell that is not one."""
        values = self.values(name)
        if values.dtype.kind not in "OUSfiub":
            raise DataError(f'"{name}" holds {values.dtype}; convert it to real numbers')
        try:
            return require_finite(values.astype(np.float64), name)
        except (TypeError, ValueError, OverflowError):
            for row, value in enumerate(values.tolist()):
                try:
                    float(value)
                except (TypeError, ValueError, OverflowError):
                    raise DataError(f"{cell(row, name)} = {value!r:.60} is not a number") from None
            raise

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """Return a column's distinct values as text, and each row's place among them."""
        values = self.values(name)
        places: dict[str, int] = {}
        cells = values.astype(str) if values.dtype.kind in "SmM" else values
        codes = [places.setdefault(spell(value), len(places)) for value in cells.tolist()]
        return list(places), np.array(codes)


class _Arrays(Table):
    def __init__(self, data: Mapping[Any, Any]) -> None:
        self._given = list(data.values())
        self._arrays = [self._vector(name, values) for name, values in data.items()]
        names, n = list(map(str, data)), len(self._arrays[0]) if data else 0
        for name, array in zip(names, self._arrays, strict=True):
            if len(array) != n:
                raise DataError(f'"{name}" has {len(array)} rows, but "{names[0]}" has {n}')
        numeric = [
            array.dtype.kind in _NUMERIC_KINDS and (given is array or not _declared_levels(given))
            for array, given in zip(self._arrays, self._given, strict=True)
        ]
        super().__init__(names, n, numeric)

    @staticmethod
    def _vector(name: object, values: Any) -> NDArray[Any]:
        if type(values) is np.ndarray and values.ndim == 1:
            return values
        if isinstance(values, np.ma.MaskedArray):
            values = values.tolist()
        try:
            array = np.asarray(values)
        except ValueError:
            raise DataError(f'"{name}" must be a vector, but its rows differ in length') from None
        if array.ndim != 1:
            raise DataError(f'"{name}" must be a vector, but its shape is {array.shape}')
        # numpy would spell a NaN among a list's strings as the level "nan".
        return np.asarray(values, object) if array.dtype.kind == "U" else array

    def column(self, position: int) -> NDArray[Any]:
        return self._arrays[position]

    def categories(self, name: str) -> list[str] | None:
        return _declared_levels(self._given[self.position(name)])


class _Pandas(Table):
    """Read directly, since narwhals describes a pandas frame one column at a time."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        kinds = "".join(map(attrgetter("kind"), frame.dtypes.to_numpy().tolist()))
        numeric = np.isin(np.frombuffer(kinds.encode(), np.uint8), list(_NUMERIC_KINDS.encode()))
        super().__init__(column_names(frame) or (), len(frame), numeric)

    def column(self, position: int) -> NDArray[Any]:
        return self._frame.iloc[:, position].to_numpy()

    def block(self, positions: Ints) -> NDArray[Any]:
        return self._frame.iloc[:, _as_slice(positions)].to_numpy(np.float64)

    def categories(self, name: str) -> list[str] | None:
        return _declared_levels(self._frame.iloc[:, self.position(name)])


class _Narwhals(Table):
    """Avoids schemas and selections of columns, which on wide data cost more than a fit."""

    def __init__(self, frame: Any) -> None:
        self._frame, first = frame, frame.row(0) if len(frame) else ()
        kinds = {kind: issubclass(kind, Real | np.bool_) for kind in set(map(type, first))}
        super().__init__(frame.columns, len(frame), [kinds[type(value)] for value in first])

    def column(self, position: int) -> NDArray[Any]:
        return self._frame.get_column(self.names[position]).to_numpy()

    def block(self, positions: Ints) -> NDArray[Any]:
        if self.numeric.all() and 2 * len(positions) > len(self.names):
            return np.asarray(self._frame.to_numpy(), np.float64)[:, _as_slice(positions)]
        unwanted = np.delete(np.arange(len(self.names)), positions)
        frame = self._frame.drop([self.names[j] for j in unwanted])
        ranks = np.sort(positions).searchsorted(positions)
        return np.asarray(frame.to_numpy(), np.float64)[:, _as_slice(ranks)]

    def categories(self, name: str) -> list[str] | None:
        import narwhals as nw

        dtype = self._frame.get_column(self.names[self.position(name)]).dtype
        if isinstance(dtype, nw.Enum):
            return list(dtype.categories)
        return sorted(self.labels(name)[0]) if isinstance(dtype, nw.Categorical) else None


def _declared_levels(column: Any) -> list[str] | None:
    levels = getattr(getattr(column, "dtype", None), "categories", None)
    return None if levels is None else [spell(level) for level in levels]


def _as_slice(positions: Ints) -> Any:
    """Adjacent columns are asked for as a slice, which a frame can serve without a copy."""
    adjacent = (np.diff(positions) == 1).all()
    return slice(int(positions[0]), int(positions[-1]) + 1) if adjacent else positions


def as_table(data: Any) -> Table:
    """Return the table that reads a dict of arrays or a data frame."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return _Arrays(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _Arrays({name: data[name] for name in data.dtype.names})
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return _Pandas(data)
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"a model reads a data frame or a dict of columns, not {type(data).__name__}; "
            "l20.fit takes bare arrays"
        )
    return _Narwhals(frame)
