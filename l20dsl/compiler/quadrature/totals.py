"""The total of weighted points, with the mean and covariance of their statistics.

`out` receives the log of the total, the mean (m) and the covariance (m, m), and has 1 + m more
entries to work in. A total that diverges is +inf, with NaN for the rest.
"""

from __future__ import annotations

import math

from numba import float64, int64, void

from l20dsl.compiler.quadrature.summand import Pointer
from l20dsl.jit import inlined
from l20dsl.pointers import POINTER, external, offset


@external(void(int64, POINTER))
def clear(m: int, out: Pointer) -> None:
    """Start with no weight."""
    for k in range(2 + m + m * m):
        out[k] = 0.0
    out[0] = -math.inf


@external(void(int64, int64, POINTER, float64, POINTER))
def absorb(m: int, n: int, values: Pointer, floor: float, out: Pointer) -> None:
    """Add n weighted points, by Welford's update from the heavier side.

    Until `finish`, out[0] is the largest log-weight, in whose units the weights sum to 1 + rest.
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
def finish(m: int, out: Pointer) -> None:
    """Turn the running sums into results."""
    spread, rest = offset(out, 1 + m), out[1 + m + m * m]
    out[0] += math.log1p(rest)
    for a in range(m):
        for b in range(a + 1):
            spread[a * m + b] = spread[b * m + a] = spread[a * m + b] / (1.0 + rest)
    if not out[0] < math.inf:
        for k in range(1 + m + m * m):
            out[k] = math.nan
        out[0] = math.inf


@inlined
def total(m: int, level: float, out: Pointer) -> float:
    """Return the weight so far, in units of exp(level)."""
    return math.exp(out[0] - level) * (1.0 + out[1 + m + m * m])
