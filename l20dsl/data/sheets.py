"""What files add to a table: titles above the header, and numbers that are written as text."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.cells import Column, Place
from l20dsl.data.numerals import GAPS, TRUTHS, is_numeral, own_mark, proven_marks, read_marked
from l20dsl.data.tables import Container, Table, folded
from l20dsl.dtypes import Bools, Ints
from l20dsl.errors import DataError

ROW_NAMES = "(row)"
"""What a first column with no name is called. R and pandas write their row names there."""
TITLE_ROWS = 100
"""How far down the header is looked for."""
_FEWEST_TO_TOTAL = 6  # with fewer rows, small whole numbers add up by chance
_SAMPLED = 40  # columns, which are enough to tell a row of totals


class Uncalculated(NamedTuple):
    """A workbook's cell that has a formula, but no value saved with it."""

    address: str

    def error(self) -> DataError:
        """Return the error for reading it."""
        return DataError(
            f"cell {self.address} has a formula that was never calculated; open the workbook in a "
            "spreadsheet program and save it again"
        )


class Sheet(Container):
    """A file's columns, in which text is read as numbers wherever all of it can be.

    Each column's decimal mark is `decimal`, or the one that its own cells prove, or the one that
    the file proves. `proven` has the marks of the cells that were read as numbers already. If the
    file has `types`, its text of digits alone stays text, as it does in a frame.
    """

    def __init__(
        self,
        cells: Container,
        decimal: str | None,
        proven: Collection[str] = (),
        types: bool = False,
    ) -> None:
        self._cells, self._decimal, self._proven, self._types = cells, decimal, proven, types
        self.shape = cells.shape

    @cached_property
    def numeric(self) -> Bools:
        return self._cells.numeric

    def block(self, columns: Ints) -> NDArray[Any]:
        return self._cells.block(columns)

    def column(self, j: int, place: Place) -> Column:
        column = self._cells.column(j, place)
        if self.numeric[j] or column.categories is not None or column.kind != "text":
            return column
        values, codes = column.distinct
        for value in values:
            if isinstance(value, Uncalculated):
                raise value.error()
        texts = [value for value in values if isinstance(value, str) and value not in GAPS]
        stored = [value for value in values if not isinstance(value, str)]
        if not (texts or stored) or not all(isinstance(value, int | float) for value in stored):
            return column
        if all(text.lower() in TRUTHS for text in texts):
            read: dict[str, Any] = {text: TRUTHS[text.lower()] for text in texts}
        elif all(map(is_numeral, texts)) and not (self._types and all(map(str.isdecimal, values))):
            try:
                read = self._numerals(column, texts)
            except DataError as error:  # which does not matter if they are labels
                return replace(column, fault=str(error))
        else:
            return column
        numbers = [read.get(v, np.nan) if isinstance(v, str) else v for v in values]
        return Column(np.array([*numbers, np.nan])[codes], place, written=column)

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the whole file proves."""
        untyped = np.flatnonzero(~self.numeric).tolist()
        columns = (self._cells.column(j, Place("", j)) for j in untyped)
        texts = ([v for v in c.distinct[0] if isinstance(v, str)] for c in columns)
        return {*self._proven, *proven_marks(texts)}

    def _numerals(self, column: Column, texts: list[str]) -> dict[str, float | None]:
        def first(text: str) -> str:
            values, codes = column.distinct
            return column.show(codes == values.index(text))

        mark = self._decimal or own_mark(texts)
        if mark is None and (marked := [text for text in texts if "." in text or "," in text]):
            if len(self.marks) > 1 or (not self.marks and "," in "".join(marked)):
                raise DataError(
                    f"{first(marked[0])} is ambiguous, since its mark may be decimal or may group "
                    "thousands; pass --decimal , or --decimal ."
                )
            mark = min(self.marks, default=None)
        numbers = {text: read_marked(text, mark or ".") for text in texts}
        for text in (text for text, number in numbers.items() if number is None):
            raise DataError(f"{first(text)} is not a number with {mark!r} as the decimal mark")
        return numbers


def names_found(row: Sequence[str], expected: Collection[str]) -> int:
    """Return how many of the expected names, which are `folded`, a row of stripped cells holds."""
    return len({*folded("\0".join(row)).split("\0")}.intersection(expected))


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """Return which of a file's first rows is its header. None of them is empty."""
    candidates = rows[: min(TITLE_ROWS, max(len(rows) - 1, 1))]
    matches = [(names_found(row, expected), sum(map(bool, row))) for row in candidates]
    if matches and max(matches)[0]:
        return matches.index(max(matches))
    # A title stops short of the last column, and is mostly empty or sits above other words.
    used = {j for row in rows for j, cell in enumerate(row) if cell}
    for i, row in enumerate(rows[:-1]):
        short = not any(row[max(used) :])
        mostly_empty = 2 * sum(map(bool, row)) <= len(used)
        if not (short and (mostly_empty or not any(map(is_numeral, rows[i + 1])))):
            return i
    return 0


def below_header(header: Sequence[str], cells: Container) -> Table:
    """Return the table of these cells, without the columns that have neither name nor value."""
    names = [*header, *[""] * cells.shape[1]][: cells.shape[1]]
    table, shown = Table(cells, "data", tuple(names)), list[int]()
    for j, name in enumerate(names):
        if not name and table.column(j).missing.all():
            continue
        if not name and shown:
            column = table.column(j)
            value = (column.written or column).labels[0][column.labels[1][~column.missing][0]]
            raise DataError(
                f"row {(~column.missing).argmax() + 1} has {value!r:.40} in column {j + 1}, which "
                "has no name; is there a stray separator?"
            )
        shown.append(j)
    own = tuple(names[j] or ROW_NAMES for j in shown)
    row_names = (ROW_NAMES,) if own[0] == ROW_NAMES else ()
    return replace(table, names=own, columns=np.array(shown), row_names=row_names)


def ends_in_totals(table: Table) -> bool:
    """Whether, in most columns of numbers, the last row is the sum of those above it."""
    numbers = table.columns_of_numbers
    columns = table.block(numbers[:: 1 + len(numbers) // _SAMPLED])
    if table.n < _FEWEST_TO_TOTAL or not columns.size:
        return False
    with np.errstate(all="ignore"):
        above = columns[:-1]
        sums = np.isclose(columns[-1], above.sum(axis=0, where=~np.isnan(above)), 1e-4, atol=0)
    return bool(np.mean(sums & ((columns != 0).sum(axis=0) > 2)) > 0.5)
