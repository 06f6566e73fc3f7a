"""A certificate that no bound exists: a θ at which the Hessian exceeds every float."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator

from l20dsl.compiler.bounds.curvature import Curvature
from l20dsl.compiler.bounds.enclosure import Undefined
from l20dsl.compiler.bounds.intervals import Interval, arithmetic
from l20dsl.compiler.bounds.suprema import Box, inner_point
from l20dsl.compiler.symbolic.formulas import formulas

_BITS = 4096  # enough to tell apart from an edge a point that is 2**-3000 away from it
_FAR = (720, 3000, 2**1100, 2**3000)
_NEAR = (-1100, -3000)
_MOST_AXES = 6


def certify_unbounded(curvature: Curvature, box: Box) -> str | None:
    """Follow rays through the box and the domain, and say on which the Hessian overflows."""
    start = _start(curvature, box)
    if start is None:
        return None
    names = curvature.declaration.theta_names
    m = len(box)
    axes = [[int(i == j) for i in range(m)] for j in range(min(m, _MOST_AXES))]
    for axis in axes + [[1] * m] * (m > 1):
        for sign in 1, -1:
            ray = _Ray(curvature, start, [sign * step for step in axis])
            for t, where in ray.extremes(box):
                theta = ray.point(t)
                if curvature.in_domain(theta, _BITS) and (
                    curvature.below(theta, _BITS) >= sys.float_info.max
                ):
                    name = names[axis.index(1)] if sum(axis) == 1 < len(names) else "theta"
                    return f"as {name} {'rises' if sign > 0 else 'falls'} {where}"
    return None


def _start(curvature: Curvature, box: Box) -> list[float] | None:
    for shift in 0, -1, 1, -3, 3, -10, 10:
        point = [
            min(max(x + shift, lo), hi) for x, (lo, hi) in zip(inner_point(box), box, strict=True)
        ]
        if curvature.in_domain(point):
            return point
    return None


class _Ray:
    """The points start + t·direction for t ≥ 0, where each step is −1, 0 or 1."""

    def __init__(self, curvature: Curvature, start: list[float], direction: list[int]) -> None:
        self.curvature, self.start, self.direction = curvature, start, direction
        self.iv = arithmetic(_BITS)

    def point(self, t: Interval) -> list[Interval]:
        return [x + step * t for x, step in zip(self.start, self.direction, strict=True)]

    def extremes(self, box: Box) -> Iterator[tuple[Interval, str]]:
        """Yield values of t far along the ray, or just short of where it must stop."""
        end = min(
            abs(self.iv.mpf(side[step > 0]) - x).a
            for x, step, side in zip(self.start, self.direction, box, strict=True)
            if step
        )
        edge = self._edge(min(end * (1 - 2.0**-40), self.iv.mpf(_FAR[0])).a)
        if edge is None and end == math.inf:
            yield from ((self.iv.mpf(t), "without limit") for t in _FAR)
            return
        for power in _NEAR:
            shrink = 1 - self.iv.mpf(2) ** power
            yield ((end if edge is None else edge) * shrink).a, "towards its edge"

    def _edge(self, far: Interval) -> Interval | None:
        """Return where the ray leaves the domain before `far`: bisection, then secant steps."""
        if self.curvature.in_domain(self.point(far)) is not False:
            return None
        near = self.iv.mpf(0)
        for _ in range(40):
            middle = ((near + far) / 2).a
            inside = self.curvature.in_domain(self.point(middle))
            near, far = (middle, far) if inside else (near, middle)
        try:
            before, now = self._margin(near), self._margin(far)
            for _ in range(14):
                if 0 in now - before:
                    break
                near, far = far, (far - now * (far - near) / (now - before)).mid
                before, now = now, self._margin(far)
        except Undefined:
            return None
        return far if 0 < far < _FAR[0] else None

    def _margin(self, t: Interval) -> Interval:
        at = self.curvature.at(self.point(t), _BITS)
        margins = formulas(self.curvature.declaration).margins
        return min((at(g, j) for g in margins for j in range(len(self.start))), key=lambda x: x.a)
