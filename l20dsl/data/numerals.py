"""Numbers as people write them: with a decimal point or comma, and perhaps grouped digits."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

GAPS = frozenset(
    {"NA", "N/A", "na", "n/a", "NaN", "nan", "NULL", "null", ".", r"\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
)
"""What programs write for a missing number. Among words, each is a word."""
TRUTHS = {"false": 0.0, "true": 1.0}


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
    return bool(_NUMERALS["."].fullmatch(cell) or _NUMERALS[","].fullmatch(cell))


def own_mark(cells: Iterable[str]) -> str | None:
    """Return the first decimal mark that a cell calls for: "," for 1,5 and "." for 0.123."""
    marked = (marks(cell) for cell in cells if "." in cell or "," in cell)
    return next((min(allowed) for allowed in marked if len(allowed) == 1), None)


def proven_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """Return the decimal marks that the columns of numerals among these call for."""
    proven: set[str] = set()
    for cells in columns:
        mark = own_mark(cells)
        if mark and mark not in proven and all(not c or c in GAPS or is_numeral(c) for c in cells):
            proven.add(mark)
    return proven


def read_marked(cell: str, mark: str) -> float | None:
    """Return the number that a cell is under this decimal mark, if it is one."""
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMERALS[mark].fullmatch(cell) else None
