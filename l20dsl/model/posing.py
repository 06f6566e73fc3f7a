"""A model and a table, posed as the regression that `l20.fit` also solves."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from l20dsl.data.observations import Outcomes, outcomes_of
from l20dsl.data.sampling import Sampling
from l20dsl.data.tables import Table, as_table
from l20dsl.data.terms.design import Design, Planner
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Shape
from l20dsl.language.model import Observation, Specification
from l20dsl.language.terms.predictors import column_names, dense
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.selection.regression import Observed, Regression, regression
from l20dsl.selection.runs import Wrap

ROW_COUNTER = "row counter"
_FILLER = "(no terms)"  # the engine needs a column, so a model of intercepts gets one of zeros


def plan(
    model: Specification,
    table: Table,
    weights: Floats | None = None,
    taken: Collection[str] = (),
    intercept: bool = True,
) -> Design:
    """Return the columns that a model's terms expand to. `rest` also leaves out those `taken`."""
    weights = np.ones(table.n) if weights is None else weights
    planner = Planner(table, weights, {*model.variables, *taken}, intercept)
    return planner.design(model.predictors)


def pose(
    model: Specification,
    data: Any,
    *,
    weights: Any = None,
    repeats: Any = None,
    clusters: Any = None,
    intercept: bool = True,
    ridge: float = 0.0,
    keep: Any = (),
    groups: Mapping[str, Any] | None = None,
    offset: None = None,
    constants: None = None,
    **unknown: Any,
) -> tuple[Regression, Wrap[ModelFit]]:
    """Return the regression, and the function that makes a `ModelFit` of its fits."""
    if unknown:
        raise TypeError(f"a model's fit has no option {min(unknown)!r}; see l20.fit for them")
    if offset is not None or constants is not None:
        raise DeclarationError(
            'a model names its offsets and constants: add l20.offset("column") to a predictor, '
            'or use family.given(name="column")'
        )
    model, table = _keeping(model, column_names(keep, "keep")), as_table(data)
    table.positions(model.responses)
    taken = [name for name in (weights, repeats, clusters) if isinstance(name, str)]
    weights, repeats = (table.numbers(v) if isinstance(v, str) else v for v in (weights, repeats))
    clusters = table.classes(clusters) if isinstance(clusters, str) else clusters
    counts = Sampling.read(table.n, weights, repeats).mass
    used = counts > 0

    design = plan(model, table, counts, taken, intercept)
    if design.names:
        X = design.matrix(table, used)
    else:
        design, X = replace(design, kept=(_FILLER,)), np.zeros((table.n, 1))
    outcomes = {k: v for o in model.observations for k, v in outcomes_of(o, table, used).items()}
    posed = regression(
        X,
        [_observed(o, design, table, outcomes, used) for o in model.observations],
        names=design.names,
        intercept=intercept,
        weights=weights,
        repeats=repeats,
        clusters=clusters,
        keep=np.arange(len(design.kept)).tolist(),
        groups=_groups(design, groups),
        ridge=ridge,
    )
    return posed, partial(_wrap, model, design, table, outcomes)


def _keeping(model: Specification, names: tuple[str, ...]) -> Specification:
    """Return the model with these columns dense in every predictor."""
    if not names:
        return model
    return type(model)(
        *(
            replace(o, predictors=tuple(p + dense(names) for p in o.predictors))
            for o in model.observations
        )
    )


def _observed(
    observation: Observation, design: Design, table: Table, outcomes: Outcomes, used: Bools
) -> Observed:
    Y = observation.read(table, outcomes, used)
    if observation.labelled:
        observation.check_width(len(np.unique(table.labels(observation.columns[0])[1][used])))
    elif observation.family.declaration.shape is Shape.ANY_LENGTH:
        observation.check_width(len(observation.columns))
    offset, constants = observation.offset(table), observation.constants(table)
    return Observed(observation.family, Y, offset, constants, design.enters(observation.predictors))


def _groups(design: Design, merged: Mapping[str, Any] | None) -> list[Any] | None:
    """Return a label for each column, or None if each candidate is a group of its own name."""
    labels: Any = design.labels
    if merged is not None:
        if not isinstance(merged, Mapping):
            raise DataError("a model's groups map terms to labels, such as {'a': 'ab', 'b': 'ab'}")
        if unknown := merged.keys() - set(labels):
            raise DataError(f"groups: {min(unknown, key=str)!r} is not one of the sparse terms")
        labels = [merged.get(label, label) for label in labels]
    return None if labels == design.candidates else [*((name,) for name in design.kept), *labels]


def _wrap(
    model: Specification, design: Design, table: Table, outcomes: Outcomes, fits: tuple[Fit, ...]
) -> ModelFit:
    selection = fits[0].selection
    notes = {f"P({name})": f"of {one!r}, not {zero!r}" for name, (zero, one) in outcomes.items()}
    swept = model.sparse is not None and model.sparse.rest is not None
    counters = [name for name in selection.chosen if swept and _counts_rows(table, name)]
    if counters := [name for name in counters if name not in model.variables]:
        notes[ROW_COUNTER] = (
            f'"{counters[0]}" was selected, but it only counts the rows; unless their order is a '
            f"predictor, leave it out with l20.rest.without({counters[0]!r})"
        )
    if design.kept == (_FILLER,):
        fits = tuple(replace(fit, names=(), p=0) for fit in fits)
    recipes = design.recipes.only([name for fit in fits for name in fit.selected])
    fit = ModelFit(model, fits, recipes, dict(outcomes))
    return fit.with_selection(replace(selection, notes=selection.notes | notes)) if notes else fit


def _counts_rows(table: Table, name: str) -> bool:
    """Whether a column holds consecutive whole numbers, in any order."""
    if name not in table or table.n < 5 or not table.holds_numbers(name):
        return False
    return bool((np.diff(np.sort(table.numbers(name))) == 1).all())
