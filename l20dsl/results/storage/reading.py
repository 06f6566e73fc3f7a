"""The pieces of a saved fit, checked as they are read."""

from __future__ import annotations

import base64
from typing import Any

import numpy as np

from l20dsl.data.responses import Layout
from l20dsl.data.terms.codings import Coding
from l20dsl.data.terms.columns import Recipes
from l20dsl.dtypes import Floats
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.language.model import POLICIES
from l20dsl.language.terms.factors import Factor
from l20dsl.results.deferred import Deferred
from l20dsl.results.part import Inference, Part, Uncertainty
from l20dsl.results.selection import RunnerUp, Selection
from l20dsl.results.storage.entries import Entry
from l20dsl.results.storage.writing import LABELS

_TROUBLES = ("separated", "at_boundary", "stalled")


def read_selection(entry: Entry) -> Selection:
    """Return the account of how the terms were chosen."""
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
        searched=entry["searched"].of(bool),
        n=entry["n"].number(),
        effective=entry["effective"].number(),
        clusters=entry["clusters"].optional(Entry.count),
        penalised=entry["penalised"].of(bool),
        solver=entry["solver"].text(),
        rule=entry["rule"].text(),
        objective=entry["objective"].number(),
        gap=entry["gap"].number(),
        stopped=entry["stopped"].optional(Entry.text),
        history=entry["history"].numbers(),
        notes={label: note.text() for label, note in entry["notes"].pairs()},
        drop_one=Deferred(None, tuple(entry["drop_one"].array(len(chosen)).tolist())),
        runners_up=Deferred(None, runners_up),
        step=entry["step"].optional(Entry.number),
    )


def read_part(entry: Entry, family: Family, names: tuple[str, ...] | None, p: int) -> Part:
    """Return one family's estimates, checked against the family and X's p columns."""
    layout = _read_layout(entry["responses"], family)
    support = np.array([j.count(p) for j in entry["support"].each()], np.int64)
    entry["support"].require((np.diff(support) > 0).all(), "ascending")
    s, q, m = len(support), len(layout.names), layout.width
    law = family.with_levels(max(map(len, layout.levels))) if layout.levels else family
    ranges = {k: v for k, v in law.declaration.constants if k not in layout.per_row}
    constants = {name: entry["constants"][name].array(q) for name in ranges}
    for name, values in constants.items():
        inside = (ranges[name].lo <= values) & (values <= ranges[name].hi)
        entry["constants"][name].require(inside.all(), f"within {ranges[name].describe()}")
    estimated = len(ranges.keys() - family.fixed.keys())
    uncertainty = Uncertainty(
        entry["stderr"].array(s + 1, q * m),
        entry["model_stderr"].array(s + 1, q * m),
        entry["dispersion"].array(q),
        entry["inference"].optional(lambda known: _read_inference(known, q, m, s, estimated)),
    )
    partial = q * family.declaration.partial
    entry["baselines"].require(len(entry["baselines"].each()) == partial, f"a list of {partial}")
    intercept = entry["intercept"].array(q * m, finite=True)
    return Part(
        family=family,
        layout=layout,
        names=names,
        p=p,
        support=support,
        coef=np.vstack((intercept, entry["rows"].array(s, q * m, finite=True))),
        constants=constants,
        logliks=entry["logliks"].array(q),
        sizes=entry["sizes"].array(q, finite=True),
        parameters=entry["parameters"].count(),
        troubles={kind: e.texts() for kind, e in entry["troubles"].only(_TROUBLES).pairs()},
        fills=entry["fills"].optional(lambda fills: fills.array(s, finite=True)),
        correlation=entry["correlation"].optional(lambda matrix: matrix.array(q, q, finite=True)),
        baselines=tuple(map(_read_baseline, entry["baselines"].each())),
        deferred=Deferred(None, uncertainty),
    )


def read_recipes(record: Entry) -> Recipes:
    """Return how a model's fit makes its columns from a table."""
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
    fills = record["fills"].optional(lambda entry: {k: v.number() for k, v in entry.pairs()})
    return Recipes(products, by_factor, fills)


def _read_inference(entry: Entry, q: int, m: int, s: int, estimated: int) -> Inference:
    size, matrices = (1 + s) * m + estimated, entry["covariance"].each()
    entry["covariance"].require(len(matrices) == q, f"a list of {q}")
    return Inference(
        covariance=np.array([_read_symmetric(matrix, size) for matrix in matrices]),
        freedom=entry["freedom"].array(q, size, finite=True),
        constant_model_stderr=entry["constant_model_stderr"].array(q, estimated),
        constant_shifts=entry["constant_shifts"].array(q, estimated, finite=True),
        design_effects=entry["design_effects"].array(q),
        centre=entry["centre"].array(s, finite=True),
        spread=entry["spread"].array(s),
        column_checksums=entry["column_checksums"].array(s),
        response_checksums=entry["response_checksums"].array(q, 2),
    )


def _read_baseline(entry: Entry) -> Floats:
    steps = entry.array(2, len(entry.each()[0].each()) if entry.of(list) else 0, finite=True)
    entry.require((np.diff(steps, prepend=0) >= 0).all(), "ascending")
    return steps


def _read_symmetric(entry: Entry, size: int) -> Floats:
    data, count = base64.b64decode(entry.text(), validate=True), size * (size + 1) // 2
    entry.require(len(data) == 8 * count, f"{count} numbers, in base64")
    matrix, lower = np.empty((size, size)), np.tril_indices(size)
    matrix[lower] = matrix.T[lower] = np.frombuffer(data, "<f8")
    return matrix


def _read_classes(entry: Entry) -> Any:
    kinds = set(map(type, entry.of(list)))
    entry.require(len(kinds) == 1 and kinds <= LABELS, "a list of labels of one type")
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
        levels=entry["levels"].optional(lambda each: tuple(map(_read_classes, each.each()))),
        event=entry["event"].of(bool),
        missing=entry["missing"].text(),
    )
    entry["missing"].require(layout.missing in POLICIES, f"one of {', '.join(POLICIES)}")
    declaration, q, columns = family.declaration, len(layout.names), len(layout.columns)
    if declaration.shape is Shape.ANY_LENGTH:
        shaped = q == 1 and layout.width == columns > 0
    else:
        shaped = layout.width == declaration.width and columns == q * len(declaration.supports) > 0
    classes = 0 if layout.classes is None else len(layout.classes)
    entry.require(
        shaped
        and classes == (columns if declaration.supports[0].kind == "classes" else 0)
        and len(layout.levels or ()) == q * declaration.ordered
        and set(layout.per_row) <= set(declaration.constant_names),
        f"laid out as {family.name} takes them",
    )
    return layout
