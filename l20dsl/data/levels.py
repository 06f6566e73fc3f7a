"""The levels of a factor: finding them, ordering them, and matching new data to them."""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from l20dsl.data.cells import Column, level_name
from l20dsl.data.numerals import GAPS, TRUTHS
from l20dsl.dtypes import Bools, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.expressions import quoted

_MEASUREMENT = re.compile(r"[-+−(<>~$€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-\s%$€£¥)*]*")
_BAND = re.compile(r"[<>≤≥].*\d.*|.*\d[%$€£¥\s]*(?:[-–]|to)[<\s$€£¥]*\d.*|.*\d\s*\+")
_CLOCK = r"\d\d?:\d\d:\d\d[\d.]*"
_DATED = {
    "datetimes": re.compile(
        r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d"
        rf"|\d\d?[- ][A-Za-z]{{3,9}}[- ]\d{{4}}|[A-Za-z]{{3,9}} \d\d?, \d{{4}})([ T]\d.*)?|{_CLOCK}"
    ),
    "durations": re.compile(rf"-?\d+ days?,? \+?{_CLOCK}"),
}
_NOT_WORDS = {*map(str.lower, GAPS), "none", "-", "?"}
_MANY = 20
_MOST_BANDS = 12  # more values than this beside a "<5" are measurements with a detection limit


def _value(level: str) -> float | None:
    """Return the number that a level stands for, if any."""
    try:
        value = float(level)
    except ValueError:
        return TRUTHS.get(level.lower())
    return value if math.isfinite(value) and "_" not in level else None


def _meaning(level: str) -> float | str:
    """Return what the spellings of one level share: its number, its date, or its bare text."""
    if (value := _value(level)) is not None:
        return value
    try:
        return level_name(dt.datetime.fromisoformat(level))
    except (ValueError, OverflowError):
        return normalize("NFC", level.strip())


def in_order(levels: Sequence[str]) -> list[str]:
    """Sort levels by value if all are numbers, and otherwise alphabetically, whatever the case."""
    if all(_value(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (_value(level), level))
    return sorted(levels, key=lambda level: (level.casefold(), level))


def find_levels(column: Column, used: Bools, order: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the levels of the rows in use: in `order`, or the column's own, or else sorted."""
    used, declared = used & ~column.missing, order or column.categories
    if declared is not None:
        return tuple(declared[i] for i in np.unique(match_levels(column, declared, used)[used]))
    labels, codes = column.labels
    return tuple(in_order([labels[i] for i in np.unique(codes[used])]))


def match_levels(column: Column, levels: Sequence[str], used: Bools | bool = True) -> Ints:
    """Return each row's place among the levels, or −1 if it is missing or new and not used.

    A number matches however it is written, so that 1, 1.0 and "1" are one level.
    """
    labels, codes = column.labels
    exact = {level: i for i, level in enumerate(levels)}
    by_meaning = {_meaning(level): i for level, i in exact.items()}
    known = [exact.get(label, by_meaning.get(_meaning(label), -1)) for label in labels]
    places = np.array([*known, -1])[codes]
    if (unseen := (places < 0) & (codes >= 0) & used).any():
        row = int(unseen.argmax())
        shown = ", ".join(levels[:_MANY]) + ", …" * (len(levels) > _MANY)
        raise DataError(
            f"{column.place.cell(row)} = {labels[codes[row]]!r:.60} is not among the levels "
            f"({shown})"
        )
    return places


def refuse_false_factor(column: Column) -> None:
    """Raise if a column that nobody declared a factor is dates, flawed numbers, or misspelt."""
    if column.categories is not None:
        return
    if column.fault:
        raise DataError(column.fault)
    kind = column.kind
    if kind == "text":
        labels = [label for label in column.labels[0] if label.lower() not in _NOT_WORDS]
        dated = (k for k, form in _DATED.items() if labels and all(map(form.fullmatch, labels)))
        kind = next(dated, kind)
    if kind != "text":
        raise DataError(
            f"{column.place} holds {kind}; convert them to numbers or, {_advice(column)}"
        )
    if refuse_flawed_labels(column):
        raise DataError(f"{column.place} holds numbers as text; convert them or, {_advice(column)}")


def refuse_flawed_labels(column: Column) -> bool:
    """Raise for a misspelt label, or a word among numbers. Returns whether all are measurements."""
    labels, codes = column.labels
    if column.categories is not None or all(label.isdecimal() for label in labels):
        return False
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    _refuse_misspelling(column, counts.tolist())
    # Truth values beside a word are a column of 0 and 1 with a flaw, but alone they are two levels.
    truths = TRUTHS if any(label.lower() not in TRUTHS for label in labels) else {}
    plain = [normalize("NFKC", label[:80]).lower() for label in labels]
    numeric = np.array([bool(_MEASUREMENT.fullmatch(text)) or text in truths for text in plain])
    words = ~numeric & [text not in _NOT_WORDS for text in plain]
    if not numeric.any() or counts[numeric].sum() < counts[words].sum():
        return False
    unread = np.array([_value(label) is None for label in labels])
    bands = unread & [bool(_BAND.fullmatch(text)) for text in plain]
    others = [plain[i] for i in np.flatnonzero(numeric & ~bands)]
    counted = len(labels) <= _MOST_BANDS and all(map(str.isdecimal, others))
    if not others or (counted and counts[bands].sum() > 1):  # such as 0, 1, 2-4 and >4
        return False
    for flawed in ~numeric, unread:
        if flawed.any():
            raise DataError(
                f"{column.show(np.append(flawed, False)[codes])} is not a number, in a column of "
                f"numbers; mend it or, {_advice(column)}"
            )
    return True


def _advice(column: Column) -> str:
    return f"if it is a factor, write C({quoted(str(column.place.key))})"


def _refuse_misspelling(column: Column, counts: list[int]) -> None:
    """Raise if a level seen once is a common one in another case or width, or with a full stop."""
    labels, codes = column.labels
    keys = [" ".join(normalize("NFKC", label).casefold().split()).strip(" .\0") for label in labels]
    # Short codes, such as the genotypes AA and Aa, differ by case on purpose.
    common = {key: i for i, key in enumerate(keys) if counts[i] > 2 and len(key) > 2}
    for i, key in enumerate(keys):
        if counts[i] == 1 and key in common:
            raise DataError(
                f"{column.show(codes == i)} looks like a misspelling of "
                f"{labels[common[key]]!r:.60}; mend it or, {_advice(column)}"
            )


def refuse_identifier(name: str, levels: int, rows: int) -> None:
    """Raise if a factor that `rest` swept up has a level for every row, or for most of many."""
    if levels == rows > 2 or levels > max(rows / 2, _MANY):
        raise DataError(
            f'"{name}" has {levels} distinct values in {rows} rows, so it looks like an id; '
            f"leave it out with l20.rest.without({name!r})"
        )
