"""A model as plain data, which is a TOML specification and a part of a saved fit."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.model import Declared, Specification
from l20dsl.language.terms.predictors import Predictor, Terms


def to_record(model: Specification, known: Mapping[str, Declared] | None = None) -> dict[str, Any]:
    """Return a model as data. A family in `known` is only named, and others are written out."""
    known, observations = known or {}, []
    declared: dict[str, Any] = {}
    for observation in model.observations:
        family, entry = observation.family, {"responses": list(observation.columns)}
        record = family.to_dict()
        given = record.pop("given", None)
        naming = _catalogue_name(family, known) or {"family": _declare(record, declared, known)}
        parts = [_predictor_record(predictor) for predictor in observation.predictors]
        predictors = parts[0] if len(parts) == 1 else {"components": parts}
        more = {"event": list(observation.events), "given": given}
        observations.append(entry | naming | {k: v for k, v in more.items() if v} | predictors)
    candidates = model.sparse and _terms_record(model.sparse)
    record = {"sparse": candidates, "families": declared, "observe": observations}
    return dict(model.options) | {key: value for key, value in record.items() if value}


def _catalogue_name(family: Declared, known: Mapping[str, Declared]) -> dict[str, Any] | None:
    """Return the name of a known family, with the calls and the link that make this one of it."""
    declaration, calls = replace(family.declaration, shared=()), list[str]()
    while declaration.name not in known and declaration.base:
        calls.insert(0, str(declaration.combinator))
        declaration = replace(declaration.base, shared=())
    if declaration.name not in known or "event" in family.declaration.constant_names:
        return None
    calls += (f"sharing({constant!r})" for constant in family.declaration.shared)
    naming, original = {"family": ".".join([declaration.name, *calls])}, known[declaration.name]
    if original.fixed.keys() & {*family.declaration.constant_names} - {*family.fixed}:
        return None  # its name would bring a value for a constant that this one estimates
    if declaration == original.declaration:
        return naming
    link = declaration.root.link or "canonical"
    with suppress(DeclarationError):
        if declaration == original.declaration.with_link(link):
            return naming | {"link": link}
    return None


def _declare(record: dict[str, Any], declared: dict[str, Any], known: Container[str]) -> str:
    """Add a family under its name, or under a numbered one if that is taken. Returns the key."""
    name, number = record["name"], 1
    while True:
        key = name if number == 1 and name not in known else f"{name} {number}"
        entry = {part: value for part, value in record.items() if (part, value) != ("name", key)}
        if declared.setdefault(key, entry) == entry:
            return key
        number += 1


def _predictor_record(predictor: Predictor) -> dict[str, Any]:
    offsets = [expression.text for expression in predictor.offsets]
    record = {
        "sparse": predictor.sparse is not None,
        "dense": predictor.dense and _terms_record(predictor.dense),
        "offset": offsets[0] if len(offsets) == 1 else offsets,
    }
    return {key: value for key, value in record.items() if value}


def _terms_record(terms: Terms) -> Any:
    parts = {
        "columns": list(terms.columns),
        "formula": terms.formulas[0] if len(terms.formulas) == 1 else list(terms.formulas),
        "rest": terms.rest is not None,
        "without": terms.rest and list(terms.rest.excluded),
    }
    record = {key: value for key, value in parts.items() if value}
    if len(record) == 1 and not terms.rest and len(terms.formulas) < 2:
        return record.popitem()[1]
    return record
