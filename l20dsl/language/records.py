"""A declaration as the Python that states it, or as data that JSON and TOML can hold, and back."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language import catalogue, combining
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.declaring import declare
from l20dsl.language.givens import Given, validate
from l20dsl.language.parser import called, syntax_tree
from l20dsl.language.supports import NAMED, Support, inf, integers, interval

_REQUIRED = ("name", "support")
_STATED = ("T", "h", "phi", "logpdf", "loss", "parameters", "domain", "constants", "theta")
_EXTRAS = ("link", "combinators", "shared", "correlated", "given")
_KEYS = (*_REQUIRED, *_STATED, "mean", "cdf", "partial", *_EXTRAS)
_NUMBERS = {"inf": inf, "pi": math.pi}


def _arguments(declaration: Declaration) -> dict[str, Any]:
    """Return the keyword arguments of `Family` that state a root, all but its sampler."""

    def bare(values: tuple[Any, ...] | None, keep_tuple: bool = False) -> Any:
        return None if not values else values if keep_tuple or len(values) > 1 else values[0]

    if declaration.partial:
        return {"support": declaration.supports[0], "partial": True}
    vector = declaration.shape is Shape.VECTOR
    stated = {
        "support": bare(declaration.supports),
        "h": declaration.h,
        "T": bare(declaration.T, vector),
        "phi": declaration.phi,
        "logpdf": declaration.logpdf,
        "loss": declaration.loss,
        "parameters": dict(declaration.parameters) or None,
        "domain": bare(declaration.domain),
        "constants": dict(declaration.constants) or None,
        "theta": bare(declaration.theta, vector) if declaration.exponential else None,
        "mean": bare(declaration.mean),
        "cdf": declaration.cdf,
    }
    return {key: value for key, value in stated.items() if value is not None}


def to_python(declaration: Declaration, fixed: Mapping[str, Given]) -> str:
    """Return the calls that make the family, all but its sampler."""
    root = declaration.root
    stated = (f"{key}={value!r}" for key, value in _arguments(root).items())
    calls = [f"Family({root.name!r}, {', '.join(stated)})"]
    calls += [f"with_link({root.link!r})"] if root.link else []
    calls += ["correlated()"] * root.correlated
    calls += map(str, declaration.combinators)
    calls += (f"sharing({constant!r})" for constant in declaration.shared)
    if fixed:
        values = ", ".join(f"{name}={value!r}" for name, value in fixed.items())
        calls.append(f"given(**{dict(fixed)!r})" if "lambda" in fixed else f"given({values})")
    return ".".join(calls)


def to_record(declaration: Declaration, fixed: Mapping[str, Given]) -> dict[str, Any]:
    """Return text, numbers, lists and dicts. A support is the text that would declare it."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(entry) for key, entry in value.items()}
        if isinstance(value, tuple):
            return [plain(entry) for entry in value]
        return repr(value) if isinstance(value, Support) else value

    root = declaration.root
    steps = tuple({"apply": step.method, **step.arguments} for step in declaration.combinators)
    extras = zip(
        _EXTRAS, (root.link, steps, declaration.shared, root.correlated, fixed), strict=True
    )
    record = {"name": root.name, **_arguments(root)}
    return plain(record | {key: value for key, value in extras if value})


def from_record(record: object) -> tuple[Declaration, dict[str, Given]]:
    """Validate what `to_record` writes, as strictly as a declaration in Python."""
    if not isinstance(record, Mapping):
        raise DeclarationError(f"a family is a table of its parts, not {type(record).__name__}")
    for key in record:
        if key not in _KEYS:
            raise DeclarationError(f"a family has no part {key!r:.60}; it has {', '.join(_KEYS)}")
    for key in _REQUIRED:
        if key not in record:
            raise DeclarationError(f"a family needs its {key}")
    parts = dict(record)
    link, given = parts.pop("link", None), _table(parts.pop("given", {}), "given")
    steps, shared = (_list(parts.pop(key, ()), key) for key in ("combinators", "shared"))
    if link is not None and "theta" in parts:
        raise DeclarationError("a family has either a link or a theta formula, not both")
    support = parts["support"]
    several = isinstance(support, list | tuple)
    parts["support"] = tuple(map(read_support, support)) if several else read_support(support)
    for key in parts.keys() & {"constants", "parameters"}:
        parts[key] = {name: read_support(text) for name, text in _table(parts[key], key).items()}
    if not isinstance(correlated := parts.pop("correlated", False), bool):
        raise DeclarationError(f"correlated: expected true or false, not {correlated!r:.60}")
    declaration = declare(**parts)
    declaration = _completed(combining.with_correlation(declaration) if correlated else declaration)
    if link is not None:
        declaration = declaration.with_link(link)
    for step in steps:
        declaration = _applied(declaration, _table(step, "combinators"))
    for constant in shared:
        declaration = combining.sharing(declaration, constant)
    return declaration, validate(declaration, given)


def _completed(declaration: Declaration) -> Declaration:
    """Give a family of the catalogue its sampler, and the cdf and mean that a record lacks."""
    if (family := catalogue.find(declaration.name)) is None:
        return declaration
    listed = family.declaration
    # Earlier files give Student's t a mean whatever its degrees of freedom.
    mean = (
        None if (declaration.name, declaration.mean) == ("student_t", ("mu",)) else declaration.mean
    )
    cdf = declaration.cdf or listed.cdf
    whole = replace(declaration, sampler=listed.sampler, cdf=cdf, mean=mean or listed.mean)
    return whole if whole.with_link("canonical") == listed.with_link("canonical") else declaration


def _applied(declaration: Declaration, step: Mapping[str, Any]) -> Declaration:
    match step:
        case {"apply": "modelling", "constant": constant, **rest} if not rest:
            return combining.modelling(declaration, constant)
        case {"apply": "truncated" | "censored" as method, **ends} if set(ends) <= {"lo", "hi"}:
            return getattr(combining, method)(declaration, **ends)
        case {"apply": "inflated", "points": [*points], **rest} if not rest:
            return combining.inflated(declaration, *points)
        case {"apply": "ordered", **rest} if set(rest) <= {"levels"}:
            return combining.ordered(declaration, **rest)
        case {"apply": "hurdle" | "with_event" as method, **rest} if not rest:
            return getattr(combining, method)(declaration)
    raise DeclarationError(
        'combinators: expected a table such as {"apply": "truncated", "lo": 1}, {"apply": '
        '"censored", "hi": 9}, {"apply": "inflated", "points": [0]}, {"apply": "hurdle"} or '
        f'{{"apply": "modelling", "constant": "r"}}, not {dict(step)!r:.80}'
    )


def read_support(text: object) -> Support:
    """Return the support that text such as `counts` or `integers(0, "trials")` declares."""
    try:
        match syntax_tree(text) if isinstance(text, str) and len(text) < 200 else None:
            case ast.Name(id=name) if name in NAMED:
                return NAMED[name]
            case ast.Call(ast.Name("interval" | "integers" as kind)) as call:
                return called(interval if kind == "interval" else integers, call, _NUMBERS)
    except TypeError:
        pass
    raise DeclarationError(
        f"support: expected {', '.join(NAMED)}, interval(a, b) or integers(lo, hi), "
        f"not {text!r:.60}"
    )


def _list(value: object, part: str) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise DeclarationError(f"{part}: expected a list, not {type(value).__name__}")
    return list(value)


def _table(value: object, part: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise DeclarationError(f"{part}: expected a table by name, not {type(value).__name__}")
    return value
