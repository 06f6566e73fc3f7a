"""`l20dsl fit`: select predictors and fit them."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from typing import Any

from l20dsl.command.arguments import UsageError, family_named, refuse_overwrite
from l20dsl.command.output import as_json
from l20dsl.command.reading import read_sheet
from l20dsl.command.sheet import ROW_NAMES, Sheet
from l20dsl.errors import DataError
from l20dsl.language.terms.predictors import dense, offset, rest, sparse
from l20dsl.model.model import Model
from l20dsl.model.simulation import INTERCEPT
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.selection.options import Options

_STATED_BY_A_MODEL = (
    "response",
    "family",
    "families",
    "link",
    "given",
    "sparse",
    "dense",
    "offset",
)
_PASSED_ON = (
    *(f.name for f in fields(Options)),
    "intercept",
    "weights",
    "repeats",
    "keep",
    "ridge",
)


def run(options: argparse.Namespace) -> str:
    """Fit, save if that is asked for, and return the summary or its JSON."""
    _check(options)
    model = Model.load(options.model) if options.model else None
    sheet = read_sheet(options, [*options.id, *(model.variables if model else options.response)])
    model = model or _model(options, sheet)
    sheet.positions([*options.id, *options.drop])
    ids = tuple(options.id or ([ROW_NAMES] if ROW_NAMES in sheet else []))
    hidden = (
        {*options.id, *options.drop, ROW_NAMES}
        - model.variables
        - {options.weights, options.repeats}
    )
    excluded = set(model.sparse.rest.excluded if model.sparse and model.sparse.rest else ())
    data = sheet.arranged(hidden - excluded, dict(options.factor))
    if sheet.ends_in_totals():
        raise DataError(f"row {sheet.n} is the sum of those above; remove the totals")

    settings = {name: v for name in _PASSED_ON if (v := getattr(options, name)) is not None}
    if options.cv is None:
        validation, fit = None, model.fit(data, **settings)
    else:
        validation = model.cross_validate(data, folds=options.cv, k_max=options.k_max, **settings)
        fit = validation.best(options.cv_rule or "min")
    if options.save:
        replace(fit, ids=ids).save(options.save)
    if options.json:
        scores = {} if validation is None else {"cross_validation": validation.columns()}
        return as_json(_record(fit) | scores)
    return f"{fit.summary()}\n" + ("" if validation is None else f"\n{validation!r}\n")


def _check(options: argparse.Namespace) -> None:
    if options.model:
        for name in _STATED_BY_A_MODEL:
            if getattr(options, name):
                raise UsageError(f"--{name} cannot go with --model, whose file says that")
    elif not (options.response and options.family):
        raise UsageError("give --response and --family, or else --model")
    if options.cv is None and (options.k_max is not None or options.cv_rule):
        raise UsageError("--k-max and --cv-rule go with --cv")
    if options.cv is not None and (options.k is not None or options.penalty is not None):
        raise UsageError("--cv chooses the size, so give --k-max and not --k or --penalty")
    if both := set(options.keep + options.response) & set(options.drop + options.id):
        raise UsageError(f'"{min(both)}" is both used and left out')
    refuse_overwrite("--save", options.save, options.data, options.model, options.families)


def _model(options: argparse.Namespace, sheet: Sheet) -> Model:
    predictor = sparse(options.sparse or rest) + dense(options.dense or [])
    if options.offset:
        predictor += offset([options.offset] if options.offset in sheet else options.offset)
    return Model(family_named(options)(predictor).observe(options.response))


def _record(fit: ModelFit) -> dict[str, Any]:
    shared = ("selected", "k", "loglik", "objective", "converged", "separated", "at_boundary")
    selection = fit.selection
    return {
        **{name: getattr(fit, name) for name in (*shared, "optimal", "gap")},
        **{name: getattr(selection, name) for name in ("n", "solver", "rule", "notes")},
        "responses": {own.responses[0]: _response_record(own) for own in fit.by_response()},
    }


def _response_record(fit: Fit) -> dict[str, Any]:
    errors = fit.uncertainty.get()
    return {
        "family": fit.family.name,
        "loglik": fit.loglik,
        "constants": {name: values[0] for name, values in fit.constants.items()},
        "terms": [INTERCEPT, *fit.selected],
        "outputs": fit.outputs,
        "coef": [fit.intercept, *fit.rows],
        "stderr": errors.sandwich,
        "model_stderr": errors.model,
    }
