"""What a sum or integral is given, and the distances at which its integrand is probed.

`summand` is the address of a program that maps n points to (1 + m + guides, n) values: the
log-weight, m statistics, and functions whose peaks show where the weight may have a sharp one.
A log-weight of NaN is no weight. `given` holds the entries named below, then the breaks, then the
summand's parameters. EVEN is 0 unless the variable is a logarithm, and then says how far it is
probed in even steps.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from l20dsl.jit import inlined
from l20dsl.pointers import invoke

Pointer = Any

STATISTICS, GUIDES, BREAKS, DISCRETE, UNIMODAL, PERIODIC, SMOOTH, EVEN = range(8)
LO, HI, SHARE, HEADER = range(8, 12)

BLOCK = 32
"""The terms of a sum that are evaluated at once."""
HEAD = 256
"""The terms beside an anchor that are always summed one by one, if they matter."""
DEPTH = 42.0
"""A weight this far below the largest, in logarithms, is negligible."""
FLAT = 1e-9
"""A power of the distance this near to −1 is taken for −1, whose integral diverges."""
ASYMPTOTIC = 1e50
"""Beyond this distance, or within its inverse, a formula that stops being finite has overflowed."""


def _distances() -> np.ndarray:
    """Step by e^(1/3) from 1e-9 to 1e9, and ever faster from there to 1e±280.

    Seen from one mode of a quartic, the valley and the other mode then lie in different cells.
    """
    beyond = np.cumsum(1.297 ** np.arange(1, 24)) / 3 * 1.1
    return np.exp(np.r_[-21 - beyond[::-1], np.arange(-63, 64) / 3, 21 + beyond])


DISTANCES = _distances()
LOG_DISTANCES = np.r_[DISTANCES[DISTANCES < 1], np.arange(3, 64) / 3, DISTANCES[DISTANCES > 21]]
"""The same for a variable that is a logarithm, in which a factor of e^(1/3) is an even step."""
MOST_POINTS = len(LOG_DISTANCES) + 2


@inlined
def room(given: Pointer, n: int) -> int:
    """Return the floats that n points and their values take."""
    return n * (2 + int(given[STATISTICS] + given[GUIDES]))


@inlined
def nearest(anchor: float) -> float:
    """Return the least distance from an anchor that floats can tell with a few digits."""
    return max(2.0**-44 * abs(anchor), DISTANCES[0])


@inlined
def evaluate(summand: int, given: Pointer, n: int, points: Pointer, values: Pointer) -> None:
    """Write the summand's values at n points, with −inf for a log-weight of NaN."""
    invoke(summand, n, 1, (points, given, values))
    for i in range(n):
        values[i] = values[i] if values[i] == values[i] else -math.inf
