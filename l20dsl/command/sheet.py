"""A table of text cells, whose columns are numbers wherever they can be read as such."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from l20dsl.command.numerals import Stored, is_numeral, proven_marks, read_marked, read_plain
from l20dsl.data.tables import Table, cell, spell
from l20dsl.data.terms.levels import in_order, refuse_false_factor
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError

ROW_NAMES = "(row)"
"""What a first column with no name is called. R and pandas write their row names there."""
_FEWEST_TO_TOTAL = 6  # with fewer rows, small whole numbers add up by chance


class Sheet(Table):
    """A file's cells. Levels and ids keep their spelling, so 007 is not 7.

    Each column's decimal mark is `decimal`, or the one that its own cells prove, or the one that
    the file proves.
    """

    def __init__(
        self, names: Sequence[str], columns: Sequence[Sequence[str]], decimal: str | None
    ) -> None:
        self._decimal = decimal
        self._cells = columns
        self._plain = [read_plain(cells) for cells in self._cells]
        self._factors: Mapping[str, list[str]] = {}
        self._sources = list(range(len(names)))
        self._numerals = {
            j
            for j, plain in enumerate(self._plain)
            if plain is None and all(is_numeral(text) for text in self._cells[j] if text)
        }
        self._lay_out([normalize("NFC", name) for name in names], len(columns[0]))

    def _lay_out(self, names: Sequence[str], n: int) -> None:
        Table.__init__(self, names, n, [])
        self.numeric = np.array(
            [
                (self._plain[j] is not None or j in self._numerals) and name not in self._factors
                for name, j in zip(names, self._sources, strict=True)
            ],
            bool,
        )

    def arranged(self, hidden: Collection[str], factors: Mapping[str, list[str]]) -> Sheet:
        """Return the sheet without some columns, and with others as factors of these levels."""
        sheet = copy.copy(self)
        sheet._factors = {
            name: levels or in_order(self.labels(name)[0]) for name, levels in factors.items()
        }
        shown = [i for i, name in enumerate(self.names) if name not in hidden]
        sheet._sources = [self._sources[i] for i in shown]
        sheet._lay_out([self.names[i] for i in shown], self.n)
        return sheet

    def text(self, name: str) -> Sequence[str]:
        """Return a column as it was written."""
        return self._cells[self._sources[self.position(name)]]

    def categories(self, name: str) -> list[str] | None:
        """Return the levels of a column that `arranged` made a factor."""
        return self._factors.get(name)

    def column(self, position: int) -> NDArray[Any]:
        """Return numbers if every cell is one, and otherwise text, with None where it is empty."""
        if self.numeric[position]:
            return self._numbers(position)
        return np.array([text or None for text in self._cells[self._sources[position]]], object)

    def block(self, positions: Ints) -> NDArray[Any]:
        """Return numeric columns side by side, or name the first empty cell."""
        return np.array([self.numbers(self.names[i]) for i in positions]).T

    def numbers(self, name: str) -> Floats:
        """Return a column as finite numbers, or name the first cell that is not one."""
        cells = self.text(name)
        if not self.holds_numbers(name):
            # Python's float would stop at the first decimal comma, and not at the stray word.
            for row, text in enumerate(cells):
                if text and not is_numeral(text):
                    raise DataError(f"{cell(row, name)} = {text!r:.60} is not a number")
        return super().numbers(name)

    def classes(self, name: str) -> NDArray[Any]:
        """Return class labels: as numbers if that keeps their spelling, and otherwise as text."""
        values, cells = self.values(name), self.text(name)
        if not self.holds_numbers(name):
            refuse_false_factor(self, name)
        elif all(spell(value) == text for value, text in zip(values.tolist(), cells, strict=True)):
            return values if (values % 1).any() else values.astype(np.int64)
        return np.array(cells)

    def labels(self, name: str) -> tuple[list[str], Ints]:
        """Return a column's distinct cells as written, and each row's place among them."""
        cells = self.text(name)
        if "" in cells:
            self.values(name)
        places: dict[str, int] = {}
        codes = [places.setdefault(normalize("NFC", text), len(places)) for text in cells]
        return list(places), np.array(codes)

    def ends_in_totals(self) -> bool:
        """Whether, in most numeric columns, the last row is the sum of those above it."""
        plain = [values for values in self._plain if values is not None]
        if self.n < _FEWEST_TO_TOTAL or not (plain or self._numerals):
            return False
        mark = self._decimal or min(self._commas, default=".")
        marked = [[read_marked(text, mark) for text in self._cells[j]] for j in self._numerals]
        columns = np.array(plain + marked, np.float64)
        with np.errstate(all="ignore"):
            sums = np.isclose(columns[:, -1], columns[:, :-1].sum(axis=1), rtol=1e-4, atol=0)
        return bool(np.mean(sums & (np.count_nonzero(columns, axis=1) > 2)) > 0.5)

    @cached_property
    def _commas(self) -> set[str]:
        """The marks proven by the columns that are not plain, where any decimal comma must be."""
        return proven_marks(chain.from_iterable(self._cells[j] for j in self._numerals))

    @cached_property
    def _marks(self) -> set[str]:
        """The marks that the whole file proves."""
        plain = (self._cells[j] for j, values in enumerate(self._plain) if values is not None)
        dotted = (text for cells in plain for text in cells if "." in text)
        return self._commas | next(filter(None, (proven_marks([text]) for text in dotted)), set())

    def _numbers(self, position: int) -> Floats:
        name, j = self.names[position], self._sources[position]
        cells, plain = self._cells[j], self._plain[j]
        if plain is not None:
            doubtful = self._decimal == "," or (self._decimal is None and "," in self._commas)
            if not doubtful or "." not in "".join(cells):
                return plain
        mark = self._decimal or self._mark(name, cells)
        values = [read_marked(text, mark) if text else np.nan for text in cells]
        if None in values:
            row = values.index(None)
            raise DataError(
                f"{cell(row, name)} = {cells[row]!r:.60} is not a number with {mark!r} as the "
                "decimal mark"
            )
        return np.array(values)

    def _mark(self, name: str, cells: Sequence[str]) -> str:
        written = ((row, text) for row, text in enumerate(cells) if not isinstance(text, Stored))
        marked = [row for row, text in written if "," in text or "." in text]
        if not marked:
            return "."
        own = next(filter(None, (proven_marks([cells[row]]) for row in marked)), None)
        if len(proven := own or self._marks) == 1:
            return min(proven)
        raise DataError(
            f"{cell(marked[0], name)} = {cells[marked[0]]!r:.60} is ambiguous, since its mark may "
            "be decimal or may group thousands; pass --decimal , or --decimal ."
        )
