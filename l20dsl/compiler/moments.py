"""A derived φ, with the mean and covariance of T, by a sum or by quadrature.

Each method takes the address of a program that maps n points to their log-weights and T, as
(1 + m, n). `given` holds m, the number of edges, the edges, θ and the constants. `out` receives φ,
the mean (m) and the covariance (m, m), and has 1 + m more entries to work in. φ is +inf if the sum
diverges.
"""

from __future__ import annotations

import math
from typing import Any

from numba import float64, int64, void

from l20dsl.pointers import METHOD, POINTER, allocate, external, invoke, offset, release

Pointer = Any

_BLOCK = 32
_MOST_POINTS = 2.0**20
_HEAD = 4096
_FEWEST_NODES = 2**6 + 1
_MOST_NODES = 2**14 + 1
_MOST_SCANS = 64
# A weight this far below the largest, in logs, is negligible.
_DEPTH = 42.0
# The distances, from 88 to 1e275, at which a series is probed for a distant mode or divergence.
_PROBES = tuple(float(math.floor(math.exp(math.exp(1.5 + 0.33 * j)))) for j in range(16))


@external(void(int64, POINTER))
def _clear(m: int, out: Pointer) -> None:
    for k in range(2 + m + m * m):
        out[k] = 0.0
    out[0] = -math.inf


@external(void(int64, int64, POINTER, float64, POINTER))
def _absorb(m: int, n: int, values: Pointer, floor: float, out: Pointer) -> None:
    """Add n weighted points, by Welford's update from the heavier side.

    Until `_finish`, out[0] is the largest log-weight, in whose units the weights sum to 1 + rest.
    """
    mean, spread, rest = offset(out, 1), offset(out, 1 + m), offset(out, 1 + m + m * m)
    for i in range(n):
        if not values[i] > floor:
            continue
        small = math.exp(-abs(values[i] - out[0]))
        if values[i] > out[0]:
            old, new, rescale = (1.0 + rest[0]) * small, 1.0, small
            out[0], rest[0] = values[i], old
        else:
            old, new, rescale = 1.0 + rest[0], small, 1.0
            rest[0] += small
        share = 1.0 / (old + new)
        for a in range(m):
            t = values[(1 + a) * n + i]
            gap = rest[1 + a] = t - mean[a]
            mean[a] = t - gap * (old * share) if new > old else mean[a] + gap * (new * share)
            weighted = gap * (old * new * share)
            for b in range(a + 1):
                spread[a * m + b] = spread[a * m + b] * rescale + weighted * rest[1 + b]


@external(void(int64, POINTER))
def _finish(m: int, out: Pointer) -> None:
    spread, rest = offset(out, 1 + m), out[1 + m + m * m]
    out[0] += math.log1p(rest)
    for a in range(m):
        for b in range(a + 1):
            spread[a * m + b] = spread[b * m + a] = spread[a * m + b] / (1.0 + rest)
    if not out[0] < math.inf:
        for k in range(1 + m + m * m):
            out[k] = math.nan
        out[0] = math.inf


@external(METHOD)
def finite(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Sum over the integers from 0 to the second edge."""
    m, size = int(given[0]), given[3] + 1.0
    points = allocate((2 + m) * _BLOCK)
    values = offset(points, _BLOCK)
    _clear(m, out)
    if size <= _MOST_POINTS:
        for first in range(0, int(size), _BLOCK):
            n = min(_BLOCK, int(size) - first)
            for i in range(n):
                points[i] = first + i
            invoke(summand, n, m, (points, given, values))
            _absorb(m, n, values, -math.inf, out)
    else:
        out[0] = math.inf
    _finish(m, out)
    release(points)


@external(METHOD)
def series(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Sum over the integers between two edges, of which at least one is infinite."""
    m, lo, hi = int(given[0]), given[2], given[3]
    _clear(m, out)
    if hi == math.inf:
        _walk(summand, given, lo if lo > -math.inf else 0.0, 1.0, out)
    if lo == -math.inf:
        _walk(summand, given, hi if hi < math.inf else -1.0, -1.0, out)
    _finish(m, out)


@external(METHOD)
def line(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Integrate over the reals."""
    m = int(given[0])
    _clear(m, out)
    _integrate(summand, given, -math.inf, math.inf, out)
    _finish(m, out)


@external(METHOD)
def pieces(summand: int, count: int, given: Pointer, out: Pointer) -> None:
    """Integrate from each edge to the next."""
    m = int(given[0])
    _clear(m, out)
    for k in range(2, int(given[1]) + 1):
        _integrate(summand, given, given[k], given[k + 1], out)
    _finish(m, out)


@external(void(int64, POINTER, float64, float64, POINTER))
def _walk(summand: int, given: Pointer, start: float, direction: float, out: Pointer) -> None:
    """Add terms until the tail is negligible, or else add the tail by Euler–Maclaurin.

    A tail that falls by e⁻⁴² within the head is bounded by a geometric series of ratio 0.99.
    """
    m, probes = int(given[0]), len(_PROBES)
    points = allocate((2 + m) * _BLOCK)
    values = offset(points, _BLOCK)
    for i in range(probes):
        points[i] = start + direction * _PROBES[i]
    invoke(summand, probes, m, (points, given, values))
    farthest, highest, previous, diverges = 0.0, -math.inf, math.inf, False
    for i in range(probes):
        if values[i] == values[i]:
            mass = values[i] + math.log(_PROBES[i])
            diverges, previous = mass >= previous and mass > -math.inf, mass
            highest = max(highest, values[i])
            farthest = _PROBES[i] if values[i] > highest - _DEPTH else farthest
    done, walked = diverges, 0
    while not done and walked < _HEAD:
        for i in range(_BLOCK):
            points[i] = start + direction * (walked + i)
        invoke(summand, _BLOCK, m, (points, given, values))
        walked += _BLOCK
        if walked == _HEAD:
            # Σ f over the tail is its integral from half a step before, plus f'/24 there.
            values[_BLOCK - 2] += math.log(23 / 24)
            values[_BLOCK - 1] -= math.log(24.0)
        _absorb(m, _BLOCK, values, -math.inf, out)
        done = walked > farthest or highest < out[0] - _DEPTH
        for i in range(_BLOCK - 4, _BLOCK):
            done &= values[i] < out[0] - _DEPTH
    release(points)
    if diverges:
        out[0] = math.inf
    elif not done:
        edge, end = start + direction * (_HEAD - 1.5), direction * math.inf
        _integrate(summand, given, min(edge, end), max(edge, end), out)


@external(void(int64, POINTER, float64, float64, float64, float64, int64, POINTER))
def _weigh(
    summand: int, given: Pointer, lo: float, hi: float, a: float, step: float, n: int, work: Pointer
) -> None:
    """Fill work with n nodes of the double-exponential rule, their log-widths, and their values."""
    widths, values = offset(work, n), offset(work, 2 * n)
    for i in range(n):
        grown = math.exp(a + step * i)
        v = 0.5 * (grown - 1.0 / grown)
        widths[i] = math.log(0.5 * step * (grown + 1.0 / grown))
        if lo == -math.inf and hi == math.inf:
            work[i] = v
        elif lo == -math.inf or hi == math.inf:
            work[i] = lo + math.exp(v) if hi == math.inf else hi - math.exp(v)
            widths[i] += v
        else:
            small = math.exp(-abs(v))
            gap = (hi - lo) * small / (1.0 + small)
            work[i] = hi - gap if v > 0.0 else lo + gap
            widths[i] += math.log(gap / (1.0 + small))
    invoke(summand, n, int(given[0]), (work, given, values))
    for i in range(n):
        values[i] = values[i] + widths[i] if lo < work[i] < hi else -math.inf


@external(int64(int64, POINTER, POINTER))
def _survey(n: int, values: Pointer, found: Pointer) -> bool:
    """Return whether the nodes resolve the integrand.

    `found` receives the top log-weight, and the first and last nodes that matter.
    The errors of the rule at two and four times the step are the weights' Fourier coefficients at
    those periods, and the error roughly squares with each halving.
    """
    top = -math.inf
    for i in range(n):
        top = values[i] if values[i] > top else top
    first, last, total, alternating, real, imaginary = n, -1, 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        height = values[i]
        if 0 < i < n - 1 and -math.inf < values[i - 1] <= height >= values[i + 1] > -math.inf:
            # A peak between two nodes can rise above both by about the second difference.
            height += height - 0.5 * (values[i - 1] + values[i + 1])
        weight = 0.0
        if height >= top - _DEPTH:
            first, last, weight = min(first, i), i, math.exp(values[i] - top)
            total += weight if height - values[i] < _DEPTH else math.nan
        alternating, real, imaginary = weight - alternating, weight - imaginary, real
    fine = abs(alternating) < (1e-8 + 1e-14 * abs(top)) * total
    found[0], found[1], found[2] = top, first, last
    return fine and abs(real) + abs(imaginary) < 1e-2 * total


@external(void(int64, POINTER, float64, float64, POINTER))
def _integrate(summand: int, given: Pointer, lo: float, hi: float, out: Pointer) -> None:
    """Add an integral: close in on the nodes that matter, then halve the step until it settles."""
    m, n = int(given[0]), _FEWEST_NODES
    b = 12.0 if lo == -math.inf and hi == math.inf else 7.0
    a, work = -b, allocate((3 + m) * _MOST_NODES)
    for scan in range(_MOST_SCANS + 1):
        step, values = (b - a) / (n - 1), offset(work, 2 * n)
        _weigh(summand, given, lo, hi, a, step, n, work)
        resolved = _survey(n, values, work)
        top, first, last = work[0], int(work[1]), int(work[2])
        if top == -math.inf:
            break
        unbounded = first == 0 or last == n - 1 or math.isnan(values[first - 1] + values[last + 1])
        if top == math.inf or (scan == 0 and unbounded):
            out[0] = math.inf
            break
        if resolved or n == _MOST_NODES or scan == _MOST_SCANS:
            _absorb(m, n, values, top - _DEPTH, out)
            break
        if 2 * (last - first + 2) > n:
            n = 2 * n - 1
        a, b = a + step * (first - 1), a + step * (last + 1)
    release(work)
