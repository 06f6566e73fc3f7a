"""TOML specifications, and the model in a saved fit: read as strictly as a model in Python."""

from __future__ import annotations

import ast
import math
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.family import Family
from l20dsl.language import catalogue, model_records
from l20dsl.language.model import PER_ROW, Observation, Specification
from l20dsl.language.parser import called, syntax_tree
from l20dsl.language.terms.predictors import Predictor, dense, offset, rest, sparse
from l20dsl.language.vocabulary import MAX_DEPTH
from l20dsl.results.storage.entries import Entry
from l20dsl.results.storage.files import Location, read_text, write_text

MAX_BYTES = 16 << 20
"""The largest specification."""

# tomllib's time and memory grow with the square of a dotted key's length.
_KEY = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY}\.){{{MAX_DEPTH}}}", re.MULTILINE)

_METHODS = (
    "with_link",
    "given",
    "modelling",
    "sharing",
    "truncated",
    "censored",
    "inflated",
    "hurdle",
    "ordered",
)
_CALL = re.compile(r"\.\w+\(")
_OPTIONS = (*PER_ROW, "missing")
_PREDICTOR = ("sparse", "dense", "offset")
_OBSERVATION = (
    "responses",
    "event",
    "family",
    "link",
    "given",
    *_PREDICTOR,
    "components",
    "predictors",
)


def find_family(text: str, declared: Mapping[str, Family]) -> Family:
    """Return a declared or catalogue family by its name, which calls may follow as in Python.

    An example is "poisson.truncated(hi=9).inflated(0)". Their arguments are numbers and names.
    """
    call = None if text in declared else _CALL.search(text)
    name = text[: call.start()] if call else text
    family = declared.get(name) or catalogue.find(name)
    if family is None:
        known = ", ".join([*catalogue.names(), *declared])
        raise DeclarationError(f"there is no family {name!r:.60}; choose from {known}")
    return _applied(family, syntax_tree(f"_{text[call.start() :]}"), text) if call else family


def _applied(family: Family, node: ast.AST | None, text: str) -> Family:
    match node:
        case ast.Name("_"):
            return family
        case ast.Call(ast.Attribute(inner, method)) if method in _METHODS:
            with suppress(TypeError, RecursionError):
                apply = getattr(_applied(family, inner, text), method)
                return called(apply, node, {"inf": math.inf})
    raise DeclarationError(
        f"cannot read the family {text!r:.80}; a name may be followed by calls of "
        f"{', '.join(_METHODS)}, as in poisson.truncated(lo=1)"
    )


def families_in(record: Entry) -> dict[str, Family]:
    """Return the families that a specification declares, by their keys."""
    declared = {}
    for key, entry in record.get("families", {}).pairs():
        with _at(entry):
            declared[key] = Family.from_dict({"name": key} | entry.of(dict))
    return declared


def from_record(record: Entry) -> Specification:
    """Validate what `to_record` writes, as strictly as a model in Python."""
    known = families_in(record.only(("sparse", "families", "observe", *_OPTIONS)))
    options = {name: record[name].text() for name in _OPTIONS if name in record.value}
    with _at(record.get("sparse")):
        candidates = record.get("sparse").optional(lambda entry: sparse(*_sources(entry)))
    model = Specification(
        *(_observation(entry, known, candidates) for entry in record["observe"].each()), **options
    )
    if candidates is not None and model.sparse is None:
        raise DeclarationError("no observation uses the sparse terms; add sparse = true to one")
    return model


def _observation(
    entry: Entry, known: dict[str, Family], candidates: Predictor | None
) -> Observation:
    entry.only(_OBSERVATION)
    parts = [part.only(_PREDICTOR) for part in entry.get("components", []).each()]
    if parts:
        entry.only([key for key in _OBSERVATION if key not in _PREDICTOR])
    with _at(entry):
        family = find_family(entry["family"].text(), known)
        if link := entry.get("link").optional(Entry.text):
            family = family.with_link(link)
        given = entry.get("given", {}).only(family.declaration.constant_names).value
        predictors = [_predictor(part, candidates) for part in parts or [entry]]
        named = {
            name: _predictor(part.only(_PREDICTOR), candidates)
            for name, part in entry.get("predictors", {}).pairs()
        }
        if named and not parts and entry.value.keys().isdisjoint(_PREDICTOR):
            predictors = []
        responses, event = entry["responses"], entry.get("event").optional(_one_or_more)
        return family.given(**given)(predictors, **named).observe(
            _one_or_more(responses), event=event
        )


def _predictor(entry: Entry, candidates: Predictor | None) -> Predictor:
    predictor = dense(*_sources(entry.get("dense", [])))
    if entry.get("sparse", False).of(bool):
        if candidates is None:
            raise DeclarationError("sparse = true needs the candidates, in a top-level [sparse]")
        predictor += candidates
    return sum(map(offset, _one_or_more(entry.get("offset", []))), predictor)


def _sources(entry: Entry) -> list[Any]:
    """Return the arguments of `sparse` or `dense`: a formula, a list of names, or a table."""
    if isinstance(entry.value, str):
        return [entry.value]
    if isinstance(entry.value, list):
        return [entry.texts()]
    entry.only(("columns", "formula", "rest", "without"))
    sources = [entry.get("columns", []).texts(), *_one_or_more(entry.get("formula", []))]
    if entry.get("rest", False).of(bool):
        return [*sources, rest.without(_one_or_more(entry.get("without", [])))]
    entry.get("without").require("without" not in entry.value, "used with rest = true")
    return sources


def _one_or_more(entry: Entry) -> tuple[str, ...]:
    return (entry.value,) if isinstance(entry.value, str) else entry.texts()


@contextmanager
def _at(entry: Entry) -> Iterator[None]:
    try:
        yield
    except DeclarationError as error:
        raise DeclarationError(f"{entry.place}: {error}") from None


@contextmanager
def _opened(path: Location) -> Iterator[Entry]:
    """Yield a specification, and name its file in any error that it causes."""
    try:
        if _DEEP_KEY.search(text := read_text(path, MAX_BYTES)):
            raise RecursionError
        yield Entry(tomllib.loads(text))
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise DeclarationError(f"{os.fspath(path)}: {cause}") from None


def load_model(path: Location) -> Specification:
    """Read the model of a TOML specification."""
    with _opened(path) as record:
        return from_record(record)


def load_families(path: Location) -> dict[str, Family]:
    """Read the families that a TOML specification declares. It need not hold a model."""
    with _opened(path) as record:
        return families_in(record)


def save_model(model: Specification, path: Location) -> None:
    """Write a model as a TOML specification."""
    import tomli_w

    known = {name: catalogue.find(name) for name in catalogue.names()}
    write_text(path, tomli_w.dumps(model_records.to_record(model, known)))
