"""Points at which to test a declaration: its constants, and η inside the domain."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from l20dsl.distribution.members import Member, show
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration
from l20dsl.language.givens import Given
from l20dsl.language.supports import Support

_CANDIDATES = 4000
_SEARCH_STEPS = 100
_MOST_SETTINGS = 8
_INNER_SHARE = 0.4


@dataclass(frozen=True)
class Trial(Member):
    """A root whose rows are probes, which run from the middle of its domain outwards."""

    def inner(self, count: int) -> Trial:
        """Return up to `count` probes of moderate size, where numerics are safe."""
        places = (np.arange(count) + 0.5) / count * _INNER_SHARE * self.n
        return self.rows(np.unique(places.astype(int)))

    def error(self, message: str) -> DeclarationError:
        """Return the error that refuses the declaration."""
        return DeclarationError(f"{self.declaration.name}: {message}")

    def where(self, point: Floats, name: str = "theta") -> str:
        """Write θ, or a point of another name, and the constants, for a message."""
        pairs: list[tuple[str, Floats]] = [(name, point)]
        parameters = self.declaration.theta_names
        if name == "theta" and self.declaration.parameters:
            pairs = list(zip(parameters, point.reshape(len(parameters), -1), strict=True))
        pairs += ((label, values[:1]) for label, values in self.named.items())
        return ", ".join(f"{label} = {show(value)}" for label, value in pairs)

    def advice(self, condition: str | None = None) -> str:
        """Advise a domain: the `condition` if one is known, or else an example."""
        side = "<" if self.declaration.exponential else ">"
        condition = condition or f"{self.declaration.theta_names[-1]} {side} 0"
        return f'declare where it is finite, such as domain="{condition}"'


def settings(
    declaration: Declaration, given: Mapping[str, Given], rng: np.random.Generator
) -> list[Floats]:
    """Return the constants to try, each (c, 1): those that are given, and ordinary others."""
    numbers = {
        name: value
        for name, value in given.items()
        if name in declaration.constant_names and not isinstance(value, str)
    }
    count = max([1, *map(np.size, numbers.values())])
    rows = sorted(set(zip(*(np.resize(value, count) for value in numbers.values()), strict=True)))
    places = np.unique(np.linspace(0, max(len(rows), 1) - 1, _MOST_SETTINGS).astype(int))
    fixed = [dict(zip(numbers, rows[j], strict=True)) if rows else {} for j in places]
    if len(numbers) < len(declaration.constants):  # once more, with each switch the other way
        switches = {c: s.lo for c, s in declaration.constants if s.discrete and s.hi - s.lo == 1}
        fixed.append(switches | fixed[0])
    return [ordinary_constants(declaration, rng, values) for values in fixed]


def ordinary_constants(
    declaration: Declaration, rng: np.random.Generator, fixed: Mapping[str, float] | None = None
) -> Floats:
    """Return values, (c, 1), that leave every support nonempty and are never just 0 or 1."""
    for _ in range(_SEARCH_STEPS):
        named = {name: _ordinary(support, rng) for name, support in declaration.constants}
        named |= fixed or {}
        if all(lo < hi for lo, hi in (s.limits(named) for s in declaration.supports)):
            break
    return np.array(list(named.values()), dtype=np.float64).reshape(-1, 1)


def _ordinary(support: Support, rng: np.random.Generator) -> float:
    step = float(rng.integers(2, 8)) if support.discrete else round(rng.uniform(1.2, 3.5), 2)
    if support.bounded and not support.discrete:
        return support.lo + (support.hi - support.lo) * step / 4.3
    if math.isfinite(support.lo):
        return min(support.lo + step, support.hi)
    return support.hi - step if math.isfinite(support.hi) else step


def interior(
    declaration: Declaration, width: int, constants: Floats, count: int, rng: np.random.Generator
) -> Member:
    """Return the member at up to `count` values of η in the domain, from its middle outwards."""

    def around(centre: Floats, scales: Floats) -> Member:
        steps = scales * rng.standard_normal((width, len(scales)))
        return Member(declaration, centre + steps, constants)

    centre = np.zeros((width, 1))
    scales = np.geomspace(0.2, 200 if declaration.canonical else 6, _CANDIDATES)
    if ((points := around(centre, scales)).margin() > 0).sum() < count:
        # Climb by random steps to where every inequality holds by a margin of up to 1.
        for _ in range(_SEARCH_STEPS):
            trials = around(centre, np.r_[0, np.geomspace(1e-4, 1e4, 255)])
            depth = np.minimum(trials.margin(), 1)
            centre = trials.eta[:, [depth.argmax()]]
            if depth.max() == 1:
                break
        if ((points := around(centre, scales)).margin() > 0).sum() < count:
            points = around(centre, np.r_[np.geomspace(1e-6, 0.2, _CANDIDATES), scales])
    found = np.flatnonzero(points.margin() > 0)
    points = points.rows(found[np.linspace(0, len(found) - 1, min(count, len(found))).astype(int)])
    return points.rows((np.abs(points.theta) < 1e12).all(axis=0)) if points.n else points
