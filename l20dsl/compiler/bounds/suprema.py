"""Proven upper bounds on a function over a box, by branch and bound."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import sympy as sp

from l20dsl.compiler.bounds.enclosure import Enclosure, Undefined
from l20dsl.compiler.bounds.intervals import Interval, arithmetic, upper
from l20dsl.compiler.symbolic.patience import patiently

Box = tuple[tuple[float, float], ...]
"""The two ends of each coordinate. An end may be infinite."""

_OFF_CENTRE = 0.4871  # so that no cut lands on a removable singularity at a round number
_MOST_CALLS = 400_000
_ANALYTIC = (sp.exp, sp.log, sp.atan, sp.sinh, sp.cosh, sp.tanh, sp.sech, sp.asinh, sp.erf, sp.erfc)


def inner_point(box: Box) -> list[float]:
    """Return a point near the middle of the box, or some way along an infinite side."""
    point = []
    for lo, hi in box:
        if math.isfinite(lo) and math.isfinite(hi):
            point.append(min(max(lo * (1 - _OFF_CENTRE) + hi * _OFF_CENTRE, lo), hi))
        elif math.isfinite(lo) or math.isfinite(hi):
            point.append(lo + abs(lo) + 1 if math.isfinite(lo) else hi - abs(hi) - 1)
        else:
            point.append(0.5 - _OFF_CENTRE)
    return point


def branch_and_bound(
    box: Box,
    above: Callable[[Box, float], float],
    at: Callable[[list[float]], float],
    slack: float,
    splits: int,
) -> float:
    """Return a bound that `above` proves on every piece of some partition of `box`.

    `at(point)` is a value that the function takes, or −inf. Splitting stops when the bound is
    within the share `slack` of such a value. `above(piece, enough)` may stop once it is that low.
    """
    reached = -math.inf
    pieces: list[tuple[float, int, Box]] = []
    sides = [j for j, (lo, hi) in enumerate(box) if lo < hi]

    def enough() -> float:
        return reached + slack * abs(reached) if math.isfinite(reached) else -math.inf

    def add(piece: Box, depth: int, inherited: float) -> None:
        nonlocal reached
        reached = max(reached, at(inner_point(piece)))
        heapq.heappush(pieces, (-min(above(piece, enough()), inherited), depth, piece))

    add(box, 0, math.inf)
    for _ in range(splits if sides else 0):
        if -pieces[0][0] <= enough():
            break
        bound, depth, piece = heapq.heappop(pieces)
        j = sides[depth % len(sides)]
        cut = inner_point(piece)[j]
        for side in (piece[j][0], cut), (cut, piece[j][1]):
            add((*piece[:j], side, *piece[j + 1 :]), depth + 1, -bound)
    return -pieces[0][0]


@dataclass(frozen=True)
class Curve:
    """An expression in one variable `x`, with `values` for its other symbols."""

    expression: sp.Expr
    x: sp.Symbol
    values: Mapping[sp.Symbol, float]

    def supremum(self, lo: float, hi: float) -> float:
        """Return a proven upper bound on (lo, hi), within 1% where that is easy, or inf."""
        return branch_and_bound(
            ((lo, hi),),
            lambda box, enough: self._above(*box[0], enough),
            lambda point: -upper(-self._enclose(self.expression, point[0], point[0])),
            slack=0.01,
            splits=60,
        )

    def _enclose(self, expression: sp.Expr, lo: float, hi: float) -> Interval:
        try:
            return Enclosure({**self.values, self.x: (lo, hi)})(expression)
        except Undefined:
            return arithmetic().mpf([-math.inf, math.inf])

    def _above(self, lo: float, hi: float, enough: float) -> float:
        """Bound a piece by intervals, or by its higher end if the curve is monotone on it."""
        plain = upper(self._enclose(self.expression, lo, hi))
        if plain <= enough or self._slope is None or not self._is_continuous(lo, hi):
            return plain
        slope = self._enclose(self._slope, lo, hi)
        if slope.a >= 0:
            return min(plain, self._end(hi, "-"))
        return min(plain, self._end(lo, "+")) if slope.b <= 0 else plain

    @cached_property
    def _slope(self) -> sp.Expr | None:
        """The derivative, factored so that its sign can be read, if every function is analytic."""
        calls = (f for f in self.expression.atoms(sp.Function) if f.has(self.x))
        if not all(isinstance(f, _ANALYTIC) for f in calls):
            return None
        slope = self.expression.diff(self.x)
        factored = _attempt(sp.factor, slope)
        return slope if factored is None else factored

    def _is_continuous(self, lo: float, hi: float) -> bool:
        """Whether nothing under a fraction, root or logarithm vanishes between the ends."""
        powers = self.expression.atoms(sp.Pow)
        delicate = {p.base for p in powers if not (p.exp.is_Integer and p.exp > 0)}
        for part in delicate | {call.args[0] for call in self.expression.atoms(sp.log)}:
            value = self._enclose(part, lo, hi)
            touches = value.a == 0 or value.b == 0
            if 0 in value and not (touches and 0 not in self._enclose(part.diff(self.x), lo, hi)):
                return False
        return True

    def _end(self, end: float, direction: str) -> float:
        """Bound the curve's value or one-sided limit at an end."""
        if (value := upper(self._enclose(self.expression, end, end))) < math.inf:
            return value
        exact = self.expression.xreplace({s: sp.Rational(v) for s, v in self.values.items()})
        point = sp.Rational(end) if math.isfinite(end) else sp.sympify(end)
        limit = _attempt(sp.limit, exact, self.x, point, direction)
        known = limit is not None and limit.is_number and not limit.has(sp.Limit)
        return upper(self._enclose(limit, 0, 0)) if known else math.inf


@lru_cache(maxsize=256)
def _attempt(routine: Callable[..., Any], *arguments: Any) -> Any:
    """Return what an open-ended sympy routine finds, or None if it fails or takes too long."""
    try:
        return patiently(lambda: routine(*arguments), _MOST_CALLS, "no result")
    except Exception:
        return None
