"""An observation's responses, offsets, constants and events, found in a table."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from l20dsl.data.containers import as_table, matrix_table
from l20dsl.data.levels import (
    find_levels,
    match_levels,
    refuse_false_factor,
    refuse_flawed_labels,
)
from l20dsl.data.tables import Table
from l20dsl.data.terms.codings import evaluate
from l20dsl.dtypes import Bools
from l20dsl.errors import DataError
from l20dsl.language.model import Observation

Outcomes = Mapping[str, tuple[str, ...]]
"""For each yes-or-no response that came as text, the labels of 0 and of 1."""


def offset_of(observation: Observation, table: Table) -> Table | None:
    """Return the offset, with a column for all of η or for each of its columns, if any."""
    predictors = observation.predictors
    if not any(predictor.offsets for predictor in predictors):
        return None
    parts = [sum((evaluate(e, table) for e in p.offsets), np.zeros(table.n)) for p in predictors]
    names = [" + ".join(e.column or e.text for e in p.offsets) or "0" for p in predictors]
    copies = len(observation.responses) if len(parts) > 1 else 1
    return matrix_table(np.column_stack(parts * copies), table.label, tuple(names * copies))


def constants_of(observation: Observation, table: Table) -> dict[str, Table]:
    """Return the constants that have a value for each row."""
    return {name: table.select([column]) for name, column in observation.per_row.items()}


def event_of(observation: Observation, table: Table) -> Table | None:
    """Return the columns that say which responses are not censored, if any."""
    return table.select(observation.events) if observation.events else None


def outcomes_of(observation: Observation, table: Table, used: Bools) -> dict[str, tuple[str, ...]]:
    """Return the two labels of each yes-or-no response that is text. The later one is 1."""
    if observation.labelled and (column := table[observation.columns[0]]).kind == "text":
        refuse_flawed_labels(column)
    found = {}
    for name in observation.yes_or_no:
        if not (column := table[name]).holds_numbers:
            refuse_false_factor(column)
            levels = found[name] = find_levels(column, used)
            if len(levels) != 2:
                raise DataError(
                    f'{observation.family.name} needs two levels in "{name}", but it has '
                    f"{len(levels)}: {', '.join(levels[:10])}"
                )
    return found


def responses_of(
    observation: Observation, table: Table, outcomes: Outcomes, used: Bools | None
) -> Table:
    """Return the responses' columns, with 0 and 1 in place of the labels in `outcomes`."""
    if outcomes.keys().isdisjoint(observation.columns):
        return table.select(observation.columns)
    columns = {}
    for name in observation.columns:
        if name in outcomes:
            places = match_levels(table[name], outcomes[name], True if used is None else used)
            columns[name] = np.where(table[name].missing, np.nan, places.clip(min=0))
        else:
            columns[name] = table.numbers(name)
    return as_table(columns)
