"""A model and a table, posed as the regression that `l20.fit` also solves."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from l20dsl.data.containers import as_table, filled_matrix, matrix_table, same_rows
from l20dsl.data.observations import (
    Outcomes,
    constants_of,
    event_of,
    offset_of,
    outcomes_of,
    responses_of,
)
from l20dsl.data.responses import Observed
from l20dsl.data.tables import Table
from l20dsl.data.terms.model_matrix import ModelMatrix, model_matrix, predictors_in
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.model import PER_ROW, Observation, Specification
from l20dsl.language.terms.predictors import column_names, dense
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.selection.options import Options
from l20dsl.selection.regression import Regression, assemble, has_intercept, sampled
from l20dsl.selection.runs import Wrap

ROW_COUNTER = "row counter"
_FILLER = "(no terms)"  # the engine needs a column, so a model of intercepts gets one of zeros
_IN_THE_MODEL = {
    "offset": 'add l20.offset("column") to a predictor',
    "constants": 'use family.given(name="column")',
    "event": 'write .observe("time", event="column")',
}


def table_for(
    model: Specification, data: Any, more: Collection[str] = ()
) -> tuple[Table, set[str]]:
    """Return the table with the model's spelling of each name, and the names that `rest` omits."""
    taken = {*model.variables, *more}
    table = as_table(data).matching(taken.union(model.excluded))
    for name in model.excluded:
        if name not in table:
            table.positions([name])  # raises, and suggests a spelling
    return table, taken


def pose(
    model: Specification, data: Any, options: dict[str, Any]
) -> tuple[Regression, Options, Wrap]:
    """Return the regression, how to search it, and what makes a `ModelFit` of its fits."""
    search = Options.taken_from(options)
    options = dict(model.options) | {k: v for k, v in options.items() if v is not None}
    per_row = {name: options.pop(name, None) for name in PER_ROW}
    missing, families = options.pop("missing", "error"), [o.family for o in model.observations]
    intercept = has_intercept(families, options.pop("intercept", True))
    model, groups = _keeping(model, options.pop("keep", ())), options.pop("groups", None)
    ridge, bounds = options.pop("ridge", 0.0), options.pop("bounds", None)
    for name in options:
        if name in _IN_THE_MODEL:
            raise DeclarationError(f"a model names its own {name}: {_IN_THE_MODEL[name]}")
        raise TypeError(f"a model's fit has no option {name!r}; see l20.fit for them")

    table, taken = table_for(model, data, [v for v in per_row.values() if isinstance(v, str)])
    same_rows(data=table, **per_row)
    per_row = {k: table.select([v]) if isinstance(v, str) else v for k, v in per_row.items()}
    given = [_observed(observation, table) for observation in model.observations]
    predictors = partial(predictors_in, table, model, taken)
    sampling, notes = sampled(predictors, given, missing, per_row)
    used = sampling.mass > 0

    refill, inputs = None, table
    if missing == "fill":
        unfilled = predictors()
        inputs = unfilled.filled(means := unfilled.means(sampling.mass))
    matrix = model_matrix(model, inputs, taken, sampling, intercept)
    matrix = matrix if matrix.names else replace(matrix, kept=(_FILLER,))
    if missing == "fill":
        fills = dict(zip(inputs.names, means.tolist(), strict=True))
        matrix = replace(matrix, recipes=replace(matrix.recipes, fills=fills))
        refill = partial(_refilled, matrix, unfilled, used) if len(unfilled.missing[0]) else None
    X = _values(matrix, inputs, used)
    if missing == "drop":
        X = filled_matrix(X, 0.0)

    outcomes = {k: v for o in model.observations for k, v in outcomes_of(o, table, used).items()}
    observed = [
        entry._replace(Y=responses_of(o, table, outcomes, used), enters=matrix.enters(o.predictors))
        for o, entry in zip(model.observations, given, strict=True)
    ]
    posed = assemble(
        X,
        observed,
        sampling,
        missing=missing,
        keep=range(len(matrix.kept)),
        groups=_groups(matrix, groups),
        intercept=intercept,
        ridge=ridge,
        bounds=bounds,
    )
    for observation, responses in zip(model.observations, posed.observed, strict=True):
        observation.check_width(responses.layout.width)
    posed.notes, posed.refill = notes, refill
    return posed, search, partial(_wrap, model, matrix, table, outcomes)


def _keeping(model: Specification, keep: Any) -> Specification:
    """Return the model with these columns dense in every predictor."""
    if hasattr(keep, "items") and all(isinstance(v, bool | np.bool_) for _, v in keep.items()):
        keep = [name for name, kept in keep.items() if kept]
    if not (names := column_names(keep, "keep")):
        return model
    observations = (
        replace(o, predictors=tuple(p + dense(names) for p in o.predictors))
        for o in model.observations
    )
    return type(model)(*observations, **dict(model.options))


def _observed(observation: Observation, table: Table) -> Observed:
    return Observed(
        observation.family,
        table.select(observation.columns),
        offset_of(observation, table),
        constants_of(observation, table),
        event=event_of(observation, table),
    ).tabulated(table.n)


def _values(matrix: ModelMatrix, table: Table, used: Bools) -> Table:
    X = np.zeros((table.n, 1)) if matrix.kept == (_FILLER,) else matrix.values(table, used)
    return matrix_table(X, table.label, matrix.names)


def _refilled(matrix: ModelMatrix, table: Table, used: Bools, mass: Floats) -> tuple[Table, None]:
    return _values(matrix, table.filled(table.means(mass)), used), None


def _groups(matrix: ModelMatrix, merged: Any) -> list[Any] | None:
    """Return a label for each column, or None if each candidate is a group of its own name."""
    labels: Any = matrix.labels
    if merged is not None:
        if not hasattr(merged, "items"):
            raise DataError("a model's groups map terms to labels, such as {'a': 'ab', 'b': 'ab'}")
        by_term: Mapping[str, Any] = {str(term): label for term, label in merged.items()}
        if unknown := by_term.keys() - set(labels):
            raise DataError(f"groups: {min(unknown)!r} is not one of the sparse terms")
        labels = [by_term.get(label, label) for label in labels]
    return None if labels == matrix.candidates else [*((name,) for name in matrix.kept), *labels]


def _wrap(
    model: Specification, matrix: ModelMatrix, table: Table, outcomes: Outcomes, fit: Fit
) -> ModelFit:
    notes = {f"P({name})": f"of {one!r}, not {zero!r}" for name, (zero, one) in outcomes.items()}
    swept = model.sparse is not None and model.sparse.rest is not None
    counters = [name for name in fit.selection.chosen if swept and _counts_rows(table, name)]
    if counters := [name for name in counters if name not in model.variables]:
        notes[ROW_COUNTER] = (
            f'"{counters[0]}" was selected, but it only counts the rows; unless their order is a '
            f"predictor, leave it out with l20.rest.without({counters[0]!r})"
        )
    termless = matrix.kept == (_FILLER,)
    return ModelFit.of(fit, model, matrix.recipes, dict(outcomes), notes, termless=termless)


def _counts_rows(table: Table, name: str) -> bool:
    """Whether a column holds consecutive whole numbers, in any order."""
    if name not in table or table.n < 5 or not table[name].holds_numbers:
        return False
    return bool((np.diff(np.sort(table[name].numbers())) == 1).all())
