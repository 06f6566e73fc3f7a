"""Make one declaration from another, once it is clear that the combinator can act on it."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import count, islice
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.combinators import (
    Censored,
    Combinator,
    Event,
    Hurdle,
    Inflated,
    Modelling,
    Ordered,
    Truncated,
    number,
)
from l20dsl.language.declaration import CUMULATIVE_LINKS, Declaration, Shape, is_free_name
from l20dsl.language.supports import Support, binary, positive, reals

MAX_COMBINATORS = 16
"""The most combinators on one family."""
MAX_LEVELS = 64
"""The most levels of an ordered response."""
MAX_POINTS = 16
"""The most points that one combinator inflates."""


def sharing(base: Declaration, constant: str) -> Declaration:
    """Return the declaration with one estimate of a constant for all the responses."""
    _require_estimated(base, constant, "shared")
    if base.correlated:
        raise base.not_gaussian()
    if base.ordered:
        raise DeclarationError(f"{constant} cannot be shared: each response has its own cuts")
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
    return _apply(base, Modelling(constant))


def truncated(base: Declaration, lo: object = None, hi: object = None) -> Declaration:
    """Return the declaration given that lo ≤ y ≤ hi."""
    return _apply(base, Truncated.between(lo, hi))


def censored(base: Declaration, lo: object = None, hi: object = None) -> Declaration:
    """Return the declaration with y known only to lie at or past a limit, where it does."""
    return _apply(base, Censored.between(lo, hi))


def inflated(base: Declaration, *points: object) -> Declaration:
    """Return the declaration with extra mass at some points."""
    places = tuple(number(point, "inflated") for point in points)
    distinct = len(set(filter(math.isfinite, places)))
    if not 0 < len(places) == distinct <= MAX_POINTS:
        raise DeclarationError(
            f"inflated takes 1 to {MAX_POINTS} different finite points, as in inflated(0)"
        )
    return _apply(base, Inflated(places, _inflations(base, len(places))))


def hurdle(base: Declaration) -> Declaration:
    """Return the declaration with a probability of its own for y = 0."""
    return _apply(base, Hurdle(*_inflations(base, 1)))


def with_event(base: Declaration) -> Declaration:
    """Return the declaration right-censored in each row where the constant `event` is 0."""
    if "event" in base.constant_names:
        raise DeclarationError(f"{base.name} has a constant called event already")
    return _apply(base, Event())


def ordered(base: Declaration, levels: Any = None) -> Declaration:
    """Return the ordered family on a yes-or-no one. None leaves the levels to the data."""
    if levels is not None and levels not in range(2, MAX_LEVELS + 1):
        raise DeclarationError(
            f"an ordered response has from 2 to {MAX_LEVELS} levels, not {levels!r:.60}"
        )
    base = base.root if base.ordered else base
    plain = base.exponential and base.shape is Shape.SCALAR and not base.constants
    if not plain or base.supports != (binary,) or base.link not in (None, *CUMULATIVE_LINKS):
        raise DeclarationError(
            "an ordered family is built on a yes-or-no one such as bernoulli, with the "
            "logit, probit or cloglog link"
        )
    return _apply(base, Ordered(int(levels or 0)))


def with_correlation(base: Declaration) -> Declaration:
    """Return the declaration with an estimated correlation among its responses.

    The compiler goes on to prove that the loss is a square, which the variance only scales.
    """
    stated = base.supports, base.constants, base.mean, base.canonical, base.shared
    if stated != ((reals,), (("variance", positive),), ("theta",), True, ()):
        raise base.not_gaussian()
    name = f"multivariate_{base.name.removeprefix('multivariate_')}"
    return replace(base, name=name, correlated=True)


def _apply(base: Declaration, step: Combinator) -> Declaration:
    if len(base.combinators) == MAX_COMBINATORS:
        raise DeclarationError(f"a family takes at most {MAX_COMBINATORS} combinators")
    closed = base.correlated or base.ordered or isinstance(base.combinator, Event)
    if closed or (base.partial and not isinstance(step, Event)):
        raise DeclarationError(f"{step} cannot be applied to {base.name}")
    constants, supports, width = dict(base.constants), base.supports, base.width
    if isinstance(step, Modelling):
        del constants[step.constant]
        width += 1
    else:
        supports = (step.support(_line(base, step)),)
        constants |= {c: span for c, span in step.added.items() if c not in constants}
    return Declaration(
        name=base.name if isinstance(step, Event | Ordered) else f"{base.name}.{step}",
        shape=base.shape if width == base.width else Shape.VECTOR,
        supports=supports,
        constants=tuple(constants.items()),
        width=width,
        partial=base.partial,
        base=replace(base, shared=()),
        combinator=step,
        shared=base.shared,
    )


def _line(base: Declaration, step: Combinator) -> Support:
    """Return the support of a density on a line, and refuse any other family."""
    support, wanted = base.supports[0], "event" if isinstance(step, Event) else step.method
    if not (base.has_density or base.partial):
        raise DeclarationError(f"{wanted} needs a density, but {base.name} is a quasi-likelihood")
    single = len(base.supports) == 1 and base.shape is not Shape.ANY_LENGTH
    if not single or support.kind not in ("interval", "integers"):
        raise DeclarationError(f"{wanted} needs a family on a line, which {base.name} is not")
    for name in step.added:
        clashes = name in (*base.constant_names, *base.components) and name not in base.required
        if clashes or not is_free_name(name):
            raise DeclarationError(f"{wanted}: {name!r:.60} cannot be the name of a bound")
    return support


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
