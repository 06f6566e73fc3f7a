"""Yes-or-no responses that interact in pairs: p(y) ∝ exp(Σ fieldₐ·yₐ + Σ couplingₐᵦ·yₐ·yᵦ).

eta holds a field for each column of Y, and then the couplings (1, 2), (1, 3), …, (2, 3), ….
"""

import math
from functools import cache
from itertools import combinations

from l20dsl import DeclarationError, Family, binary

# Every row sums over all 2**m states.
_MOST_COLUMNS = 14


def _parts(m: int) -> dict:
    names = [f"y{a + 1}" for a in range(m)]
    pairs = map("*".join, combinations(names, 2))
    return {"support": (binary,) * m, "h": "1", "T": (*names, *pairs)}


@cache
def _of_length(m: int) -> Family:
    return ising if m == 2 else Family("ising", **_parts(m))


class _Ising(Family):
    """The number of statistics depends on the length, so each length has its own declaration."""

    def sized(self, *, columns: int | None = None, width: int | None = None) -> Family:
        m = columns or math.isqrt(2 * (width or 0))
        if not 2 <= m <= _MOST_COLUMNS:
            raise DeclarationError(f"ising takes 2 to {_MOST_COLUMNS} columns of y, not {m}")
        return _of_length(m)


ising = _Ising("ising", **_parts(2))
