"""The three proximal maps. Each multiplies the rows of a stepped point Z = B − t·∇l(B).

They minimise ‖B − Z‖²/(2t) + charge(B) over B. Arrays have an entry for each group of rows:
`squares` holds ‖zⱼ‖², or ‖bⱼ‖² in `charge`, and `active` says which were nonzero before the step.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from l20dsl.kernels.interface import Bools, Floats


@dataclass(frozen=True)
class HardThreshold:
    """ℓ2,0-PG, for l(B) + λ‖B‖₂,₀: keep row j iff ‖zⱼ‖² > 2λt.

    This is done with continuation: for rows that are out, λ is raised until only the largest
    passes. Otherwise correlated rows enter together and overshoot, and the step that is short
    enough for them all admits none. The fixed points are those of the plain rule.
    """

    penalty: float

    def charge(self, squares: Floats) -> float:
        """Return λ‖B‖₂,₀."""
        return self.penalty * np.count_nonzero(squares)

    def factors(self, squares: Floats, t: float, active: Bools) -> Floats:
        """Return 1 for the rows that stay or enter, and 0 for the others."""
        passing = squares > 2 * self.penalty * t
        kept, entering = passing & active, passing & ~active
        if entering.any():
            kept[(squares * entering).argmax()] = True
        return kept.astype(np.float64)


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
        cut = self.penalty * t
        return 1 - cut / np.maximum(np.sqrt(squares), cut)


Rule = HardThreshold | KeepLargest | SoftThreshold
