"""A declaration as plain data that JSON and TOML can hold, and back."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape, declare
from l20dsl.language.givens import Given, validate
from l20dsl.language.parser import syntax_tree
from l20dsl.language.supports import NAMED, Support, inf, integers, interval

_REQUIRED = ("name", "support", "T")
_KEYS = (*_REQUIRED, "h", "phi", "domain", "constants", "theta", "mean", "link", "given")
_NUMBERS = {"inf": inf, "pi": math.pi}


def arguments(declaration: Declaration) -> dict[str, Any]:
    """Return the keyword arguments of `Family` that state a declaration, all but its sampler."""

    def bare(values: tuple[Any, ...] | None, keep_tuple: bool = False) -> Any:
        return None if not values else values if keep_tuple or len(values) > 1 else values[0]

    vector = declaration.shape is Shape.VECTOR
    stated = {
        "support": bare(declaration.supports),
        "h": declaration.h,
        "T": bare(declaration.T, vector),
        "phi": declaration.phi,
        "domain": bare(declaration.domain),
        "constants": dict(declaration.constants) or None,
        "theta": bare(declaration.theta, vector),
        "mean": bare(declaration.mean),
    }
    return {key: value for key, value in stated.items() if value is not None}


def to_record(declaration: Declaration, fixed: Mapping[str, Given]) -> dict[str, Any]:
    """Return text, numbers, lists and dicts. A support is the text that would declare it."""

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(entry) for key, entry in value.items()}
        if isinstance(value, tuple):
            return [plain(entry) for entry in value]
        return repr(value) if isinstance(value, Support) else value

    extras = {"link": declaration.link, "given": fixed}
    record = {"name": declaration.name, **arguments(declaration)}
    return plain(record | {key: value for key, value in extras.items() if value})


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
    if link is not None and "theta" in parts:
        raise DeclarationError("a family has either a link or a theta formula, not both")
    support = parts["support"]
    several = isinstance(support, list | tuple)
    parts["support"] = tuple(map(read_support, support)) if several else read_support(support)
    constants = _table(parts.get("constants", {}), "constants")
    parts["constants"] = {name: read_support(text) for name, text in constants.items()}
    declaration = declare(**parts)
    if link is not None:
        declaration = declaration.with_link(link)
    return declaration, validate(declaration, given)


def read_support(text: object) -> Support:
    """Return the support that text such as `counts` or `integers(0, "trials")` declares."""
    try:
        match syntax_tree(text) if isinstance(text, str) and len(text) < 200 else None:
            case ast.Name(id=name) if name in NAMED:
                return NAMED[name]
            case ast.Call(
                func=ast.Name(id="interval" | "integers" as kind), args=args, keywords=named
            ):
                maker: Any = interval if kind == "interval" else integers
                return maker(*map(_literal, args), **{str(k.arg): _literal(k.value) for k in named})
    except TypeError:
        pass
    raise DeclarationError(
        f"support: expected {', '.join(NAMED)}, interval(a, b) or integers(lo, hi), "
        f"not {text!r:.60}"
    )


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return _NUMBERS.get(name, name)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_literal(operand)
    raise TypeError


def _table(value: object, part: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise DeclarationError(f"{part}: expected a table by name, not {type(value).__name__}")
    return value
