"""A lower bound for a response that has both an estimated dispersion and a ridge.

Its objective is the least φ(u) − (n/2)·log u, where φ(u) = min over B of u·loss + (ridge/2)·‖B‖².
That can have several minima in u. But φ is concave, so it lies above its chords, and a sweep of
ridge fits at falling u bounds every minimum. The loss of those fits rises as u falls, and
u = n/(2·loss) at a minimum, so a fit at u also shows that none lies between n/(2·loss) and u.
"""

from __future__ import annotations

import math

from l20dsl.dtypes import Floats
from l20dsl.engine.jit import subroutine

_RATIO = 0.7  # of each knot to the last, where a minimum may lie between them
_CLOSE = 0.02  # a bound this near to a value that is attained is not worth refining

# The state of a sweep: the next knot; the last one, or 0 if no minimum lies between the two, and φ
# there; the least bound over the intervals swept; the least value attained.
KNOT, LAST, LAST_PHI, BOUND, ATTAINED = range(5)


@subroutine
def begin(sweep: Floats, largest: float) -> None:
    """Start a sweep from a factor that no minimum exceeds."""
    sweep[KNOT], sweep[LAST], sweep[BOUND], sweep[ATTAINED] = largest, 0.0, math.inf, math.inf


@subroutine
def _under_chord(lo: float, phi_lo: float, hi: float, phi_hi: float, half_n: float) -> float:
    """Return the least chord(u) − (n/2)·log u for u between lo and hi."""
    slope = (phi_hi - phi_lo) / (hi - lo)
    u = hi if slope * hi <= half_n else max(half_n / slope, lo)
    return phi_lo + slope * (u - lo) - half_n * math.log(u)


@subroutine
def step(sweep: Floats, loss: float, penalty: float, half_n: float) -> bool:
    """Take in the fit at the knot, where φ = u·(loss + penalty).

    Returns whether the sweep has ended, with its result in sweep[BOUND].
    """
    u = sweep[KNOT]
    phi = u * (loss + penalty)
    if sweep[LAST]:
        sweep[BOUND] = min(sweep[BOUND], _under_chord(u, phi, sweep[LAST], sweep[LAST_PHI], half_n))
    sweep[ATTAINED] = min(sweep[ATTAINED], phi - half_n * math.log(u))
    below = _under_chord(0.0, 0.0, u, phi, half_n)
    if not below < min(sweep[BOUND], sweep[ATTAINED] - _CLOSE):
        sweep[BOUND] = min(sweep[BOUND], below)
        return True
    leaps = half_n < _RATIO * u * loss
    sweep[KNOT] = half_n / loss if leaps else _RATIO * u
    sweep[LAST], sweep[LAST_PHI] = 0.0 if leaps else u, phi
    return False
