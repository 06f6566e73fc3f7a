"""Newton's method on finite differences, for a few unknowns whose optimum may lie at infinity.

A search is a generator that yields the points it wants and is sent their values. So many searches
can share each costly evaluation.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from itertools import combinations
from typing import Any, TypeVar

import numpy as np

from l20dsl.dtypes import Floats, Ints

T = TypeVar("T")
Search = Generator[list[Floats], list[float], T]

_DIFFERENCE = 2e-3
_STRIDE = 4.0
_FAR = 46.0  # e⁴⁶ ≈ 10²⁰ stands for the end of a range
_FLAT = 1e-8
_NOISE = 1e-12  # of the objective


def in_step(searches: Sequence[Search[T]], objective: Callable[[Ints, Floats], Floats]) -> list[T]:
    """Run searches to their ends. `objective` takes each point's search, and the points as rows."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for i, reply in replies.items():
            try:
                asked[i] = searches[i].send(reply)
            except StopIteration as end:
                results[i] = end.value
        if not asked:
            return [results[i] for i in range(len(searches))]
        owners, points = zip(*((i, u) for i, some in asked.items() for u in some), strict=True)
        values = iter(objective(np.array(owners), np.array(points)).tolist())
        replies = {i: [next(values) for _ in some] for i, some in asked.items()}


def minimise(u: Floats, value: float | None, precision: float) -> Search[tuple[bool, bool]]:
    """Descend from u. Returns whether that converged, and whether some coordinate ran off.

    `value` is the objective at u, or None if u is so far out that the objective is flat there.
    """
    if value is None:
        u = np.clip(u, -_STRIDE, _STRIDE)
        (value,) = yield [u]
    moving, run, around = list(range(len(u))), 0, None
    for _ in range(100):
        around = around or (yield _stencil(u, moving))
        step, gain = _newton_step(value, around, moving, len(u))
        reach, tolerance = max(map(abs, step.tolist())), precision + _NOISE * abs(value)
        if gain < tolerance and reach < 0.1:
            return True, len(moving) < len(u)
        # A point far past the optimum can be very costly to evaluate, so steps lengthen by degrees.
        step *= min(1, min(1.2 * 2**run, _STRIDE) / reach) if reach else 0
        last = gain < precision**0.5 and reach < 0.1
        new, *around = yield [u + step, *(() if last or run >= 2 else _stencil(u + step, moving))]
        if last and new <= value + tolerance:
            return True, len(moving) < len(u)
        for _ in range(20):
            if new <= value:
                break
            step /= 4
            new, *around = yield [u + step]
        if not new < value:
            return gain < 1e-6, len(moving) < len(u)
        u, value, run = u + step, new, run + 1 if np.abs(step).max() > 0.4 else 0
        if run >= 3:
            # Steps that stay long suggest an optimum at the end of the range.
            lead = int(np.abs(step).argmax())
            u, value, ended = yield from _march(u, value, lead, math.copysign(_STRIDE, step[lead]))
            if ended:
                moving.remove(lead)
                if not moving:
                    return True, True
    return False, False


def _stencil(u: Floats, moving: list[int]) -> list[Floats]:
    """Return u nudged up each moving coordinate, then down each, then up each pair."""
    nudges = _DIFFERENCE * np.eye(len(u))[moving]
    return [*(u + nudges), *(u - nudges), *(u + a + b for a, b in combinations(nudges, 2))]


def _newton_step(
    value: float, around: list[float], moving: list[int], size: int
) -> tuple[Floats, float]:
    """Return the step, from the values on a stencil, and the fall that it predicts."""
    count, step = len(moving), np.zeros(size)
    if not math.isfinite(sum(around)):
        return step, math.inf
    up, down = np.array(around[:count]), np.array(around[count : 2 * count])
    hessian = np.diag(up + down - 2 * value)
    for (i, j), both in zip(combinations(range(count), 2), around[2 * count :], strict=True):
        hessian[i, j] = hessian[j, i] = both - up[i] - up[j] + value
    sizes, axes = np.linalg.eigh(hessian) if count > 1 else (hessian[0], np.ones((1, 1)))
    along = (up - down) / 2 @ axes
    lengths = along / (np.abs(sizes) + 1e-9 * np.abs(along) + 1e-300)
    step[moving] = -_DIFFERENCE * (axes @ lengths)
    return step, float(along @ lengths / 2)


def _march(u: Floats, value: float, lead: int, stride: float) -> Search[tuple[Floats, float, bool]]:
    """Stride along one coordinate while the objective falls. Says whether it levelled out."""
    while abs(u[lead]) < _FAR:
        ahead = u.copy()
        ahead[lead] += stride
        (new,) = yield [ahead]
        if abs(new - value) < _FLAT + 1e-13 * abs(value):
            return ahead, new, True
        if new > value:
            return u, value, False
        u, value = ahead, new
    return u, value, True
