"""`l20dsl fit`: select predictors and fit them."""

from __future__ import annotations

import argparse
from dataclasses import fields, replace
from typing import Any

from l20dsl.command.arguments import UsageError, family_named, read_data, refuse_overwrite
from l20dsl.command.output import as_json
from l20dsl.data.sheets import ends_in_totals
from l20dsl.data.tables import Table
from l20dsl.data.terms.model_matrix import predictors_in
from l20dsl.errors import DataError
from l20dsl.language.model import PER_ROW
from l20dsl.language.terms.predictors import dense, offset, rest, sparse
from l20dsl.model.model import Model
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.part import INTERCEPT
from l20dsl.selection.options import Options

_STATED_BY_A_MODEL = (
    *("response", "event", "family", "families", "link", "given"),
    *("sparse", "dense", "predictor", "offset"),
)
_PASSED_ON = (*(f.name for f in fields(Options)), *PER_ROW, "missing", "intercept", "keep", "ridge")


def run(options: argparse.Namespace) -> str:
    """Fit, save if that is asked for, and return the summary or its JSON."""
    _check(options)
    model, data, ids = _read(options)
    settings = {name: v for name in _PASSED_ON if (v := getattr(options, name, None)) is not None}
    settings["bounds"] = options.lower, options.upper
    validation = None
    if options.cv is not None:
        validation = model.cross_validate(data, folds=options.cv, k_max=options.k_max, **settings)
        rule = options.cv_rule or "min"
        fit = validation.average() if rule == "average" else validation.best(rule)
    elif options.infer is not None:
        fit = model.infer(data, share=options.infer, **settings)
    else:
        fit = model.fit(data, **settings)

    wanted = options.intervals is not None or options.infer is not None
    style = {
        "level": 0.95 if options.intervals is None else options.intervals,
        "naive": options.naive,
    }
    if options.json:
        record = _record(fit)
        if wanted:
            record["intervals"] = fit.intervals(**style).to_dict("records")
        if validation is not None:
            record["cross_validation"] = validation.columns()
        output = as_json(record)
    else:
        summary = fit.summary(intervals=wanted, exponentiate=options.exponentiate, **style)
        output = f"{summary}\n" + ("" if validation is None else f"\n{validation!r}\n")
    if options.save:
        replace(fit, ids=ids).save(options.save)
    return output


def _read(options: argparse.Namespace) -> tuple[Model, Table, tuple[str, ...]]:
    """Return the model, its table without the columns that are left out, and the ids."""
    model = Model.load(options.model) if options.model else _model(options)
    factors, left_out = dict(options.factor), [*options.id, *options.drop]
    per_row = {column for name in PER_ROW if (column := getattr(options, name))}
    named = {*model.variables, *per_row, *options.keep}
    labels = {*model.labels, *factors, *filter(None, [options.clusters])}
    table = read_data(options, {*named, *factors, *left_out, *model.excluded}, labels)
    if options.offset:  # which may be a name that a formula could not spell
        model = _model(options, [options.offset] if options.offset in table else options.offset)
        table, named = table.matching(model.variables), named | model.variables
    table.positions([*left_out, *factors, *model.responses])
    ids = tuple(options.id) or table.row_names
    table = replace(table, factors=factors).without({*left_out} - named - {*model.excluded})
    read = {*predictors_in(table, model, named).names, *model.responses}
    if ends_in_totals(table.without({*table.names} - read)):
        raise DataError(f"row {table.n} is the sum of those above; remove the totals")
    return model, table, ids


def _check(options: argparse.Namespace) -> None:
    if options.model:
        for name in _STATED_BY_A_MODEL:
            if getattr(options, name):
                raise UsageError(f"--{name} cannot go with --model, whose file says that")
    elif not (options.response and options.family):
        raise UsageError("give --response and --family, or else --model")
    if options.cv is None and (options.k_max is not None or options.cv_rule):
        raise UsageError("--k-max and --cv-rule go with --cv")
    if options.cv is not None and {options.k, options.penalty, options.fdr} != {None}:
        raise UsageError("--cv chooses the size, so give --k-max and not --k, --penalty or --fdr")
    if options.cv is not None and options.infer is not None:
        raise UsageError("--infer chooses the size by --alpha, --fdr, --k or --penalty, not --cv")
    if options.cv is None and options.ridge == "auto":
        raise UsageError("--ridge auto goes with --cv")
    if options.naive and options.intervals is None:
        raise UsageError("--naive goes with --intervals")
    if options.exponentiate and options.json:
        raise UsageError("--exponentiate is for the printed summary, so it cannot go with --json")
    if both := set(options.keep + options.response) & set(options.drop + options.id):
        raise UsageError(f'"{min(both)}" is both used and left out')
    refuse_overwrite("--save", options.save, options.data, options.model, options.families)


def _model(options: argparse.Namespace, known: str | list[str] | None = None) -> Model:
    """Return the model that the options state, with this offset."""
    predictor = sparse(options.sparse or rest) + dense(options.dense or []) + offset(known or [])
    own = {}
    for name, equals, formula in (text.partition("=") for text in options.predictor):
        if not equals:
            raise UsageError(f"--predictor takes NAME=FORMULA, not {name!r}")
        own[name.strip()] = dense(formula)
    conditional = family_named(options)(predictor, **own)
    return Model(conditional.observe(options.response, event=options.event or None))


def _record(fit: ModelFit) -> dict[str, Any]:
    shared = ("selected", "k", "loglik", "objective", "converged", "separated", "at_boundary")
    selection = fit.selection
    return {
        **{name: getattr(fit, name) for name in (*shared, "quasi", "optimal", "gap")},
        **{name: getattr(selection, name) for name in ("n", "solver", "rule", "notes")},
        "responses": {own.responses[0]: _response_record(own) for own in fit.by_response()},
    }


def _response_record(fit: Fit) -> dict[str, Any]:
    errors = fit.part.uncertainty
    return {
        "family": fit.family.name,
        "loglik": fit.loglik,
        "quasi": fit.quasi,
        "dispersion": fit.dispersion[0],
        "constants": {name: values[0] for name, values in fit.constants.items()},
        "terms": [INTERCEPT, *fit.selected],
        "outputs": fit.outputs,
        "coef": [fit.intercept, *fit.rows],
        "stderr": errors.stderr,
        "model_stderr": errors.model_stderr,
    }
