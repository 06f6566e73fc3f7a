"""`l20.load`: a saved fit, which opens with no data and no earlier declaration."""

from __future__ import annotations

import json
import os
from typing import Any

from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.model import specification
from l20dsl.model.model import Model
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.storage.entries import Entry
from l20dsl.results.storage.files import Location, read_text
from l20dsl.results.storage.migration import from_version_1
from l20dsl.results.storage.reading import read_part, read_recipes, read_selection
from l20dsl.results.storage.writing import FORMAT, MAX_BYTES, VERSION


def load(path: Location) -> Any:
    """Return the `Fit` or `ModelFit` that `save` wrote. Nothing in the file is run.

    A file that is damaged, or is in a newer format, is a `DataError`.
    """
    try:
        record = Entry(json.loads(read_text(path, MAX_BYTES)))
        record["format"].require(record["format"].value == FORMAT, repr(FORMAT))
        version = record["version"].count()
        record["version"].require(version, "1 or more")
        if version == 1:
            from_version_1(record)
        if version <= VERSION:
            return _read(record)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise DataError(f"{os.fspath(path)} is damaged, or is not a saved fit: {cause}") from None
    raise DataError(
        f"{os.fspath(path)} is in format version {version}, which is newer than the version "
        f"{VERSION} that this l20dsl reads; upgrade l20dsl"
    )


def _read(record: Entry) -> Fit:
    selection, entries = read_selection(record["selection"]), record["fits"].each()
    names, p = record["columns"].optional(Entry.texts), record["p"].count(2**31)
    record["columns"].require(names is None or len({*names}) == len(names) == p, f"{p} names")
    if "model" not in record.value:
        record["fits"].require(len(entries) == 1, "a list of 1")
        family = Family.from_dict(record["family"].value)
        return Fit((read_part(entries[0], family, names, p),), selection)

    model, parts = Model.of(specification.from_record(record["model"])), []
    record["fits"].require(len(entries) == len(model.observations), "one for each observation")
    for entry, observation in zip(entries, model.observations, strict=True):
        parts.append(read_part(entry, observation.family, record["columns"].texts(), p))
        layout = parts[-1].layout
        entry["responses"].require(
            len(layout.names) == len(observation.responses)
            and (layout.classes is not None or layout.columns == observation.columns)
            and set(layout.per_row) == set(observation.per_row),
            "those that the model observes",
        )
        observation.check_width(layout.width)
    binary = [name for observation in model.observations for name in observation.yes_or_no]
    outcomes = {name: labels.texts() for name, labels in record["outcomes"].only(binary).pairs()}
    record["outcomes"].require(all(len(pair) == 2 for pair in outcomes.values()), "pairs of labels")
    return ModelFit(
        tuple(parts),
        selection,
        model=model,
        recipes=read_recipes(record),
        outcomes=outcomes,
        ids=record["ids"].texts(),
    )
