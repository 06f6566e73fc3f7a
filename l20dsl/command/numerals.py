"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import numpy as np

from l20dsl.dtypes import Floats

_TRUTHS = {"true": 1.0, "false": 0.0}


class Stored(str):
    """A cell that its file holds as a value and not as text, so that any mark in it is a point."""


def _numeral(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}'’ \u00a0\u202f]\d{{3}})+|\d+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans({**dict.fromkeys(".,'’ \u00a0\u202f"), mark: ".", "−": "-"})
    for mark in _NUMERALS
}


def marks(cell: str) -> set[str]:
    """Return the decimal marks under which a cell is a number: both for 12 and for 1,234."""
    return {mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(cell)}


def is_numeral(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(marks(cell))


def proven_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that these cells call for: "," for 1,5 and "." for 0.123."""
    written = (marks(cell) for cell in cells if not isinstance(cell, Stored))
    return {mark for allowed in written if len(allowed) == 1 for mark in allowed}


def read_plain(cells: Sequence[str]) -> Floats | None:
    """Return a column whose every cell is a number as Python writes one, or is true or false."""
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        return None if "_" in "".join(cells) else values
    except ValueError:
        if all(cell.lower() in _TRUTHS for cell in cells):
            return np.array([_TRUTHS[cell.lower()] for cell in cells])
        return None


def read_marked(cell: str, mark: str) -> float | None:
    """Return the number that a cell is under this decimal mark, if it is one."""
    mark = "." if isinstance(cell, Stored) else mark
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMERALS[mark].fullmatch(cell) else None
