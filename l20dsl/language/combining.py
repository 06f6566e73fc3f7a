"""Validate the arguments of the methods that make one family from another."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import count, islice

from l20dsl.errors import DeclarationError
from l20dsl.language.combinators import Censored, Hurdle, Inflated, Modelling, Truncated, number
from l20dsl.language.declaration import Declaration, Shape

MAX_POINTS = 16
"""The most points that one combinator inflates."""


def sharing(base: Declaration, constant: str) -> Declaration:
    """Return the declaration with one estimate of a constant for all the responses."""
    _require_estimated(base, constant, "shared")
    if base.correlated:
        raise base.not_gaussian()
    shared = (name for name in base.constant_names if name in (*base.shared, constant))
    return replace(base, shared=tuple(shared))


def modelling(base: Declaration, constant: str) -> Declaration:
    """Return the declaration with a constant as the last component of η."""
    _require_estimated(base, constant, "modelled")
    if constant in base.shared:
        raise DeclarationError(f"{constant} is shared, so it cannot be modelled")
    if base.shape is Shape.ANY_LENGTH:
        raise DeclarationError(
            f"{base.name} has a component of eta for each column, so {constant} cannot be one "
            "more; declare the family on a tuple of supports"
        )
    return base.under(Modelling(constant))


def truncated(base: Declaration, lo: object = None, hi: object = None) -> Declaration:
    """Return the declaration given that lo ≤ y ≤ hi."""
    return base.under(Truncated.between(lo, hi))


def censored(base: Declaration, lo: object = None, hi: object = None) -> Declaration:
    """Return the declaration with y known only to lie at or past a limit, where it does."""
    return base.under(Censored.between(lo, hi))


def inflated(base: Declaration, *points: object) -> Declaration:
    """Return the declaration with extra mass at some points."""
    places = tuple(number(point, "inflated") for point in points)
    distinct = len(set(filter(math.isfinite, places)))
    if not 0 < len(places) == distinct <= MAX_POINTS:
        raise DeclarationError(
            f"inflated takes 1 to {MAX_POINTS} different finite points, as in inflated(0)"
        )
    return base.under(Inflated(places, _inflations(base, len(places))))


def hurdle(base: Declaration) -> Declaration:
    """Return the declaration with a probability of its own for y = 0."""
    return base.under(Hurdle(*_inflations(base, 1)))


def with_correlation(base: Declaration) -> Declaration:
    """Return the declaration with an estimated correlation among its responses."""
    if base.base or base.shape is not Shape.SCALAR or len(base.constants) != 1 or base.required:
        raise base.not_gaussian()
    name = f"multivariate_{base.name.removeprefix('multivariate_')}"
    return replace(base, name=name, correlated=True)


def _require_estimated(base: Declaration, constant: object, wanted: str) -> None:
    if constant not in base.constant_names:
        raise base.no_constant(constant)
    if constant in base.required:
        raise DeclarationError(f"{constant} must be given, so it cannot be {wanted}")


def _inflations(base: Declaration, points: int) -> tuple[str, ...]:
    """Name the masses of some points: `inflation`, or the first free of `inflation1`, …."""
    taken = {*base.constant_names, *base.components}
    if points == 1 and "inflation" not in taken:
        return ("inflation",)
    names = (f"inflation{j}" for j in count(2 if "inflation" in taken else 1))
    return tuple(islice((name for name in names if name not in taken), points))
