"""One column's cells, which mean the same whichever container held them."""

from __future__ import annotations

import datetime as dt
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.numerals import is_numeral
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import spell

NUMERIC_KINDS = "fiub"
_KINDS = {"M": "datetimes", "m": "durations", "c": "complex numbers", "V": "records"}
_TYPES: dict[str, Any] = {
    "datetimes": dt.date | dt.time | np.datetime64,
    "durations": dt.timedelta | np.timedelta64,
    "numbers": Real | Decimal | np.bool_,
}
_FOR_WORDS = {"X": "; l20.Model takes factors", "Y": "; for labels use families.multinomial"}


class Place(NamedTuple):
    """A column, as messages name it: its table's label, and its name, number or neither."""

    label: str
    key: str | int | None

    def cell(self, row: int) -> str:
        """Name one of its cells."""
        key = f'"{self.key}"' if isinstance(self.key, str) else self.key
        return f"{self.label}[{row}]" if key is None else f"{self.label}[{row}, {key}]"

    def __str__(self) -> str:
        if isinstance(self.key, str):
            return f'"{self.key}"'
        return self.label if self.key is None else f"{self.label}[:, {self.key}]"


@dataclass(frozen=True, eq=False)
class Column:
    """A vector in its own type. None, NaN, NaT, pandas' NA and blank text are missing.

    `categories` has the levels, in order, if its type makes it a factor. `written` has the text
    that its numbers were read from, which is what names a level, so that 007 is not 7.
    """

    values: NDArray[Any]
    place: Place
    categories: list[str] | None = None
    ordered: bool = False  # whether the order of the categories is a ranking
    written: Column | None = None
    fault: str | None = None  # why its numerals could not be read as numbers

    @cached_property
    def distinct(self) -> tuple[list[Any], Ints]:
        """Its distinct values, and each row's place among them, which is −1 where it is missing."""
        if self.values.dtype.kind in NUMERIC_KINDS + "mM":
            found, codes = np.unique(self.values, return_inverse=True)
            seen = list(found) if found.dtype.kind in "mM" else found.tolist()
        else:
            first: dict[Any, int] = {}
            try:
                codes = np.array([first.setdefault(v, len(first)) for v in self.values.tolist()])
            except TypeError:
                raise DataError(f"{self.place} must hold one number or label in each row") from None
            seen = list(first)
        places: dict[Any, int] = {}
        merged = [-1 if v is None else places.setdefault(v, len(places)) for v in map(clean, seen)]
        return list(places), np.array(merged)[codes]

    @cached_property
    def missing(self) -> Bools:
        """Which of its cells are missing."""
        if self.values.dtype.kind in NUMERIC_KINDS + "mMc":
            return np.isnan(self.values)
        return self.distinct[1] < 0

    @cached_property
    def kind(self) -> str:
        """What it holds: "numbers", "text", "datetimes", "durations" or something stranger."""
        if (kind := self.values.dtype.kind) in NUMERIC_KINDS or kind in _KINDS:
            return _KINDS.get(kind, "numbers")
        types = set(map(type, self.distinct[0])) or {float}
        kinds = {next((k for k, t in _TYPES.items() if issubclass(c, t)), "text") for c in types}
        return kinds.pop() if len(kinds) == 1 else "text"

    @property
    def holds_numbers(self) -> bool:
        """Whether it holds numbers or booleans, and its type does not make it a factor."""
        return self.categories is None and self.kind == "numbers"

    def numbers(self) -> Floats:
        """Return it as numbers, with NaN where it is missing, or name a cell that is not one."""
        if self.values.dtype.kind in NUMERIC_KINDS:
            return self.values.astype(np.float64)
        if self.fault:
            raise DataError(self.fault)
        if self.kind not in ("numbers", "text"):
            raise DataError(f"{self.place} holds {self.kind}; convert them to real numbers")
        values, codes = self.distinct
        numbers = [*map(_as_number, values), np.nan]
        if wrong := [i for i, number in enumerate(numbers) if number is None]:
            # Among numerals with a decimal comma, the stray word is the one at fault.
            i = next((i for i in wrong if not is_numeral(str(values[i]))), wrong[0])
            advice = _FOR_WORDS.get(self.place.label, "")
            raise DataError(f"{self.show(codes == i)} is not a number{advice}")
        return np.array(numbers)[codes]

    @cached_property
    def labels(self) -> tuple[list[str], Ints]:
        """Its distinct values as text, and each row's place among them, or −1."""
        values, codes = (self.written or self).distinct
        places: dict[str, int] = {}
        merged = [places.setdefault(level_name(value), len(places)) for value in values]
        return list(places), np.where(self.missing, -1, np.array([*merged, -1])[codes])

    def classes(self) -> tuple[NDArray[Any], Ints]:
        """Return its sorted distinct values, in their own type, and each row's place, or −1."""
        values, codes = self.distinct
        if self.written is not None and {*map(spell, values)} != {*self.labels[0]}:
            values, codes = self.labels
        elif (self.written or self.missing.any()) and all(map(_is_whole, values)):
            # They are floats only because they were text, or to hold a NaN.
            values = list(map(int, values))
        if infinite := [i for i, v in enumerate(values) if type(v) is float and np.isinf(v)]:
            raise DataError(f"{self.show(codes == infinite[0])} is not finite")
        try:
            order = sorted(range(len(values)), key=values.__getitem__)
        except TypeError:
            kinds = " and ".join(sorted({type(value).__name__ for value in values}))
            raise DataError(
                f"the labels of {self.place} mix {kinds}, which have no order"
            ) from None
        ordered = [values[i] for i in order]
        plain = all(isinstance(value, str | int | float | np.generic) for value in ordered)
        labels = np.array(ordered) if plain else np.fromiter(ordered, object)
        return labels, np.append(np.argsort(order), -1)[codes]

    def show(self, rows: Bools) -> str:
        """Name the first of these cells, with its value."""
        row = int(rows.argmax())
        values, codes = (self.written or self).distinct
        return f"{self.place.cell(row)} = {values[codes[row]]!r:.60}"


def clean(value: Any) -> Any:
    """Return a cell's value, or None if it is missing. Text loses its padding."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str):
        return normalize("NFC", value.strip()) or None
    try:
        return None if value != value else value
    except (TypeError, ValueError):  # pandas.NA has no truth value
        return None


def level_name(value: Any) -> str:
    """Spell a value as a level, in the same way for each library's dates and durations."""
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, dt.date | np.datetime64):
        return str(np.datetime_as_string(np.array(value, "M8[us]"), unit="auto"))
    if isinstance(value, dt.timedelta | np.timedelta64):
        return str(np.timedelta64(value).astype("m8[us]").item())
    return spell(value)


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()


def _as_number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
