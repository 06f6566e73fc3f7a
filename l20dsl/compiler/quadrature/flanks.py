"""The sum or integral over one flank: from an anchor, in the direction `sign`, for some length.

Weight is added to `out` in order of distance, in units of exp(level). Each function returns the
point at which the total in `out` reaches `target`, or NaN if it does not.
"""

from __future__ import annotations

import math

import numpy as np
from numba import float64, int64, void

from l20dsl.compiler.quadrature.summand import (
    ASYMPTOTIC,
    BLOCK,
    DEPTH,
    DISTANCES,
    FLAT,
    HEAD,
    MOST_POINTS,
    PERIODIC,
    STATISTICS,
    Pointer,
    evaluate,
    nearest,
    room,
)
from l20dsl.compiler.quadrature.totals import absorb, total
from l20dsl.compiler.special.elementary import exp, log
from l20dsl.pointers import POINTER, allocate, external, offset, release

# A flank is described by these entries, of which `survey` writes those after TARGET. NEAR, BULK
# and FAR are the distances where the mass begins, is densest in the log distance, and ends. INNER
# and OUTER are the log masses that lie before NEAR and beyond FAR, where floats give out.
# ROUGH is about the log of the whole mass.
ANCHOR, SIGN, LENGTH, LEVEL, TARGET, NEAR, BULK, FAR, INNER, OUTER, ROUGH, ERROR, FLANK = range(13)

_FEWEST_TERMS = 8  # however light, since beside a dominant term they hold all of the variance
_MOST_TERMS = 2048
_MOST_PERIODIC_TERMS = 2**22
_STRIDE = 3
_NODES = 33
_TOLERANCE = 1e-9  # of the rule with half the nodes; the error of the whole is about its square
_MOST_PENDING = 64
_MOST_STEPS = 50


def _clenshaw_curtis(cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes and weights on [0, 1] that integrate polynomials of degree `cells`."""
    angles, k = np.pi * np.arange(cells + 1) / cells, np.arange(2, cells + 1, 2)
    series = np.where(k < cells, 2, 1) / (k**2 - 1) * np.cos(angles[:, None] * k)
    weights = (1 - series.sum(axis=1)) / cells
    weights[[0, -1]] /= 2
    return np.sin(angles / 2) ** 2, weights


_PLACES, _WEIGHTS = _clenshaw_curtis(_NODES - 1)
_LOG_WEIGHTS = np.log(_WEIGHTS)
# The share of each node's weight by which the rule on every second node differs.
_EXCESS = 1 - np.kron(_clenshaw_curtis(_NODES // 2)[1], [1, 0])[:-1] / _WEIGHTS

_FLANK = float64(int64, POINTER, POINTER, POINTER)


@external(_FLANK)
def add_terms(summand: int, given: Pointer, flank: Pointer, out: Pointer) -> float:
    """Add `length` terms, the first at the anchor. A long, slow tail goes by Euler–Maclaurin.

    Its sum is its integral from half a step before it, plus f′/24 there, which only changes the
    weights of two terms. At the middle of a gap, the two flanks' corrections cancel. That needs
    smooth terms, so periodic ones, such as those of even counts alone, are summed much further.
    """
    m, anchor, sign, count = int(given[STATISTICS]), flank[ANCHOR], flank[SIGN], flank[LENGTH]
    level, points = flank[LEVEL], allocate(room(given, BLOCK))
    values, end, found, walked = offset(points, BLOCK), -math.inf, math.nan, 0
    run, most = (BLOCK, _MOST_PERIODIC_TERMS) if given[PERIODIC] else (4, _MOST_TERMS)
    if BLOCK < count < math.inf:
        for i in range(run):
            points[i] = anchor + sign * (count - 1.0 - i)
        evaluate(summand, given, run, points, values)
        for i in range(run):
            end = max(end, values[i])
    while walked < count and found != found:
        n = int(min(float(BLOCK), count - walked))
        for i in range(n):
            points[i] = anchor + sign * (walked + i)
        evaluate(summand, given, n, points, values)
        walked += n
        top, last = max(level, out[0]), values[n - 1]
        spent = n == BLOCK and end < top - DEPTH and (last <= values[n - 3] or walked >= HEAD)
        slow = walked == most or (walked == HEAD and last > top - 6.0 and not given[PERIODIC])
        long = slow and count > most + 2 * BLOCK
        if long:
            values[n - 2] += math.log(23 / 24)
            values[n - 1] -= math.log(24.0)
        if flank[TARGET] < math.inf:
            reached = total(m, level, out)
            for i in range(n):
                reached += math.exp(values[i] - level)
                found = points[i] if found != found and reached >= flank[TARGET] else found
        floor = min(top - DEPTH, values[_FEWEST_TERMS]) if n == BLOCK else -math.inf
        absorb(m, n, values, floor, out)
        for i in range(n - run if spent else n, n):
            spent &= values[i] < max(level, out[0]) - DEPTH
        if spent or out[0] == math.inf:
            break
        if long and found != found:
            flank[ANCHOR], flank[LENGTH] = anchor + sign * (walked - 1.5), count - walked + 1.0
            survey(summand, given, flank)
            found = np.floor(add_integral(summand, given, flank, out) + 0.5)
            flank[ANCHOR], flank[LENGTH] = anchor, count
            break
    release(points)
    return found


@external(void(int64, POINTER, POINTER))
def survey(summand: int, given: Pointer, flank: Pointer) -> None:
    """Find where an integral's mass lies."""
    anchor, sign, length = flank[ANCHOR], flank[SIGN], flank[LENGTH]
    least, work = min(nearest(anchor), length), allocate(room(given, MOST_POINTS))
    n, work[0], work[1] = 2, anchor, anchor + sign * least
    for j in range(1, len(DISTANCES), _STRIDE):
        if 2.0 * least < DISTANCES[j] < 0.9 * length:
            work[n] = anchor + sign * DISTANCES[j]
            n += 1
    if least < length < math.inf:
        work[n] = anchor + sign * length
        n += 1
    values = offset(work, n)
    evaluate(summand, given, n, work, values)
    at_anchor, beside, bulk = values[0], values[1], 1
    for i in range(1, n):  # from here on, distances and the log density of their logarithm
        work[i] = abs(work[i] - anchor)
        values[i] += math.log(work[i])
        bulk = i if values[i] > values[bulk] else bulk
    top, first, last = values[bulk], bulk, bulk
    for i in range(1, n):
        if values[i] > top - DEPTH:
            first, last = min(first, i), max(last, i)
    flank[NEAR], flank[FAR] = work[max(first - 1, 1)], work[min(last + 1, n - 1)]
    flank[BULK], flank[INNER], flank[OUTER] = work[bulk], -math.inf, -math.inf
    underflows = values[first - 1] == -math.inf and work[first] < 1 / ASYMPTOTIC
    if first == 1 and abs(at_anchor) < math.inf and beside > -math.inf:
        gap = max(abs(at_anchor - beside), 1e-300)  # the weight is taken to be exponential here
        flank[INNER] = max(at_anchor, beside) + math.log(work[1] * (-math.expm1(-gap) / gap))
    elif top > -math.inf and first < n - 1 and (first == 1 or underflows):  # here, a power
        power = (values[first + 1] - values[first]) / math.log(work[first + 1] / work[first])
        flank[NEAR] = work[first]
        flank[INNER] = values[first] - math.log(power) if power > FLAT else math.inf
    overflows = last == n - 1 or values[last + 1] == -math.inf
    if length == math.inf and overflows and work[last] > ASYMPTOTIC:
        power = (values[last - 1] - values[last]) / math.log(work[last] / work[last - 1])
        flank[FAR] = work[last]
        flank[OUTER] = values[last] - math.log(power) if power > FLAT else math.inf
    flank[ROUGH] = max(top, flank[INNER], flank[OUTER])
    release(work)


@external(_FLANK)
def add_integral(summand: int, given: Pointer, flank: Pointer, out: Pointer) -> float:
    """Add a surveyed integral, by Clenshaw–Curtis panels that are halved until they are accurate.

    The first panel is tried on the plain distance, which is enough beside a smooth anchor.
    """
    m, work = int(given[STATISTICS]), allocate(room(given, MOST_POINTS) + _MOST_PENDING)
    values, ends = offset(work, _NODES), offset(work, room(given, MOST_POINTS))
    rough, level, found = flank[ROUGH], flank[LEVEL], math.nan
    a, pending, tried, unit = 0.0, 2, 0, max(level, rough)
    ends[0], ends[1] = flank[FAR], flank[BULK]
    if rough == math.inf or not rough > level - DEPTH:
        out[0], pending = rough if rough == math.inf else out[0], 0
    while pending and found != found:
        b = ends[pending - 1]
        mass = _panel(summand, given, flank, a, b, unit, work) if b > a else 0.0
        # The tolerance loosens as panels fail, so that noise in the integrand ends the work.
        allowed = _TOLERANCE * 2.0 ** (tried / 32) * max(1.0, mass)
        if b <= a or flank[ERROR] <= allowed or pending == _MOST_PENDING or mass == math.inf:
            wanted = (flank[TARGET] - total(m, level, out)) * math.exp(level - unit)
            if flank[TARGET] < math.inf and mass >= wanted and mass > 0.0:
                found = _crossing(summand, given, flank, a, b, unit, wanted, mass, work)
            elif b > a:
                absorb(m, _NODES, values, unit - 2 * DEPTH, out)
            a, pending = b, pending - 1
        elif a == 0.0:
            a = flank[NEAR]
            found = _remainder(summand, given, flank, a, flank[INNER], work, out)
        else:
            tried, last = tried + 1, _NODES - 1
            while last > 1 and values[last - 1] < unit - DEPTH:
                last -= 1
            ends[pending], pending = a * (b / a) ** (0.5 * _PLACES[last]), pending + 1
    if found != found and a > 0.0:
        found = _remainder(summand, given, flank, a, flank[OUTER], work, out)
    release(work)
    return found


@external(float64(int64, POINTER, POINTER, float64, float64, float64, POINTER))
def _panel(
    summand: int, given: Pointer, flank: Pointer, a: float, b: float, unit: float, work: Pointer
) -> float:
    """Return the mass between two distances, in units of exp(unit), and note its error.

    `work` receives the nodes, their values with the rule's weights, and nothing else of use.
    """
    anchor, sign, values = flank[ANCHOR], flank[SIGN], offset(work, _NODES)
    width = math.log(b / a) if a else b
    for i in range(_NODES):
        work[i] = anchor + sign * (a * exp(width * _PLACES[i]) if a else b * _PLACES[i])
    if not a:  # at a jump, the value that counts is the one just beside the anchor
        work[0] = anchor + sign * min(nearest(anchor) / 64, b)
    evaluate(summand, given, _NODES, work, values)
    mass, error, scale = 0.0, 0.0, math.log(width)
    for i in range(_NODES):
        values[i] += _LOG_WEIGHTS[i] + scale + (log(abs(work[i] - anchor)) if a else 0.0)
        weight = exp(values[i] - unit)
        mass, error = mass + weight, error + weight * _EXCESS[i]
    rounding = 2e-16 * (abs(unit) + abs(anchor) / b)
    flank[ERROR] = abs(error) - rounding * mass
    return mass


@external(float64(int64, POINTER, POINTER, float64, float64, POINTER, POINTER))
def _remainder(
    summand: int, given: Pointer, flank: Pointer, d: float, mass: float, work: Pointer, out: Pointer
) -> float:
    """Add the log mass that lies where floats give out, as one point at the distance d."""
    m, values = int(given[STATISTICS]), offset(work, 1)
    work[0] = flank[ANCHOR] + flank[SIGN] * d
    if mass > -math.inf:
        evaluate(summand, given, 1, work, values)
        values[0] = mass
        absorb(m, 1, values, -math.inf, out)
    return work[0] if total(m, flank[LEVEL], out) >= flank[TARGET] else math.nan


@external(float64(int64, POINTER, POINTER, float64, float64, float64, float64, float64, POINTER))
def _crossing(
    summand: int,
    given: Pointer,
    flank: Pointer,
    a: float,
    b: float,
    unit: float,
    wanted: float,
    mass: float,
    work: Pointer,
) -> float:
    """Return the point up to which a panel holds the wanted mass, by bracketed Newton steps."""
    values, near, far = offset(work, _NODES), a, b
    d, reached = b, 0.0
    for i in range(_NODES):
        reached += math.exp(values[i] - unit)
        if reached >= wanted:
            d = abs(work[max(i, 1)] - flank[ANCHOR])
            break
    for _ in range(_MOST_STEPS):
        miss = _panel(summand, given, flank, a, d, unit, work) - wanted if d > a else -wanted
        near, far = (near, d) if miss > 0.0 else (d, far)
        density = math.exp(values[_NODES - 1] - unit) / _WEIGHTS[-1] / d
        trial = d - miss * (math.log(d / a) if a else 1.0) / density
        inside = near <= trial <= far
        d = trial if inside else 0.5 * (near + far)
        if (inside and abs(miss) <= 1e-6 * min(wanted, mass - wanted)) or far - near <= 1e-14 * far:
            break
    return flank[ANCHOR] + flank[SIGN] * d
