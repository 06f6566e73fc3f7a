"""θ from the mean, for a link that has no closed form."""

from __future__ import annotations

import math
from typing import Any

from l20dsl.pointers import METHOD, allocate, external, invoke, offset, release

_MOST_STEPS = 1000
_SEARCH_STEPS = 120


@external(METHOD)
def root(mean: int, count: int, given: Any, out: Any) -> None:
    """Solve φ'(θ) = given[0] by Newton's method inside a shrinking bracket.

    `mean` is the address of a program that maps θ to φ' (NaN outside the domain) and φ''. `out`
    receives θ and 1/φ''(θ), or NaN if φ' never takes that value.
    """
    point = allocate(3)
    values, target = offset(point, 1), given[0]
    lo, hi, theta, miss, slope = -math.inf, math.inf, math.nan, math.nan, math.nan
    out[0] = out[1] = math.nan
    for attempt in range(_MOST_STEPS):
        if theta == theta:
            step, reach = -miss / slope, 2.0 + 2.0 * abs(theta)
            if abs(step) <= 1e-10 * abs(theta) or abs(miss) <= 1e-15 * abs(target) + 1e-300:
                out[0], out[1] = theta + step, 1.0 / slope
                break
            trial = theta + (step if abs(step) < reach else math.copysign(reach, -miss))
            point[0] = trial if lo < trial < hi else 0.5 * (lo + hi)
            if not lo < point[0] < hi or abs(point[0]) > 1e100:
                # Rounding in φ' can close the bracket before the step is small.
                if abs(miss) <= 1e-10 * (abs(target) + math.sqrt(slope)):
                    out[0], out[1] = theta, 1.0 / slope
                break
        elif attempt < _SEARCH_STEPS:
            # Look for the domain at ±1, ±1/1.5, ±1.5, ±1/1.5², …
            size = 1.5 ** float((attempt + 2) // 4)
            point[0] = (size if attempt // 2 % 2 else 1.0 / size) * (1.0 if attempt % 2 else -1.0)
        else:
            break
        invoke(mean, 1, 1, (point, given, values))
        if math.isfinite(values[0]) and values[1] >= 0.0:
            theta, miss, slope = point[0], values[0] - target, values[1]
            lo, hi = (lo, theta) if miss > 0.0 else (theta, hi)
        elif theta == theta:
            lo, hi = (lo, point[0]) if point[0] > theta else (point[0], hi)
    release(point)
