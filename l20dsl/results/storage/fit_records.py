"""The fit of one family, and the selection that fits share, as plain data and back."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import numpy as np

from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.results.deferred import Deferred
from l20dsl.results.fit import Fit
from l20dsl.results.selection import RunnerUp, Selection
from l20dsl.results.storage.entries import Entry
from l20dsl.results.uncertainty import Uncertainty
from l20dsl.selection.regression import Layout

_TROUBLES = ("separated", "at_boundary", "stalled")
_LABELS = (str, int, float, bool)


def selection_record(selection: Selection) -> dict[str, Any]:
    """Return a selection with its deferred parts worked out, so that it needs no data."""
    return {f.name: getattr(selection, f.name) for f in fields(selection)} | {
        "worth": selection.worth.get(),
        "runners_up": [other._asdict() for other in selection.runners_up.get()],
    }


def read_selection(entry: Entry) -> Selection:
    """Validate what `selection_record` writes."""
    chosen = entry["chosen"].texts()
    runners_up = tuple(
        RunnerUp(
            other["selected"].texts(),
            tuple(j.count() for j in other["support"].each()),
            other["behind"].number(),
        )
        for other in entry["runners_up"].each()
    )
    return Selection(
        chosen=chosen,
        candidates=entry["candidates"].count(),
        n=entry["n"].number(),
        solver=entry["solver"].text(),
        rule=entry["rule"].text(),
        objective=entry["objective"].number(),
        gap=entry["gap"].number(),
        stopped=entry["stopped"].optional(Entry.text),
        history=entry["history"].numbers(),
        notes={label: note.text() for label, note in entry["notes"].pairs()},
        worth=Deferred(None, tuple(entry["worth"].array(len(chosen)).tolist())),
        runners_up=Deferred(None, runners_up),
        step=entry["step"].optional(Entry.number),
    )


def fit_record(fit: Fit) -> dict[str, Any]:
    """Return all of a fit but its family, its selection and the names of X's columns."""
    errors = fit.uncertainty.get()
    return {
        "responses": vars(fit.layout) | {"classes": _classes_record(fit.classes)},
        "support": fit.support,
        "rows": fit.rows,
        "intercept": fit.intercept,
        "constants": fit.constants,
        "logliks": fit.logliks,
        "parameters": fit.parameters,
        "troubles": fit.troubles,
        "stderr": errors.sandwich,
        "model_stderr": errors.model,
        "dispersion": errors.dispersion,
    }


def read_fit(
    entry: Entry, family: Family, names: tuple[str, ...] | None, p: int, selection: Selection
) -> Fit:
    """Validate what `fit_record` writes, against the family and X's p columns."""
    layout = _read_layout(entry["responses"], family)
    support = np.array([j.count(p) for j in entry["support"].each()], np.int64)
    entry["support"].require((np.diff(support) > 0).all(), "ascending")
    s, q = len(support), len(layout.names)
    d = q * layout.width
    ranges = {k: v for k, v in family.declaration.constants if k not in layout.per_row}
    constants = {name: entry["constants"][name].array(q) for name in ranges}
    for name, values in constants.items():
        inside = (ranges[name].lo <= values) & (values <= ranges[name].hi)
        entry["constants"][name].require(inside.all(), f"within {ranges[name].describe()}")
    errors = Uncertainty(
        entry["stderr"].array(s + 1, d),
        entry["model_stderr"].array(s + 1, d),
        entry["dispersion"].array(q),
    )
    return Fit(
        family=family,
        layout=layout,
        names=names,
        p=p,
        support=support,
        rows=entry["rows"].array(s, d, finite=True),
        intercept=entry["intercept"].array(d, finite=True),
        constants=constants,
        logliks=entry["logliks"].array(q),
        parameters=entry["parameters"].count(),
        troubles={kind: e.texts() for kind, e in entry["troubles"].only(_TROUBLES).pairs()},
        selection=selection,
        uncertainty=Deferred(None, errors),
    )


def _classes_record(classes: Any) -> list[Any] | None:
    """JSON keeps the type of a string, a number or a truth value. Other labels become text."""
    if classes is None:
        return None
    plain = classes.dtype.kind not in "mM" and {*map(type, classes.tolist())} <= set(_LABELS)
    return classes.tolist() if plain else [str(label) for label in classes]


def _read_classes(entry: Entry) -> Any:
    kinds = set(map(type, entry.of(list)))
    entry.require(len(kinds) == 1 and kinds <= set(_LABELS), "a list of labels of one type")
    entry.require(len(set(entry.value)) == len(entry.value) > 1, "two or more distinct labels")
    return np.array(entry.value)


def _read_layout(entry: Entry, family: Family) -> Layout:
    layout = Layout(
        names=entry["names"].texts(),
        columns=entry["columns"].texts(),
        classes=entry["classes"].optional(_read_classes),
        width=entry["width"].count(),
        vector=entry["vector"].of(bool),
        named=entry["named"].of(bool),
        offset=entry["offset"].of(bool),
        per_row=entry["per_row"].texts(),
    )
    declaration, q, columns = family.declaration, len(layout.names), len(layout.columns)
    if declaration.shape is Shape.ANY_LENGTH:
        shaped = q == 1 and layout.width == columns > 0
    else:
        shaped = layout.width == len(declaration.T) and columns == q * len(declaration.supports) > 0
    classes = 0 if layout.classes is None else len(layout.classes)
    entry.require(
        shaped
        and classes == (columns if declaration.supports[0].kind == "classes" else 0)
        and set(layout.per_row) <= set(declaration.constant_names),
        f"laid out as {family.name} takes them",
    )
    return layout
