"""`l20dsl predict`: apply a saved fit to new rows."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from l20dsl.command.arguments import UsageError, read_data, refuse_overwrite
from l20dsl.command.output import as_csv, as_json
from l20dsl.data.tables import Table
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import spell
from l20dsl.model.loading import load
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.storage.files import write_text


def run(options: argparse.Namespace) -> str:
    """Return the ids and the predictions as CSV or JSON, or write them to the output file."""
    refuse_overwrite("--output", options.output, options.data, options.fit)
    if options.kind == "eta" and options.intervals is not None:
        raise UsageError("--intervals are for a new y, so they cannot go with --kind eta")
    fit = load(options.fit)
    if isinstance(fit, ModelFit):
        responses, ids = fit.by_response(), options.id or fit.ids
        factors = (
            f.expression.column for f, coding in fit.recipes.codings.items() if coding.levels
        )
        labels = {*ids, *fit.model.labels, *filter(None, factors)}
        table = read_data(options, {*labels, *fit.model.variables, *responses[0].columns}, labels)
        ids = options.id or [name for name in ids if name in table]
    elif fit.names is None or fit.layout.offset or fit.layout.per_row:
        raise DataError(
            "this fit does not know which columns hold its predictors, offset or constants, since "
            "it was made from bare arrays; fit an l20.Model, or predict in Python"
        )
    else:
        responses, ids = [fit], options.id
        table = read_data(options, {*ids, *fit.names, *fit.responses}, ids)
    columns: dict[str, Sequence[Any]] = {name: _as_written(table, name) for name in ids}
    events = any(own.layout.event for own in responses)
    for own in responses:
        for name, column in _predictions(own, table, options, own.layout.event or not events):
            columns[f"{name} (predicted)" if name in columns else name] = column
    text = as_json(columns) if options.json else as_csv(columns)
    if not options.output:
        return text
    write_text(options.output, text)
    return ""


def _as_written(table: Table, name: str) -> list[str]:
    labels, codes = table[name].labels
    return [labels[code] if code >= 0 else "" for code in codes.tolist()]


def _predictions(
    fit: Fit, table: Table, options: argparse.Namespace, timed: bool
) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the columns of one fit. Class probabilities follow the likeliest class.

    Only one that is `timed` gets survival curves.
    """

    def columns(values: Any) -> list[list[float]]:
        return values.reshape(table.n, -1).T.tolist()

    values, layout = fit.predict(table, kind=options.kind), fit.layout
    if layout.classes is not None or (layout.levels and options.kind == "mean"):
        each = values.reshape(table.n, len(fit.responses), -1).swapaxes(0, 1)
        for name, levels, own in zip(
            fit.responses, layout.levels or [layout.classes], each, strict=True
        ):
            labels = [spell(label) for label in levels.tolist()]
            if options.kind == "mean":
                yield name, [labels[i] for i in own.argmax(axis=1)]
            yield from zip((f"{name}[{label}]" for label in labels), columns(own), strict=False)
    else:
        names = fit.outputs if options.kind == "eta" else layout.columns
        yield from zip(names, columns(values), strict=True)
    if options.intervals is not None:
        limits = fit.predict_interval(table, options.intervals)
        for side, limit in zip(("lower", "upper"), limits, strict=True):
            yield from zip((f"{y} {side}" for y in fit.layout.columns), columns(limit), strict=True)
    if options.survival and timed:
        events = [f"P({y} > {t:g})" for t in options.survival for y in fit.responses]
        yield from zip(events, columns(fit.survival(table, options.survival)), strict=True)
