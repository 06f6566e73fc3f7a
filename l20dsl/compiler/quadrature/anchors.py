"""The points at which a range is cut: its ends, the integrand's breaks, and all its modes.

`anchors` holds their number, the highest log-weight seen, and then the points in order.
"""

from __future__ import annotations

import math

import numpy as np
from numba import float64, int64, void

from l20dsl.compiler.quadrature.summand import (
    ASYMPTOTIC,
    BLOCK,
    BREAKS,
    DEPTH,
    DISCRETE,
    DISTANCES,
    EVEN,
    FLAT,
    GUIDES,
    HEAD,
    HEADER,
    HI,
    LO,
    LOG_DISTANCES,
    MOST_POINTS,
    STATISTICS,
    UNIMODAL,
    Pointer,
    evaluate,
    nearest,
    room,
)
from l20dsl.pointers import POINTER, allocate, external, offset, release

COUNT, HIGHEST, FIRST = range(3)
MOST_ANCHORS = 128

_SPARSE = 6  # one distance in so many is enough to bracket a lone mode
_CELLS = 16
_MOST_ZOOMS = 24


@external(void(int64, POINTER, POINTER))
def find_anchors(summand: int, given: Pointer, anchors: Pointer) -> None:
    """Fill `anchors`. Its highest log-weight is +inf if the total diverges at infinity.

    Each anchor, old or new, is a place from which to look for further modes.
    """
    lo, hi, points = given[LO], given[HI], offset(anchors, FIRST)
    anchors[COUNT], anchors[HIGHEST], points[0], points[1] = 2, -math.inf, lo, hi
    for k in range(int(given[BREAKS])):
        _insert(anchors, np.floor(given[HEADER + k]) if given[DISCRETE] else given[HEADER + k])
    k, work = 0, allocate(2 * room(given, MOST_POINTS))
    if anchors[COUNT] == 2 and lo == -math.inf and hi == math.inf:
        for end in lo, hi:
            _scan(summand, given, 0.0, end, anchors, work)
        k = 2 if anchors[COUNT] == 2 else 0  # with no peak in sight, there is no more to scan
        if k or given[DISCRETE]:
            _insert(anchors, 0.0)
    while k < anchors[COUNT] - 1:
        left, right, before = points[k], points[k + 1], anchors[COUNT]
        if left > -math.inf:
            _scan(summand, given, left, right, anchors, work)
        if right < math.inf and anchors[COUNT] == before:
            _scan(summand, given, right, left, anchors, work)
        if anchors[COUNT] == before or given[UNIMODAL]:
            k += 1 + int(anchors[COUNT] - before)
    release(work)


@external(void(POINTER, float64))
def _insert(anchors: Pointer, x: float) -> None:
    count, points = int(anchors[COUNT]), offset(anchors, FIRST)
    for k in range(1, count if count < MOST_ANCHORS else 0):
        if points[k - 1] < x < points[k]:
            for j in range(count, k, -1):
                points[j] = points[j - 1]
            points[k], anchors[COUNT] = x, count + 1
            break


@external(void(int64, POINTER, float64, float64, POINTER, POINTER))
def _scan(
    summand: int, given: Pointer, start: float, end: float, anchors: Pointer, work: Pointer
) -> None:
    """Probe from one anchor towards the next, and add the peaks of the weight and its guides."""
    sign, length, spare = (
        math.copysign(1.0, end - start),
        abs(end - start),
        room(given, MOST_POINTS),
    )
    least = nearest(start)
    if given[DISCRETE]:  # a nearer mode is among the terms that are summed anyway
        least = max(least, float(HEAD if given[UNIMODAL] else BLOCK))
    if length <= least:
        return
    # An anchor itself is left out, since a spike there would hide a rise beside it.
    n, work[0] = 1, start + sign * (1.0 if given[DISCRETE] else least)
    distances = LOG_DISTANCES if given[EVEN] else DISTANCES
    for j in range(0, len(distances), _SPARSE if given[UNIMODAL] else 1):
        if least < distances[j] < length:
            work[n] = start + sign * (np.floor(distances[j]) if given[DISCRETE] else distances[j])
            n += 1
    if length < math.inf:
        work[n] = end - sign * (1.0 if given[DISCRETE] else nearest(end))
        n += 1
    values = offset(work, n)
    evaluate(summand, given, n, work, values)
    last = 0
    for i in range(n):
        anchors[HIGHEST] = max(anchors[HIGHEST], values[i])
        last = i if values[i] > -math.inf else last
    if length == math.inf and last > 0 and abs(work[last] - start) > ASYMPTOTIC:
        span = math.log((work[last] - start) / (work[last - 1] - start))
        if values[last] - values[last - 1] > -(1.0 + FLAT) * span:
            anchors[HIGHEST] = math.inf
    for guide in range(int(given[GUIDES]) + 1 if anchors[HIGHEST] < math.inf else 0):
        row = guide + int(given[STATISTICS]) if guide else 0
        heights = offset(values, row * n)
        # A peak must rise and fall by more than rounding. A rise of under 1 from the anchor, or a
        # fall of under 1 to the next, is that anchor's own peak.
        low, peak, margin = -math.inf if heights[0] != heights[0] else heights[0], 0, 1.0
        for i in range(1, n):
            height = -math.inf if heights[i] != heights[i] else heights[i]
            if not peak:
                if height - low > margin + 1e-13 * abs(height):
                    peak = i
                elif height < low:
                    low, margin = height, 1e-3 if height < heights[0] - 1.0 else margin
            elif height > heights[peak]:
                peak = i
            elif heights[peak] - height > 1.0 + 1e-13 * abs(heights[peak]):
                drop = heights[peak] - min(heights[peak - 1], heights[peak + 1])
                if row or not heights[peak] + 8.0 * drop < anchors[HIGHEST] - 2 * DEPTH:
                    bracket = abs(work[peak - 1] - start), abs(work[peak + 1] - start)
                    _zoom(summand, given, row, start, sign, *bracket, anchors, offset(work, spare))
                low, peak, margin = height, 0, 1e-3


@external(void(int64, POINTER, int64, float64, float64, float64, float64, POINTER, POINTER))
def _zoom(
    summand: int,
    given: Pointer,
    row: int,
    start: float,
    sign: float,
    near: float,
    far: float,
    anchors: Pointer,
    work: Pointer,
) -> None:
    """Close in on a row's peak between two distances, until it is flat there, and add it."""
    n, best = _CELLS + 1, 0
    values = offset(work, n)
    heights = offset(values, row * n)
    for _ in range(_MOST_ZOOMS):
        wide = far > 64.0 * near > 0.0
        for i in range(n):
            d = near * (far / near) ** (i / _CELLS) if wide else near + (far - near) * (i / _CELLS)
            work[i] = start + sign * (np.floor(d) if given[DISCRETE] else d)
        evaluate(summand, given, n, work, values)
        for i in range(n):
            best = i if heights[i] > heights[best] or heights[best] != heights[best] else best
        before, after = max(best - 1, 0), min(best + 1, _CELLS)
        flat = heights[best] - heights[before] < 0.5 and heights[best] - heights[after] < 0.5
        if flat or far - near <= max(_CELLS * given[DISCRETE], 2.0**-48 * abs(work[best])):
            break
        near, far = abs(work[before] - start), abs(work[after] - start)
    anchors[HIGHEST] = max(anchors[HIGHEST], values[best])
    if abs(work[best] - start) > 4.0 * nearest(start):
        _insert(anchors, work[best])
