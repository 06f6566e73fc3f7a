"""The three proximal maps. Each multiplies the rows of a stepped point Z = B − t·∇l(B).

They minimise ‖B − Z‖²/(2t) + charge(B) over B. Arrays have an entry for each group of rows:
`squares` holds ‖zⱼ‖², or ‖bⱼ‖² in `charge`, and `active` says which were nonzero before the step.

The two penalties let only the largest few of the passing rows enter at a step. Otherwise correlated
rows enter together and overshoot, and must be removed one by one. The fixed points are the same.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from l20dsl.dtypes import Bools, Floats

_GROWTH = 1 / 16  # the share by which a step may add to the ℓ2,1 fit's rows, which can be many


@dataclass(frozen=True)
class HardThreshold:
    """ℓ2,0-PG, for l(B) + λ‖B‖₂,₀: keep row j iff ‖zⱼ‖² > 2λt."""

    penalty: float

    def charge(self, squares: Floats) -> float:
        """Return λ‖B‖₂,₀."""
        return self.penalty * int(np.count_nonzero(squares))

    def factors(self, squares: Floats, t: float, active: Bools) -> Floats:
        """Return 1 for the rows that stay or enter, and 0 for the others."""
        passing = squares > 2 * self.penalty * t
        return (passing & _eligible(squares, active, 1)).astype(np.float64)


@dataclass(frozen=True)
class KeepLargest:
    """ℓ2,0-IIHT, for l(B) subject to ‖B‖₂,₀ ≤ k: keep the k rows of largest norm."""

    k: int

    def charge(self, squares: Floats) -> float:
        """Return 0, as the constraint costs nothing where it holds."""
        return 0.0

    def factors(self, squares: Floats, t: float, active: Bools) -> Floats:
        """Return 1 for the k largest rows, and 0 for the others. A tie goes to the active row."""
        kept = np.zeros(len(squares))
        kept[np.lexsort((~active, -squares))[: self.k]] = 1
        return kept


@dataclass(frozen=True)
class SoftThreshold:
    """The convex baseline, l(B) + λ·Σ‖bⱼ‖₂: shorten each row by λt, or to zero."""

    penalty: float

    def charge(self, squares: Floats) -> float:
        """Return λ·Σ‖bⱼ‖₂."""
        return self.penalty * float(np.sqrt(squares).sum())

    def factors(self, squares: Floats, t: float, active: Bools) -> Floats:
        """Return max(0, 1 − λt/‖zⱼ‖)."""
        cut, count = self.penalty * t, 1 + int(np.count_nonzero(active) * _GROWTH)
        return (1 - cut / np.maximum(np.sqrt(squares), cut)) * _eligible(squares, active, count)


Rule = HardThreshold | KeepLargest | SoftThreshold


def _eligible(squares: Floats, active: Bools, count: int) -> Bools:
    """Return the active rows and the `count` largest of the others."""
    eligible = active.copy()
    eligible[np.argsort(-squares * ~active, kind="stable")[:count]] = True
    return eligible
