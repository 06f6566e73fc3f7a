"""A table: the one form in which every array, frame and file is read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from l20dsl.data import matrices
from l20dsl.data.cells import Column, Place
from l20dsl.data.levels import in_order
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError

Names = tuple[str, ...]


class Container(ABC):
    """A container of columns, read in place."""

    shape: tuple[int, int]

    @cached_property
    @abstractmethod
    def numeric(self) -> Bools:
        """Which columns are numbers or booleans by their type, so that `block` can read them."""

    @abstractmethod
    def column(self, j: int, place: Place) -> Column:
        """Return one column."""

    @abstractmethod
    def block(self, columns: Ints) -> NDArray[Any]:
        """Return numeric columns side by side, with NaN where they are missing."""

    def whole(self) -> Any:
        """Return all the columns as one matrix of numbers, if they are held as one, or None."""
        return None


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all of a container's columns. Make one with `as_table`.

    `label` is what messages call it, and `names` is empty if its columns have none.
    """

    source: Container
    label: str
    names: Names = ()
    vector: bool = False  # whether it came with one dimension
    index: Any = None  # pandas' labels of its rows
    row_names: Names = ()  # the columns that only label the rows
    columns: Ints | None = None  # where its columns are in the source, unless it has them all
    factors: Mapping[str, list[str]] = field(default_factory=dict)  # with their levels, or none
    fills: Floats | None = None  # for each column, the number that stands in for a missing one

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.source.shape[0]

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.source.shape[1] if self.columns is None else len(self.columns)

    @cached_property
    def numeric(self) -> Bools:
        """Which columns are numbers by their type. Others may still prove to hold numbers."""
        numeric = self.source.numeric[self._in_source(np.arange(self.width))]
        numeric[self.positions([name for name in self.factors if name in self])] = False
        return numeric

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def positions(self, names: Sequence[str]) -> Ints:
        """Return where these columns are, or name the first that is absent or repeated."""
        if not names:
            return np.empty(0, np.int64)
        if len(self._positions) < len(self.names):
            counts = Counter(self.names)
            if twice := [name for name in names if counts[name] > 1]:
                raise DataError(f'{self._title} has two columns called "{twice[0]}"')
        # A long run of the table's own names is recognised without looking each one up.
        first = self._positions.get(names[0], 0)
        if self.names[first : first + len(names)] == names:
            return np.arange(first, first + len(names))
        try:
            return np.fromiter(map(self._positions.__getitem__, names), np.int64, len(names))
        except KeyError as absent:
            name = absent.args[0]
            others = {folded(other): other for other in self.names[:2000]}
            near = get_close_matches(folded(name[:80]), others, n=1, cutoff=0.75)
            some = ", ".join(f'"{other:.40}"' for other in self.names[:6])
            advice = (
                f'; did you mean "{others[near[0]]}"?' if near else f"; its columns begin {some}"
            )
            raise DataError(f'{self._title} has no column called "{name}"{advice}') from None

    def matching(self, names: Iterable[str]) -> Table:
        """Return it with these names in place of its own that differ only in case.

        A name is matched only if no other, of these or of its own, differs from it in that way.
        """
        wanted = set(names)
        absent = {folded(name): name for name in wanted.difference(self._positions)}
        unasked = self._positions.keys() - wanted if absent else ()
        if absent.keys().isdisjoint(map(folded, unasked)):
            return self
        keys = list(map(folded, self.names))
        own, others = Counter(keys), Counter(map(folded, wanted))
        new = {key: name for key, name in absent.items() if own[key] == others[key] == 1}
        renamed = dict(zip(self.names, map(new.get, keys, self.names), strict=True))
        row_names = tuple(renamed.get(name, name) for name in self.row_names)
        return replace(self, names=tuple(map(renamed.__getitem__, self.names)), row_names=row_names)

    def require_distinct_names(self) -> None:
        """Raise if two of its columns have one name."""
        if len(set(self.names)) < len(self.names):
            self.positions(self.names)

    def take(self, positions: Ints) -> Table:
        """Return the table of the columns at these positions."""
        return replace(
            self,
            names=tuple(map(self.names.__getitem__, positions.tolist())) if self.names else (),
            columns=self._in_source(positions),
            fills=None if self.fills is None else self.fills[positions],
        )

    def select(self, names: Sequence[str]) -> Table:
        """Return the table of these columns, in this order."""
        return self.take(self.positions(names))

    def without(self, names: Collection[str]) -> Table:
        """Return the table of all its other columns."""
        if not names:
            return self
        return self.take(np.flatnonzero([name not in names for name in self.names]))

    def place(self, j: int) -> Place:
        """Return what messages call a column."""
        number = None if self.vector else int(self._in_source(j))
        return Place(self.label, self.names[j] if self.names else number)

    def column(self, j: int) -> Column:
        """Return a column by its position."""
        if j not in self._read:
            column = self.source.column(int(self._in_source(j)), self.place(j))
            if self.names and (levels := self.factors.get(self.names[j])) is not None:
                declared = levels or column.categories or in_order(column.labels[0])
                column = replace(
                    column, categories=declared, ordered=bool(levels) or column.ordered
                )
            self._read[j] = column
        return self._read[j]

    def __getitem__(self, name: str) -> Column:
        return self.column(self.positions([name]).item())

    def numbers(self, name: str) -> Floats:
        """Return a column as `block` does."""
        return np.array(self.block(self.positions([name]))[:, 0], np.float64)

    def block(self, positions: Ints | None = None) -> NDArray[Any]:
        """Return these columns, or all, as an array of numbers. It may be the user's own.

        A missing cell is NaN, or its column's entry of `fills`. One that is not a number is an
        error.
        """
        if positions is None:
            if self.columns is None and self.fills is None and (X := self._whole) is not None:
                return matrices.as_dense(X)
            positions = np.arange(self.width)
        typed = self.numeric[positions]
        if len(typed) and typed.all():
            block = self.source.block(self._in_source(positions))
        else:
            block = np.empty((len(positions), self.n)).T
            for i in np.flatnonzero(~typed):
                block[:, i] = self.column(positions[i]).numbers()
            if typed.any():
                block[:, typed] = self.source.block(self._in_source(positions[typed]))
        return block if self.fills is None else matrices.with_fills(block, self.fills[positions])

    def matrix(self) -> Any:
        """Return all of it as `block` does, but leave a sparse matrix or a Dask array as one."""
        if self.columns is not None or (X := self._whole) is None:
            return self.block()
        gaps = self.fills is not None and len(self.missing[0])
        return matrices.with_fills(X, self.fills) if gaps else X  # type: ignore[arg-type]

    @cached_property
    def missing(self) -> tuple[Ints, Ints]:
        """The row and the column of each missing cell."""
        if self.columns is None and self._whole is not None:
            return matrices.missing_cells(self._whole)
        cells = [(np.empty(0, np.int64),) * 2]
        if len(typed := np.flatnonzero(self.numeric)):
            rows, columns = matrices.missing_cells(self.source.block(self._in_source(typed)))
            cells.append((rows, typed[columns]))
        for j in np.flatnonzero(~self.numeric).tolist():
            rows = np.flatnonzero(self.column(j).missing)
            cells.append((rows, np.full(len(rows), j)))
        rows, columns = map(np.concatenate, zip(*cells, strict=True))
        return rows, columns

    @cached_property
    def columns_of_numbers(self) -> Ints:
        """The positions of the columns that `block` can read."""
        readable = self.numeric.copy()
        for j in np.flatnonzero(~readable).tolist():
            with suppress(DataError):
                readable[j] = len(self.column(j).numbers())
        return np.flatnonzero(readable)

    def filled(self, fills: Floats | float) -> Table:
        """Return it with numbers, one for each column, that stand in for its missing cells."""
        table = replace(self, fills=np.broadcast_to(fills, self.width))
        known = {"missing", "_read", "_whole", "_positions"} & vars(self).keys()
        vars(table).update({name: vars(self)[name] for name in known})
        return table

    def means(self, weights: Floats) -> Floats:
        """Return the weighted mean of each column's observed cells, or 0 for other than numbers."""
        if self.columns is None and self._whole is not None:
            return matrices.observed_means(self._whole, weights, self.missing)
        numbers, means = self.columns_of_numbers, np.zeros(self.width)
        block = self.block(numbers)
        means[numbers] = matrices.observed_means(block, weights, matrices.missing_cells(block))
        return means

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def _read(self) -> dict[int, Column]:
        return {}

    @cached_property
    def _whole(self) -> Any:
        return self.source.whole()

    @property
    def _title(self) -> str:
        return "the data" if self.label == "data" else self.label

    def _in_source(self, positions: Any) -> Any:
        return positions if self.columns is None else self.columns[positions]


def folded(name: str) -> str:
    """Return what the spellings of a column's name share, whatever their case."""
    return normalize("NFC", name.strip()).casefold()
