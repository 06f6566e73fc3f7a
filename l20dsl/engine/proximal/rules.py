"""The penalties on rows, each with its proximal map.

For a stepped point Z = B − t·∇l(B), `prox` minimises ‖B⁺ − Z‖²/(2t) + charge(B⁺) within the bounds.
The intercept and the kept columns are never thresholded.

A penalty lets only the largest few of the passing rows enter at a step. Otherwise correlated rows
enter together and overshoot, and must be removed one by one. The fixed points are the same.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.proximal.smooth import Point, in_cone
from l20dsl.engine.working_set import WorkingSet

_GROWTH = 1 / 16  # the share by which a step may add to a shrunken fit's rows, which can be many
_TIE = 1e-9  # of a row's largest coefficient
_PROJECTIONS = 1000


class Hard:
    """A penalty on the number of rows, whose proximal map keeps a row whole or drops it."""

    dual: ClassVar[int] = 2  # the norm of a zero row's gradient that decides whether it enters

    def price(self, count: int) -> float:
        """Return the penalty on this many rows."""
        raise NotImplementedError

    def keeps(self, gains: Floats, active: Bools) -> Bools:
        """Return the rows that stay or enter, from what each gains in the step's model."""
        raise NotImplementedError

    def charge(self, point: Point) -> float:
        return self.price(len(point.support))

    def prox(self, z: Floats, point: Point, t: float) -> Floats:
        smooth, inside = point.smooth, point.smooth.clip(z)
        gains = smooth.working.total(smooth.metric @ (inside * (2 * z - inside))) / (2 * t)
        return inside * smooth.working.each(self.keeps(gains, point.active), True)


@dataclass(frozen=True)
class HardThreshold(Hard):
    """ℓ2,0-PG, for l(B) + λ‖B‖₂,₀: keep row j iff ‖zⱼ‖² > 2λt."""

    penalty: float

    def price(self, count: int) -> float:
        return self.penalty * count

    def keeps(self, gains: Floats, active: Bools) -> Bools:
        return (gains > self.penalty) & _eligible(gains, active, 1)


@dataclass(frozen=True)
class KeepLargest(Hard):
    """ℓ2,0-IIHT, for l(B) subject to ‖B‖₂,₀ ≤ k: keep the k largest rows, active ones in a tie."""

    k: int

    def price(self, count: int) -> float:
        return 0.0 if count <= self.k else np.inf

    def keeps(self, gains: Floats, active: Bools) -> Bools:
        kept = np.zeros(len(gains), bool)
        kept[np.lexsort((~active, -gains))[: self.k]] = True
        return kept


@dataclass(frozen=True)
class GroupLasso:
    """l(B) + Σ p(‖bⱼ‖₂) with p(r) = λr: shorten each row by λt, or to zero.

    The other shrinking penalties change p or the norm. A step replaces a concave p by its tangent,
    which lies above it. `curvature` is the loss's along one standardised column, at the empty fit.
    """

    penalty: float
    curvature: float
    dual: ClassVar[int] = 2

    def curve(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        """Return p(r) and its first two derivatives."""
        return self.penalty * r, np.full(len(r), self.penalty), np.zeros(len(r))

    def norms(self, point: Point) -> Floats:
        return np.sqrt(point.squares)

    def shrink(self, z: Floats, cuts: Floats, working: WorkingSet) -> Floats:
        """Return the proximal map of Σ cutⱼ·‖bⱼ‖."""
        norms = np.sqrt(working.total(np.square(z).sum(axis=0)))
        return z * working.each(1 - cuts / np.maximum(norms, cuts + 1e-300), 1.0)

    def face(self, point: Point) -> tuple[Floats, Floats]:
        """Return each row's outward normal, (d, w), and the curvature across it: inf at a tie."""
        norms = np.where(point.active, self.norms(point), np.inf)
        return point.coef / point.working.each(norms, np.inf), self.curve(self.norms(point))[
            1
        ] / norms

    def charge(self, point: Point) -> float:
        return float(self.curve(self.norms(point))[0].sum())

    def prox(self, z: Floats, point: Point, t: float) -> Floats:
        """Bounds other than 0 are met by ascent on their multipliers (Dykstra's method)."""
        smooth, working, z = point.smooth, point.working, in_cone(z, point.smooth.limits)
        sizes = working.total((np.abs(z) ** self.dual).sum(axis=0))
        count = 1 + int(len(point.support) * _GROWTH)
        z = z * working.each(_eligible(sizes, point.active, count), True)
        cuts, excess = t * self.curve(self.norms(point))[1], np.zeros(z.shape)
        if smooth.limits is None:
            return self.shrink(z, cuts, working)
        for _ in range(_PROJECTIONS):
            shrunk = self.shrink(z - excess, cuts, working)
            inside = smooth.clip(shrunk + excess)
            if (np.abs(shrunk - inside) <= 1e-15 * np.abs(z)).all():
                break
            excess += shrunk - inside
        return inside


class Scad(GroupLasso):
    """p′ is λ up to the first knot, and falls linearly to 0 at the second (Fan and Li 2001)."""

    knots: ClassVar[tuple[float, float]] = 1.0, 3.7  # in units of λ/curvature

    def curve(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        lo, hi = (knot * self.penalty / self.curvature for knot in self.knots)
        past, bend = r.clip(lo, hi) - lo, self.penalty / (hi - lo)
        value = self.penalty * np.minimum(r, hi) - bend / 2 * past**2
        return (
            value,
            self.penalty * (1 - past / (hi - lo)),
            np.where((lo < r) & (r < hi), -bend, 0.0),
        )


class Mcp(Scad):
    """The minimax concave penalty, whose p′ falls from the start (Zhang 2010)."""

    knots = 0.0, 3.0


class MaxNorm(GroupLasso):
    """l(B) + λ·Σ‖bⱼ‖∞: cap each row's coefficients at the level that takes λt from them."""

    dual = 1

    def norms(self, point: Point) -> Floats:
        owners, norms = point.working.each(np.arange(len(point.active)), -1), 0 * point.squares
        np.maximum.at(norms, owners[owners >= 0], np.abs(point.coef[:, owners >= 0]).max(axis=0))
        return norms

    def shrink(self, z: Floats, cuts: Floats, working: WorkingSet) -> Floats:
        sizes, level = np.abs(z), np.zeros(len(cuts))
        while True:  # Michelot's iteration, which raises each level until none moves
            above = sizes > (cap := working.each(level, np.inf))
            surplus = working.total((sizes * above).sum(axis=0)) - cuts
            raised = surplus / np.maximum(working.total(above.sum(axis=0)), 1)
            if not (raised > level).any():
                return z.clip(-cap, cap)
            level = np.maximum(raised, level)

    def face(self, point: Point) -> tuple[Floats, Floats]:
        working = point.working
        tied = np.abs(point.coef) > (1 - _TIE) * working.each(self.norms(point), np.inf)
        counts = np.maximum(working.total(tied.sum(axis=0)), 1)
        normal = np.sign(point.coef) * tied / working.each(np.sqrt(counts), 1.0)
        return normal, np.full(len(counts), np.inf)


Rule = Hard | GroupLasso


def _eligible(sizes: Floats, active: Bools, count: int) -> Bools:
    """Return the active rows and the `count` largest of the others."""
    eligible = active.copy()
    eligible[np.argsort(-sizes * ~active, kind="stable")[:count]] = True
    return eligible
