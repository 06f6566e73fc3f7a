"""One factor of a formula: an expression, perhaps inside a transform such as `C` or `bs`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from l20dsl.language.parser import syntax_tree
from l20dsl.language.terms.expressions import Expression, Masked
from l20dsl.language.terms.limits import MAX_DEGREE, MAX_DF, MAX_TERM_WIDTH
from l20dsl.language.vocabulary import MAX_NUMBER

_SPLINE = ("df", "knots", "lower_bound", "upper_bound")
TRANSFORMS: Mapping[str, tuple[str, ...]] = {
    "C": ("levels", "baseline", "min_count"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "cr": _SPLINE,
    "ns": _SPLINE,
    "cc": _SPLINE,
    "poly": ("degree", "raw"),
    "scale": (),
    "center": (),
}
"""The transforms that learn something from the data, and their options in positional order."""


def spell(value: object) -> str:
    """Return a value as a level's name. A whole number is spelt the same in any type."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and abs(value) <= MAX_NUMBER  # type: ignore[arg-type]


def _whole(most: int) -> tuple[Callable[[Any], bool], str]:
    return lambda v: type(v) is int and 1 <= v <= most, f"a whole number from 1 to {most}"


_OPTIONS: Mapping[str, tuple[Callable[[Any], bool], str]] = {
    "df": _whole(MAX_DF),
    "degree": _whole(MAX_DEGREE),
    "knots": (
        lambda v: isinstance(v, list) and len(v) <= MAX_DF and all(map(_is_number, v)),
        f"a list of at most {MAX_DF} numbers",
    ),
    "lower_bound": (_is_number, "a number"),
    "upper_bound": (_is_number, "a number"),
    "raw": (lambda v: isinstance(v, bool), "True or False"),
    "levels": (
        lambda v: isinstance(v, list) and 0 < len({*map(spell, v)}) == len(v) <= MAX_TERM_WIDTH,
        "a list of distinct levels",
    ),
    "baseline": (lambda v: not isinstance(v, list), "one level"),
    "min_count": (lambda v: type(v) is int and v >= 1, "a whole number, 1 or more"),
}


@dataclass(frozen=True)
class Factor:
    """`text` is its canonical spelling in a formula, and `name` is how results show it."""

    text: str
    name: str = field(compare=False)
    expression: Expression = field(compare=False)
    transform: str | None = field(default=None, compare=False)
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of_column(cls, name: str) -> Factor:
        """Return the factor that is just this column."""
        expression = Expression.of_column(name)
        return cls(expression.text, name, expression)

    @classmethod
    def parse(cls, source: str) -> Factor:
        """Validate the text of one factor."""
        masked = Masked(source)
        return cls.within(masked, masked.text)

    @classmethod
    def within(cls, masked: Masked, text: str) -> Factor:
        """Validate one factor of a masked formula."""
        call = syntax_tree(text)
        match call:
            case ast.Call(ast.Name(transform), [_, *_]) if transform in TRANSFORMS:
                return cls._transformed(masked, transform, call, text.strip())
        expression = Expression.within(masked, text)
        if expression.column is not None:
            return cls.of_column(expression.column)
        if not expression.variables:
            raise masked.error(f"{text} names no column")
        bare = isinstance(call, ast.Call) and ast.unparse(call.func) != "I"
        spelling = expression.text if bare else f"I({expression.text})"
        return cls(spelling, spelling, expression)

    @classmethod
    def _transformed(cls, masked: Masked, transform: str, call: ast.Call, text: str) -> Factor:
        expression = Expression.within(masked, ast.get_source_segment(text, call.args[0]) or "")
        allowed, options = TRANSFORMS[transform], {}
        given = [
            *zip(allowed, call.args[1:], strict=False),
            *((k.arg, k.value) for k in call.keywords),
        ]
        for option, node in given:
            if option not in allowed or option in options:
                break
            accepts, wanted = _OPTIONS[option]
            options[option] = _literal(masked, node)
            if options[option] is None or not accepts(options[option]):
                raise masked.error(f"{transform}'s {option} must be {wanted}")
        if len(options) != len(call.args) - 1 + len(call.keywords):
            raise masked.error(f"{transform}'s options are {', '.join(allowed) or 'none'}")
        if fault := _conflict(transform, expression, options):
            raise masked.error(fault)
        stated = [ast.unparse(node) for node in call.args[1:]]
        stated += [ast.unparse(keyword) for keyword in call.keywords]
        spelling = f"{transform}({', '.join([expression.text, *map(masked.restore, stated)])})"
        name = f"C({expression.text})" if transform == "C" else spelling
        return cls(spelling, name, expression, transform, options)

    @property
    def column(self) -> str | None:
        """The column's name, if the factor is just a column."""
        return None if self.transform else self.expression.column


def _literal(masked: Masked, node: ast.expr, nested: bool = False) -> Any:
    """Return the number, string, truth value or list that a node spells, or else None."""
    match node:
        case ast.Constant(int() | float() as value) if abs(value) <= MAX_NUMBER:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if _is_number(value):
            return -value  # type: ignore[operator]
        case ast.Name(mask):
            return masked.strings.get(mask)
        case ast.List(items) | ast.Tuple(items) if not nested:
            values = [_literal(masked, item, nested=True) for item in items]
            return None if None in values else values
    return None


def _conflict(transform: str, expression: Expression, options: Mapping[str, Any]) -> str | None:
    if not expression.variables:
        return f"{transform} is applied to no column"
    if transform == "C" and expression.column is None:
        return "C takes a column, not an expression"
    if "df" in options and "knots" in options:
        return f"{transform} takes df or knots, not both"
    if transform == "bs" and options.get("df", MAX_DF) < options.get("degree", 3):
        return f"bs needs a df of at least its degree, {options.get('degree', 3)}"
    if transform in ("cr", "ns", "cc") and not (options.get("df") or options.get("knots")):
        return f"{transform} needs df or knots"
    return None
