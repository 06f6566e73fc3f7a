"""`l20dsl predict`: apply a saved fit to new rows."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from typing import Any

from l20dsl.command.arguments import refuse_overwrite
from l20dsl.command.output import as_csv, as_json
from l20dsl.command.reading import read_sheet
from l20dsl.command.sheet import Sheet
from l20dsl.data.tables import spell
from l20dsl.errors import DataError
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.storage import load
from l20dsl.results.storage.files import write_text


def run(options: argparse.Namespace) -> str:
    """Return the ids and the predictions as CSV or JSON, or write them to the output file."""
    refuse_overwrite("--output", options.output, options.data, options.fit)
    fit = load(options.fit)
    named = fit.model.variables if isinstance(fit, ModelFit) else fit.responses
    sheet = read_sheet(options, [*options.id, *fit.selected, *named])
    if isinstance(fit, ModelFit):
        ids = options.id or [name for name in fit.ids if name in sheet]
        parts = [(own, own.predict(sheet, kind=options.kind)) for own in fit.by_response()]
    else:
        ids, parts = options.id, [(fit, fit.predict(_matrix(fit, sheet), kind=options.kind))]
    columns: dict[str, Sequence[Any]] = {name: sheet.text(name) for name in ids}
    for own, values in parts:
        for name, column in _named(own, values.reshape(sheet.n, -1), options.kind):
            columns[f"{name} (predicted)" if name in columns else name] = column
    text = as_json(columns) if options.json else as_csv(columns)
    if not options.output:
        return text
    write_text(options.output, text)
    return ""


def _matrix(fit: Fit, sheet: Sheet) -> dict[str, Any]:
    """Return the columns in use, for a fit that `l20.fit` made from arrays."""
    if fit.names is None or fit.layout.offset or fit.layout.per_row:
        raise DataError(
            "this fit does not know which columns hold its predictors, offset or constants, since "
            "it was made from bare arrays; fit an l20.Model, or predict in Python"
        )
    # With no column in use, one is still needed to count the rows.
    return {name: sheet.numbers(name) for name in fit.selected} or {"": [0.0] * sheet.n}


def _named(fit: Fit, values: Any, kind: str) -> Iterator[tuple[str, Sequence[Any]]]:
    """Yield the columns of one prediction. Class probabilities follow the likeliest class."""
    names: Sequence[str] = fit.outputs if kind == "eta" else fit.layout.columns
    if fit.classes is not None:
        labels = [spell(label) for label in fit.classes.tolist()]
        names = [f"{fit.responses[0]}[{label}]" for label in labels]
        if kind == "mean":
            yield fit.responses[0], [labels[i] for i in values.argmax(axis=1)]
    yield from zip(names, values.T.tolist(), strict=True)
