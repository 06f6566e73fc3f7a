"""The levels of a factor: finding them, ordering them, and matching new data to them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

from l20dsl.data.tables import Table, cell
from l20dsl.dtypes import Bools, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.expressions import quoted

_MEASUREMENT = re.compile(r"[-+−(<>~$€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-\s%$€£¥)*]*")
_GAPS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "-", "?"})
_TRUTHS = {"false": 0.0, "true": 1.0}
_MANY = 20


def _value(level: str) -> float | None:
    """Return the number that a level stands for, if any."""
    try:
        value = float(level)
    except ValueError:
        return _TRUTHS.get(level.lower())
    return value if math.isfinite(value) and "_" not in level else None


def _meaning(level: str) -> float | str:
    """Return what the spellings of one level share: its number, or its text with joined accents."""
    value = _value(level)
    return normalize("NFC", level) if value is None else value


def in_order(levels: Sequence[str]) -> list[str]:
    """Sort levels by value if all are numbers, and otherwise alphabetically, whatever the case."""
    if all(_value(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (_value(level), level))
    return sorted(levels, key=lambda level: (level.casefold(), level))


def find_levels(
    table: Table, name: str, used: Bools, order: Sequence[str] | None = None
) -> tuple[str, ...]:
    """Return the levels of the rows in use: in `order`, or the column's own, or else sorted."""
    order = order or table.categories(name)
    if order is not None:
        return tuple(order[i] for i in np.unique(match_levels(table, name, order, used)[used]))
    labels, codes = table.labels(name)
    return tuple(in_order([labels[i] for i in np.unique(codes[used])]))


def match_levels(table: Table, name: str, levels: Sequence[str], used: Bools | None) -> Ints:
    """Return each row's place among the levels. Only a row not in use may have none, as −1.

    A number matches however it is written, so that 1, 1.0 and "1" are one level.
    """
    labels, codes = table.labels(name)
    exact = {level: i for i, level in enumerate(levels)}
    by_meaning = {_meaning(level): i for level, i in exact.items()}
    known = [exact.get(label, by_meaning.get(_meaning(label), -1)) for label in labels]
    places = np.array(known)[codes]
    unseen = places < 0 if used is None else (places < 0) & used
    if unseen.any():
        row = int(unseen.argmax())
        shown = ", ".join(levels[:_MANY]) + ", …" * (len(levels) > _MANY)
        raise DataError(
            f"{cell(row, name)} = {labels[codes[row]]!r:.60} is not among the levels ({shown})"
        )
    return places


def refuse_false_factor(table: Table, name: str) -> None:
    """Raise if a column that nobody declared a factor is dates, flawed numbers, or misspelt."""
    if table.categories(name) is not None:
        return
    advice = f"if it is a factor, write C({quoted(name)})"
    if (dtype := table.values(name).dtype).kind in "cmM":
        raise DataError(f'"{name}" holds {dtype}; convert it to real numbers or, {advice}')
    labels, codes = table.labels(name)
    if all(label.isdecimal() for label in labels):
        return
    _refuse_misspelling(name, labels, codes, advice)
    # Truth values beside a word are a column of 0 and 1 with a flaw, but alone they are two levels.
    truths = _TRUTHS if any(label.lower() not in _TRUTHS for label in labels) else {}
    plain = [normalize("NFKC", label[:80]).lower() for label in labels]
    numeric = np.array([bool(_MEASUREMENT.fullmatch(text)) or text in truths for text in plain])
    words = ~numeric & [label.strip().lower() not in _GAPS for label in labels]
    if not numeric.any() or numeric[codes].sum() < words[codes].sum():
        return
    for flawed in ~numeric, np.array([_value(label) is None for label in labels]):
        if flawed.any():
            row = int(flawed[codes].argmax())
            raise DataError(
                f"{cell(row, name)} = {labels[codes[row]]!r:.60} is not a number, in a column of "
                f"numbers; mend it or, {advice}"
            )
    raise DataError(f'"{name}" holds numbers as text; convert them or, {advice}')


def _refuse_misspelling(name: str, labels: list[str], codes: Ints, advice: str) -> None:
    """Raise if a level seen once is a common one in another case or width, or with a full stop."""
    counts = np.bincount(codes).tolist()
    keys = [normalize("NFKC", label).casefold().strip(" .") for label in labels]
    # Short codes, such as the genotypes AA and Aa, differ by case on purpose.
    common = {key: i for i, key in enumerate(keys) if counts[i] > 2 and len(key) > 2}
    for i, key in enumerate(keys):
        if counts[i] == 1 and key in common:
            raise DataError(
                f"{cell(int((codes == i).argmax()), name)} = {labels[i]!r:.60} looks like a "
                f"misspelling of {labels[common[key]]!r:.60}; mend it or, {advice}"
            )


def refuse_identifier(name: str, levels: int, rows: int) -> None:
    """Raise if a factor that `rest` swept up has a level for every row, or for most of many."""
    if levels == rows > 2 or levels > max(rows / 2, _MANY):
        raise DataError(
            f'"{name}" has {levels} distinct values in {rows} rows, so it looks like an id; '
            f"leave it out with l20.rest.without({name!r})"
        )
