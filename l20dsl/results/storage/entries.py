"""Parsed JSON or TOML, read with its types checked. An error names the entry at fault."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from l20dsl.dtypes import Floats

T = TypeVar("T")

_NOT_FINITE = ("nan", "inf", "-inf")
_KINDS = {
    dict: "a table",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a whole number",
}
_LARGEST = 2**53


class Malformed(ValueError):
    """An entry is absent, or is not what its place calls for."""


def plain(value: Any) -> Any:
    """Return nested data as strict JSON can hold it, with "nan", "inf" and "-inf" as text."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "if" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Entry:
    """A value, and the keys that lead to it."""

    value: Any
    place: str = ""

    def require(self, holds: object, wanted: str) -> None:
        """Raise, saying what the entry must be, unless a condition holds."""
        if not holds:
            raise Malformed(f"{self.place or 'the file'} must be {wanted}")

    def of(self, kind: type[T]) -> T:
        """Return the value, which must be of this type."""
        self.require(type(self.value) is kind, _KINDS[kind])
        return self.value

    def get(self, key: str, default: Any = None) -> Entry:
        """Return an entry of a table, or `default` in its place."""
        return Entry(self.of(dict).get(key, default), f"{self.place}.{key:.60}".lstrip("."))

    def __getitem__(self, key: str) -> Entry:
        if key not in self.of(dict):
            raise Malformed(f"{self.get(key).place} is missing")
        return self.get(key)

    def only(self, keys: Collection[str]) -> Entry:
        """Return this table, once it is known to have no other keys."""
        for key in self.of(dict):
            if key not in keys:
                raise Malformed(f"{self.get(key).place} is unknown; the keys are {', '.join(keys)}")
        return self

    def pairs(self) -> list[tuple[str, Entry]]:
        """Return a table's keys and entries."""
        return [(key, self[key]) for key in self.of(dict)]

    def each(self) -> list[Entry]:
        """Return a list's entries."""
        return [Entry(value, f"{self.place}[{i}]") for i, value in enumerate(self.of(list))]

    def optional(self, read: Callable[[Entry], T]) -> T | None:
        """Return None for null, and otherwise what `read` makes of the entry."""
        return None if self.value is None else read(self)

    def text(self) -> str:
        """Return text."""
        return self.of(str)

    def texts(self) -> tuple[str, ...]:
        """Return a list of text."""
        self.require(set(map(type, self.of(list))) <= {str}, "a list of text")
        return tuple(self.value)

    def count(self, below: int = _LARGEST) -> int:
        """Return a whole number from 0 up to, but not including, `below`."""
        self.require(0 <= self.of(int) < below, f"from 0 to {below - 1}")
        return self.value

    def number(self) -> float:
        """Return a number, which need not be finite."""
        value = self.value
        whole = type(value) is int and abs(value) <= _LARGEST
        self.require(whole or type(value) is float or value in _NOT_FINITE, "a number")
        return float(value)

    def numbers(self) -> tuple[float, ...]:
        """Return a list of numbers."""
        return tuple(entry.number() for entry in self.each())

    def array(self, *shape: int, finite: bool = False) -> Floats:
        """Return nested lists of numbers, of exactly this shape."""
        self.require(len(self.of(list)) == shape[0], f"a list of {shape[0]}")
        cells = [row.array(*shape[1:]) for row in self.each()] if shape[1:] else self.numbers()
        array = np.array(cells, np.float64).reshape(shape)
        self.require(not finite or np.isfinite(array).all(), "finite")
        return array
