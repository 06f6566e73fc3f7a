"""The trapezoid rule in asinh(x), for a smooth weight on the whole line with its mass in one piece.

It takes a third of the points that flanks do, and declines any weight that it cannot vouch for.
"""

from __future__ import annotations

import math

import numpy as np
from numba import float64, int64

from l20dsl.compiler.quadrature.summand import (
    DEPTH,
    DISTANCES,
    REACH,
    STATISTICS,
    Pointer,
    evaluate,
    room,
)
from l20dsl.compiler.quadrature.totals import absorb
from l20dsl.compiler.special.elementary import exp, log
from l20dsl.pointers import POINTER, allocate, external, offset, release

_OUTWARDS = np.r_[0.0, 0.3, 0.6, DISTANCES[DISTANCES > 0.9]]
_FEWEST_NODES = 81
_MOST_NODES = 321
_MOST_PASSES = 6
_MARGIN = 2  # cells beside the mass; a mode too near for one pass to see is then in the next
_TOLERANCE = 1e-8  # of the rule with half the nodes; the error of the whole is about its square


@external(int64(int64, POINTER, POINTER))
def add_whole_line(summand: int, given: Pointer, out: Pointer) -> bool:
    """Close in on the mass, halve the step until it is accurate, and say whether that was added."""
    points, side = allocate(room(given, _MOST_NODES)), 0
    while side < len(_OUTWARDS) - 1 and _OUTWARDS[side] < given[REACH]:
        side += 1
    for i in range(side + 1):
        points[side - i], points[side + i] = -_OUTWARDS[i], _OUTWARDS[i]
    n, nodes, step, done = 2 * side + 1, _FEWEST_NODES, 0.0, False
    for _ in range(_MOST_PASSES):
        values = offset(points, n)
        evaluate(summand, given, n, points, values)
        for i in range(n if step else 0):
            values[i] += 0.5 * log(step * step * (1.0 + points[i] * points[i]))
        top, first, last = -math.inf, 0, n - 1
        for i in range(n):
            top = max(top, values[i])
        while values[first] < top - DEPTH:
            first += 1
        while values[last] < top - DEPTH:
            last -= 1
        if not _falls_away(n, values, first, last):
            break
        if step and _is_resolved(last + 1 - first, offset(values, first), top):
            absorb(int(given[STATISTICS]), n, values, top - DEPTH, out)
            done = True
            break
        first, last = max(first - _MARGIN, 0), min(last + _MARGIN, n - 1)
        nodes = 2 * nodes - 1 if step and 2 * (last - first) > n else nodes
        if nodes > _MOST_NODES:
            break
        n, start = nodes, math.asinh(points[first])
        step = (math.asinh(points[last]) - start) / (n - 1)
        for i in range(n):
            grown = exp(start + step * i)
            points[i] = 0.5 * (grown - 1.0 / grown)
    release(points)
    return done


@external(int64(int64, POINTER, int64, int64))
def _falls_away(n: int, values: Pointer, first: int, last: int) -> bool:
    """Whether the log-weights only fall on both sides of the mass, and not by overflowing."""
    falls = first > 0 and last < n - 1 and math.isfinite(values[first - 1] + values[last + 1])
    for i in range(first):
        falls &= values[i] <= values[i + 1]
    for i in range(last, n - 1):
        falls &= values[i] >= values[i + 1]
    return falls and math.isfinite(values[first] + values[last])


@external(int64(int64, POINTER, float64))
def _is_resolved(n: int, values: Pointer, top: float) -> bool:
    """Whether the mass has no gap, and the rules of twice and four times the step are accurate.

    Their errors are the Fourier coefficients of the weights at those periods.
    """
    total, alternating, real, imaginary = 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        weight = exp(values[i] - top)
        total += weight if values[i] >= top - DEPTH else math.nan
        alternating, real, imaginary = weight - alternating, weight - imaginary, real
    fine = abs(alternating) < (_TOLERANCE + 1e-15 * abs(top)) * total
    return fine and abs(real) + abs(imaginary) < 1e-2 * total
