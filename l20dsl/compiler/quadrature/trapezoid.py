"""The trapezoid rule in asinh(x), for a smooth weight on the whole line.

It takes far fewer points than flanks do, and declines any weight that it cannot vouch for.
"""

from __future__ import annotations

import math

from numba import float64, int64

from l20dsl.compiler.quadrature.summand import (
    DEPTH,
    DISTANCES,
    EVEN,
    STATISTICS,
    UNIMODAL,
    Pointer,
    evaluate,
    room,
)
from l20dsl.compiler.quadrature.totals import absorb
from l20dsl.compiler.special.elementary import exp, log
from l20dsl.pointers import POINTER, allocate, external, offset, release

_OUTWARDS = DISTANCES[DISTANCES > 1.1]
_LARGEST_LOG = 750.0  # of any float
_FEWEST_NODES = 81
_MOST_NODES = 321
_MOST_PASSES = 6
_MARGIN = 2  # cells beside the mass; a mode too near for one pass to see is then in the next
_SHARP = 2.0  # a peak that falls by more than this in one step is not resolved
_TOLERANCE = 1e-8  # of the rule with half the nodes; the error of the whole is about its square


@external(int64(int64, POINTER, POINTER))
def add_whole_line(summand: int, given: Pointer, out: Pointer) -> bool:
    """Close in on the mass, halve the step until it is accurate, and say whether that was added."""
    points = allocate(room(given, _MOST_NODES))
    n, nodes, step, done = _first_points(given, points), _FEWEST_NODES, 0.0, False
    for _ in range(_MOST_PASSES):
        values = offset(points, n)
        evaluate(summand, given, n, points, values)
        for i in range(n if step else 0):
            values[i] += 0.5 * log(step * step * (1.0 + points[i] * points[i]))
        top, first, last, sharp = -math.inf, n, -1, False
        for i in range(n):
            top = max(top, values[i])
        for i in range(1, n - 1):
            height, drop = values[i], values[i] - min(values[i - 1], values[i + 1])
            if values[i - 1] <= values[i] >= values[i + 1] and drop > _SHARP:
                height += 8.0 * drop  # as high as the peak between these points may be
                sharp |= height >= top - DEPTH
            if height >= top - DEPTH:
                first, last = min(first, i), i
        # The mass may go on past an end that is high or rising, or where a formula overflows.
        closed = values[0] <= min(values[1], top - DEPTH)
        closed &= values[n - 1] <= min(values[n - 2], top - DEPTH)
        closed &= first <= last and math.isfinite(top + values[first - 1] + values[last + 1])
        if not closed:
            break
        if step and not sharp and _is_resolved(last + 1 - first, offset(values, first), top):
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


@external(int64(POINTER, POINTER))
def _first_points(given: Pointer, points: Pointer) -> int:
    """Write the points that show where the mass is, in order, and return their number."""
    even = 1.0 if given[UNIMODAL] else max(given[EVEN], 1.0)
    side, outwards = int(3 * even), offset(points, _MOST_NODES)
    for i in range(side):
        outwards[i] = (i + 1) / 3
    for distance in _OUTWARDS:
        if distance > even and not (given[EVEN] and distance > _LARGEST_LOG):
            outwards[side], side = distance, side + 1
    points[side] = 0.0
    for i in range(side):
        points[side - 1 - i], points[side + 1 + i] = -outwards[i], outwards[i]
    return 2 * side + 1


@external(int64(int64, POINTER, float64))
def _is_resolved(n: int, values: Pointer, top: float) -> bool:
    """Whether the rules of twice and four times the step are accurate.

    Their errors are the Fourier coefficients of the weights at those periods.
    """
    total, alternating, real, imaginary = 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        weight = exp(values[i] - top)
        total += weight
        alternating, real, imaginary = weight - alternating, weight - imaginary, real
    fine = abs(alternating) < (_TOLERANCE + 1e-15 * abs(top)) * total
    return fine and abs(real) + abs(imaginary) < 1e-2 * total
