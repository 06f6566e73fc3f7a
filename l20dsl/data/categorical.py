"""Responses that are labels: unordered classes, and ordered levels."""

from __future__ import annotations

from typing import Any

import numpy as np

from l20dsl.data.cells import Column
from l20dsl.data.levels import find_levels, match_levels
from l20dsl.data.tables import Table
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import spell


def one_hot(Y: Table, labels: Any, codes: Ints, counted: Bools, classes: Any) -> tuple[Any, Floats]:
    """Return the classes, by default those of the rows counted, and y as (1, classes, n)."""
    if classes is None:
        classes = labels[np.unique(codes[counted])]
        if len(classes) < 2:
            raise DataError(f"Y needs at least two classes, but it has only {classes.tolist()}")
    position = {label: j for j, label in enumerate(classes.tolist())}
    spellings = {spell(label): j for label, j in position.items()}
    known = [position.get(label, spellings.get(spell(label), -1)) for label in labels.tolist()]
    places = np.array(known)[codes]
    if (unseen := counted & (places < 0)).any():
        row = int(unseen.argmax())
        raise DataError(
            f"{Y.place(0).cell(row)} = {labels.tolist()[codes[row]]!r} is not among the classes "
            f"{classes.tolist()}"
        )
    return classes, 1.0 * (places.clip(min=0) == np.arange(len(classes))[:, None])[None]


def ranks(Y: Table, counted: Bools, levels: Any) -> tuple[tuple[Any, ...], Floats]:
    """Return each response's levels, unless they are given, and y as their ranks, (q, 1, n)."""
    columns = [Y.column(r) for r in range(Y.width)]
    levels = levels or tuple(map(_ordered_levels, columns, counted))
    places = [
        match_levels(column, [spell(level) for level in own.tolist()], rows).clip(min=0)
        for column, own, rows in zip(columns, levels, counted, strict=True)
    ]
    return levels, np.array(places, np.float64)[:, None]


def _ordered_levels(column: Column, counted: Bools) -> Any:
    if column.ordered:
        levels = np.array(find_levels(column, counted))
    elif column.kind == "numbers":
        values = column.numbers()
        if (wrong := ~column.missing & (np.isinf(values) | (values != np.floor(values)))).any():
            raise DataError(f"{column.show(wrong)} is not a whole number, as a level must be")
        levels = np.unique(values[counted]).astype(np.int64)
    else:
        raise DataError(
            f"the levels of {column.place} have no stated order; make it an ordered categorical"
        )
    if len(levels) < 2:
        raise DataError(f"{column.place} needs at least two levels, but has only {levels.tolist()}")
    return levels
