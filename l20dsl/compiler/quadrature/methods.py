"""The routines that programs call. `summand` describes their arguments, and `totals` results."""

from __future__ import annotations

import math

import numpy as np
from numba import float64, int64

from l20dsl.compiler.quadrature.anchors import COUNT, FIRST, HIGHEST, MOST_ANCHORS, find_anchors
from l20dsl.compiler.quadrature.flanks import (
    ANCHOR,
    FLANK,
    LENGTH,
    LEVEL,
    ROUGH,
    SIGN,
    TARGET,
    add_integral,
    add_terms,
    survey,
)
from l20dsl.compiler.quadrature.summand import (
    BLOCK,
    DISCRETE,
    HI,
    LO,
    SHARE,
    SMOOTH,
    STATISTICS,
    Pointer,
    evaluate,
    room,
)
from l20dsl.compiler.quadrature.totals import absorb, clear, finish
from l20dsl.compiler.quadrature.trapezoid import add_whole_line
from l20dsl.pointers import METHOD, POINTER, allocate, external, offset, release

_BLURRED = 1e13  # a log-weight this large is rounded by 0.2%
_TIE = 1e-12  # a share this near to a step of the distribution function is on it


@external(METHOD)
def enumeration(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Sum every term, as is needed where the points number the states of several responses."""
    m, size = int(given[STATISTICS]), int(given[HI] - given[LO]) + 1
    points = allocate(room(given, BLOCK))
    values = offset(points, BLOCK)
    clear(m, out)
    for first in range(0, size, BLOCK):
        n = min(BLOCK, size - first)
        for i in range(n):
            points[i] = given[LO] + first + i
        evaluate(summand, given, n, points, values)
        absorb(m, n, values, -math.inf, out)
    finish(m, out)
    release(points)


@external(METHOD)
def moments(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Sum or integrate over the range, which may be empty."""
    m = int(given[STATISTICS])
    clear(m, out)
    smooth = given[SMOOTH] > 0.0 and given[LO] == -math.inf and given[HI] == math.inf
    done = add_whole_line(summand, given, out) if smooth else 0
    if not done and given[LO] < given[HI] + given[DISCRETE]:
        flanks = _flanks(summand, given)
        size, level = int(flanks[0]), flanks[1]
        for k in range(size if level < math.inf else 0):
            _add(summand, given, offset(flanks, 2 + k * FLANK), level, math.inf, out)
        out[0] = out[0] if level < math.inf else level
        release(flanks)
    finish(m, out)


@external(METHOD)
def quantile(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Write the least point up to which the range holds its share of the total, or NaN.

    Each flank is weighed, and the one that holds the point is added again until it is reached.
    """
    flanks = _flanks(summand, given)
    size, level = int(flanks[0]), flanks[1]
    masses, whole, found = allocate(size), 0.0, math.nan
    for k in range(size):
        clear(0, out)
        if level < math.inf:
            _add(summand, given, offset(flanks, 2 + k * FLANK), level, math.inf, out)
        finish(0, out)
        masses[k], level = out[0], max(level, out[0])
    for k in range(size):
        masses[k] = math.exp(masses[k] - level)
        whole += masses[k]
    wanted = given[SHARE] * whole * (1.0 - _TIE * given[DISCRETE])
    for k in range(size if abs(level) < _BLURRED else 0):
        flank, mass = offset(flanks, 2 + k * FLANK), masses[k]
        if mass > 0.0 and (wanted <= mass or whole - mass <= _TIE * whole):
            target = wanted if flank[SIGN] > 0.0 else mass - wanted
            clear(0, out)
            found = _add(
                summand, given, flank, level, min(max(target, 1e-300), mass * (1 - _TIE)), out
            )
            break
        wanted, whole = wanted - mass, whole - mass
    out[0] = found
    release(masses)
    release(flanks)


@external(POINTER(int64, POINTER))
def _flanks(summand: int, given: Pointer) -> Pointer:
    """Return a new array: the number of flanks, a rough log of the total, and each flank in order.

    Among whole numbers, a gap holds its left anchor, and the last gap holds its right one too.
    """
    anchors, discrete = allocate(FIRST + MOST_ANCHORS), given[DISCRETE]
    find_anchors(summand, given, anchors)
    gaps, size = int(anchors[COUNT]) - 1, 0
    flanks = allocate(2 + 2 * gaps * FLANK)
    level = anchors[HIGHEST] if discrete or anchors[HIGHEST] == math.inf else -math.inf
    for k in range(2 * gaps):
        left, right = anchors[FIRST + k // 2], anchors[FIRST + k // 2 + 1]
        right -= discrete if k // 2 < gaps - 1 else 0.0
        width = right - left + discrete
        length = width / 2
        if discrete and width < math.inf:  # a short gap is summed from its left alone
            length = width if width <= 2 * BLOCK else np.floor(length)
            length = width - length if k % 2 else length
        flank = offset(flanks, 2 + size * FLANK)
        flank[ANCHOR], flank[SIGN] = (right, -1.0) if k % 2 else (left, 1.0)
        flank[LENGTH] = length
        if abs(flank[ANCHOR]) < math.inf and length > 0.0:
            size += 1
            if not discrete:
                survey(summand, given, flank)
                level = max(level, flank[ROUGH])
    release(anchors)
    flanks[0], flanks[1] = size, level
    return flanks


@external(float64(int64, POINTER, POINTER, float64, float64, POINTER))
def _add(
    summand: int, given: Pointer, flank: Pointer, level: float, target: float, out: Pointer
) -> float:
    """Add a flank to `out`, and return the point at which that reaches the target."""
    flank[LEVEL], flank[TARGET] = level, target
    if given[DISCRETE]:
        return add_terms(summand, given, flank, out)
    return add_integral(summand, given, flank, out)
