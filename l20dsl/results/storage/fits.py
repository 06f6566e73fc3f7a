"""Saved fits: strict, versioned JSON that opens with no data and no earlier declaration."""

from __future__ import annotations

import json
import os
from typing import Any

from l20dsl.data.terms.codings import Coding
from l20dsl.data.terms.columns import Recipes
from l20dsl.data.terms.factors import Factor
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.model import specification
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.storage.entries import Entry, plain
from l20dsl.results.storage.files import Location, read_text, write_text
from l20dsl.results.storage.fit_records import (
    fit_record,
    read_fit,
    read_selection,
    selection_record,
)

FORMAT = "l20dsl fit"
VERSION = 1
"""The format that `save` writes. `load` opens every format up to this one."""
MAX_BYTES = 1 << 30
"""The largest saved fit."""


def save(fit: Fit | ModelFit, path: Location) -> None:
    """Write a fit as JSON. An earlier file at `path` stays whole until the new one is complete."""
    if isinstance(fit, ModelFit):
        fits, own = fit.fits, _model_record(fit)
    else:
        fits, own = (fit,), {"family": fit.family.to_dict()}
    record = {
        "format": FORMAT,
        "version": VERSION,
        **own,
        "selection": selection_record(fit.selection),
        "fits": [fit_record(part) for part in fits],
        "p": fits[0].p,
        "columns": fits[0].names,
    }
    write_text(path, json.dumps(plain(record), allow_nan=False, indent=1) + "\n")


def load(path: Location) -> Any:
    """Return the `Fit` or `ModelFit` that `save` wrote. Nothing in the file is run.

    A file that is damaged, or is in a newer format, is a `DataError`.
    """
    try:
        record = Entry(json.loads(read_text(path, MAX_BYTES)))
        record["format"].require(record["format"].value == FORMAT, repr(FORMAT))
        version = record["version"].count()
        record["version"].require(version, "1 or more")
        if version <= VERSION:
            return _read(record)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise DataError(f"{os.fspath(path)} is damaged, or is not a saved fit: {cause}") from None
    raise DataError(
        f"{os.fspath(path)} is in format version {version}, which is newer than the version "
        f"{VERSION} that this l20dsl reads; upgrade l20dsl"
    )


def _model_record(fit: ModelFit) -> dict[str, Any]:
    order = {factor: i for i, factor in enumerate(fit.recipes.codings)}
    return {
        "model": specification.to_record(fit.model, self_contained=True),
        "factors": [
            {"formula": factor.text, "levels": coding.levels, "numbers": coding.numbers}
            for factor, coding in fit.recipes.codings.items()
        ],
        "products": {
            name: [{"factor": order[factor], "column": i} for factor, i in product]
            for name, product in fit.recipes.products.items()
        },
        "outcomes": fit.outcomes,
        "ids": fit.ids,
    }


def _read(record: Entry) -> Fit | ModelFit:
    selection, entries = read_selection(record["selection"]), record["fits"].each()
    names, p = record["columns"].optional(Entry.texts), record["p"].count(2**31)
    record["columns"].require(names is None or len({*names}) == len(names) == p, f"{p} names")
    if "model" not in record.value:
        record["fits"].require(len(entries) == 1, "a list of 1")
        return read_fit(entries[0], Family.from_dict(record["family"].value), names, p, selection)

    model, fits = specification.from_record(record["model"]), []
    record["fits"].require(len(entries) == len(model.observations), "one for each observation")
    for entry, observation in zip(entries, model.observations, strict=True):
        fit = read_fit(entry, observation.family, record["columns"].texts(), p, selection)
        entry["responses"].require(
            len(fit.responses) == len(observation.responses)
            and (fit.classes is not None or fit.layout.columns == observation.columns)
            and set(fit.layout.per_row) == set(observation.per_row),
            "those that the model observes",
        )
        observation.check_width(fit.layout.width)
        fits.append(fit)
    binary = [name for observation in model.observations for name in observation.yes_or_no]
    outcomes = {name: labels.texts() for name, labels in record["outcomes"].only(binary).pairs()}
    record["outcomes"].require(all(len(pair) == 2 for pair in outcomes.values()), "pairs of labels")
    return ModelFit(model, tuple(fits), _read_recipes(record), outcomes, record["ids"].texts())


def _read_recipes(record: Entry) -> Recipes:
    codings = [
        Coding(
            Factor.parse(entry["formula"].text()),
            entry["levels"].optional(Entry.texts),
            entry["numbers"].numbers(),
        )
        for entry in record["factors"].each()
    ]
    widths = [len(coding.labels) for coding in codings]
    by_factor = {coding.factor: coding for coding in codings}
    record["factors"].require(len(by_factor) == len(codings), "distinct")

    def part(entry: Entry) -> tuple[Factor, int]:
        i = entry["factor"].count(len(codings))
        return codings[i].factor, entry["column"].count(widths[i])

    products = {name: tuple(map(part, entry.each())) for name, entry in record["products"].pairs()}
    record["products"].require(all(products.values()), "lists of one or more factors")
    return Recipes(products, by_factor)
