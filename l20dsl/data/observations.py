"""An observation's responses, offsets and constants, found in a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from l20dsl.data.tables import Table
from l20dsl.data.terms.codings import evaluate
from l20dsl.data.terms.levels import find_levels, match_levels, refuse_false_factor
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError
from l20dsl.language.model import Conditional, Observation  # noqa: F401

Outcomes = Mapping[str, tuple[str, ...]]
"""For each yes-or-no response that came as text, the labels of 0 and of 1."""


def offset_of(observation: Observation, table: Table) -> Floats | None:
    """Return the offset, with a column for all of η or for each of its columns, if any."""
    if not any(predictor.offsets for predictor in observation.predictors):
        return None
    parts = [
        sum((evaluate(e, table) for e in predictor.offsets), np.zeros(table.n))
        for predictor in observation.predictors
    ]
    return np.column_stack(parts * len(observation.responses) if len(parts) > 1 else parts)


def constants_of(observation: Observation, table: Table) -> dict[str, Floats]:
    """Return the constants that have a value for each row."""
    return {name: table.numbers(column) for name, column in observation.per_row.items()}


def outcomes_of(observation: Observation, table: Table, used: Bools) -> dict[str, tuple[str, ...]]:
    """Return the two labels of each yes-or-no response that is text. The later one is 1."""
    found = {}
    for name in observation.yes_or_no:
        if not table.holds_numbers(name):
            refuse_false_factor(table, name)
            levels = found[name] = find_levels(table, name, used)
            if len(levels) != 2:
                raise DataError(
                    f'{observation.family.name} needs two levels in "{name}", but it has '
                    f"{len(levels)}: {', '.join(levels[:10])}"
                )
    return found


def responses_of(
    observation: Observation, table: Table, outcomes: Outcomes, used: Bools | None
) -> dict[str, Any]:
    """Return the responses' columns: class labels as they are, and all else as numbers."""
    if observation.labelled:
        return {observation.columns[0]: table.classes(observation.columns[0])}
    return {
        name: match_levels(table, name, outcomes[name], used).clip(min=0)
        if name in outcomes
        else table.numbers(name)
        for name in observation.columns
    }


for _name, _method in ("offset", offset_of), ("constants", constants_of), ("read", responses_of):
    setattr(Observation, _name, _method)
