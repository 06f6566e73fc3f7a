"""The ways in which one family is made from another, as plain values."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

from l20dsl.errors import DeclarationError
from l20dsl.language.supports import Support, binary, counts, integers, interval, reals
from l20dsl.language.vocabulary import MAX_NUMBER

Place = float | str
"""A bound or a point: a number, ±inf where there is no bound, or the name of a constant."""

_PROBABILITY = interval(0, 1)


@dataclass(frozen=True)
class Combinator:
    """A step from a base family to a new one. `method` is the name under which users apply it."""

    method: ClassVar[str]

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of that method, as data."""
        return {}

    @property
    def added(self) -> dict[str, Support]:
        """The range of each constant that it brings."""
        return {}

    def support(self, base: Support) -> Support:
        """Return the values that may be observed, given those of the base family."""
        return _with_atoms(base, self.atoms(base.atoms))

    def atoms(self, base: tuple[Place, ...]) -> tuple[Place, ...]:
        """Return the points with a probability of their own, given those of the base family."""
        return base

    def __str__(self) -> str:
        named = (f"{name}={_short(value)}" for name, value in self.arguments.items())
        return f"{self.method}({', '.join(named)})"


@dataclass(frozen=True)
class Modelling(Combinator):
    """A constant becomes the last component of η, through the link of its range."""

    method = "modelling"
    constant: str

    @property
    def arguments(self) -> dict[str, Any]:
        return {"constant": self.constant}

    def __str__(self) -> str:
        return f"modelling({self.constant!r})"


@dataclass(frozen=True)
class Bounded(Combinator):
    """A combinator that acts past a lower bound, an upper bound or both."""

    lo: Place
    hi: Place

    @classmethod
    def between(cls, lo: object, hi: object) -> Bounded:
        """Validate the bounds, where None stands for no bound."""
        ends = [
            end if isinstance(end, str) else number(none if end is None else end, cls.method)
            for end, none in ((lo, -math.inf), (hi, math.inf))
        ]
        step = cls(*ends)
        if not step.arguments:
            raise DeclarationError(f"{cls.method} needs lo=, hi= or both")
        low = -math.inf if isinstance(step.lo, str) else step.lo
        high = math.inf if isinstance(step.hi, str) else step.hi
        if step.lo == step.hi or not low < high:
            raise DeclarationError(f"{step}: lo must be below hi")
        return step

    @property
    def arguments(self) -> dict[str, Any]:
        ends = ("lo", self.lo, -math.inf), ("hi", self.hi, math.inf)
        return {name: end for name, end, none in ends if end != none}

    @property
    def added(self) -> dict[str, Support]:
        return {end: reals for end in (self.lo, self.hi) if isinstance(end, str)}

    def atoms(self, base: tuple[Place, ...]) -> tuple[Place, ...]:
        kept = interval(self.lo, self.hi)
        return tuple(x for x in base if isinstance(x, str) or kept.lo <= x <= kept.hi)

    def within(self, base: Support) -> Support:
        """Return the part of a range that is between the bounds. A named bound always counts."""
        ends, closed = list(base.ends), list(base.closed)
        for side, (new, old, inward) in enumerate([(self.lo, base.lo, 1), (self.hi, base.hi, -1)]):
            if isinstance(new, str):
                ends[side], closed[side] = new, True
            elif inward * new > inward * old:
                whole = inward * math.ceil(inward * new) + 0.0
                ends[side], closed[side] = whole if base.discrete else new, True
        return replace(base, ends=(ends[0], ends[1]), closed=(closed[0], closed[1]))


@dataclass(frozen=True)
class Truncated(Bounded):
    """Only values from `lo` to `hi`, both included, occur."""

    method = "truncated"

    def support(self, base: Support) -> Support:
        result = super().support(self.within(base))
        if not result.lo < result.hi:
            raise DeclarationError(f"{self} leaves no range of values in {base.describe()}")
        return result


@dataclass(frozen=True)
class Censored(Bounded):
    """A value at or past `lo` or `hi` is only known to lie there."""

    method = "censored"

    def support(self, base: Support) -> Support:
        """A continuous value past a limit is accepted wherever it lies, as 0 for a non-detect."""
        limits = [end for end in self.arguments.values() if not isinstance(end, str)]
        if base.discrete and any(limit % 1 for limit in limits):
            raise DeclarationError(f"{self}: the limits of {base!r} must be whole numbers")
        kept = interval(self.lo, self.hi)
        least, most = min([base.lo, *base.atoms]), max([base.hi, *base.atoms])
        if kept.lo >= most or kept.hi <= least:
            raise DeclarationError(f"{self} censors every value in {base.describe()}")
        if base.discrete:
            return base
        lo = -math.inf if "lo" in self.arguments else base.ends[0]
        hi = math.inf if "hi" in self.arguments else base.ends[1]
        closed = base.closed[0] and lo != -math.inf, base.closed[1] and hi != math.inf
        return super().support(replace(base, ends=(lo, hi), closed=closed))

    def atoms(self, base: tuple[Place, ...]) -> tuple[Place, ...]:
        return (*super().atoms(base), *self.arguments.values())


@dataclass(frozen=True)
class Inflated(Combinator):
    """y is each of the `points` with the probability that its constant gives, or else the base."""

    method = "inflated"
    points: tuple[float, ...]
    constants: tuple[str, ...]

    @property
    def arguments(self) -> dict[str, Any]:
        return {"points": self.points}

    @property
    def added(self) -> dict[str, Support]:
        return dict.fromkeys(self.constants, _PROBABILITY)

    def atoms(self, base: tuple[Place, ...]) -> tuple[Place, ...]:
        return (*base, *self.points)

    def __str__(self) -> str:
        return f"inflated({', '.join(map(_short, self.points))})"


@dataclass(frozen=True)
class Hurdle(Combinator):
    """y is 0 with the probability that `constant` gives, or else the base without 0."""

    method = "hurdle"
    constant: str

    @property
    def added(self) -> dict[str, Support]:
        return {self.constant: _PROBABILITY}

    def atoms(self, base: tuple[Place, ...]) -> tuple[Place, ...]:
        return (*base, 0.0)


@dataclass(frozen=True)
class Event(Combinator):
    """Where the constant `event` is 0, the response is only known to exceed y."""

    method = "with_event"

    @property
    def added(self) -> dict[str, Support]:
        return {"event": binary}


@dataclass(frozen=True)
class Ordered(Combinator):
    """Levels 0, 1, …, where P(y ≤ j) is the chance of a 1 in a yes-or-no base at cutⱼ₊₁ − η.

    `levels` is 0 until the data have shown how many there are.
    """

    method = "ordered"
    levels: int = 0

    @property
    def arguments(self) -> dict[str, Any]:
        return {"levels": self.levels} if self.levels else {}

    @property
    def added(self) -> dict[str, Support]:
        return {f"cut{j}": reals for j in range(1, self.levels)}

    def support(self, base: Support) -> Support:
        return integers(0, self.levels - 1) if self.levels else counts


def number(value: object, method: str) -> float:
    """Return an argument of a combinator as a float, which may be infinite."""
    size: Any = abs(value) if isinstance(value, Real) else math.nan
    if size <= MAX_NUMBER or size == math.inf:
        return float(value) + 0.0  # type: ignore[arg-type]
    raise DeclarationError(f"{method}: expected a number, not {value!r:.60}")


def _with_atoms(base: Support, points: tuple[Place, ...]) -> Support:
    """Set the points that hold mass. Among whole numbers, those inside the ends do so already."""
    bare = replace(base, atoms=())
    plain = base.discrete and not base.constants
    kept = {x for x in points if not (isinstance(x, str) or (plain and bare.contains(x)))}
    return replace(base, atoms=tuple(sorted(kept)))


def _short(value: Place) -> str:
    return repr(value).removesuffix(".0")
