"""Enclosures of the largest eigenvalue of ∇²φ, at a point or over a box."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.core.logic import fuzzy_and

from l20dsl.compiler.bounds.enclosure import Enclosure, Undefined, enclosure_at
from l20dsl.compiler.bounds.intervals import BITS, FUNCTIONS, Interval, arithmetic, lower, upper
from l20dsl.compiler.bounds.suprema import Box, inner_point
from l20dsl.compiler.derivation.derivatives import derivatives, low_rank_hessian
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total
from l20dsl.language.declaration import Declaration, Shape

_KINKED = (sp.Abs, sp.sign, sp.floor, sp.ceiling, sp.Min, sp.Max, sp.Piecewise)
_MOST_CORNERS = 16
_exp = FUNCTIONS[sp.exp]


@dataclass(frozen=True)
class Curvature:
    """The Hessian of a family with a closed-form φ, at fixed constants.

    Its largest eigenvalue is at least its largest diagonal entry and, by Gershgorin's theorem, at
    most the largest of H[a, a] + Σ |H[a, b]| over b ≠ a.
    """

    declaration: Declaration
    constants: Sequence[float]

    @property
    def smooth(self) -> bool:
        """Whether φ is free of kinks, at which the Hessian's formula would say nothing."""
        phi, theta = derivatives(self.declaration).phi, formulas(self.declaration).theta
        return not any(call.has(*theta) for call in phi.atoms(*_KINKED))

    @cached_property
    def separable(self) -> sp.Expr | None:
        """φ″ as a function of one component of θ alone, if the Hessian is diagonal in that way."""
        if self.declaration.shape is Shape.SCALAR:
            return derivatives(self.declaration).hessian
        if self.declaration.shape is Shape.ANY_LENGTH:
            diagonal, pairs = low_rank_hessian(self.declaration)
            return None if pairs or diagonal.has(total, product) else diagonal
        return None

    @property
    def constant(self) -> bool:
        """Whether the Hessian is the same at every θ, and for every length."""
        hessian = self.separable
        if self.declaration.shape is Shape.VECTOR:
            hessian = derivatives(self.declaration).hessian
        return hessian is not None and not hessian.has(*formulas(self.declaration).theta)

    def at(self, theta: Sequence[Any], bits: int = BITS) -> Enclosure:
        """Return the enclosure of the family's expressions at a point or over a box."""
        return enclosure_at(self.declaration, theta, self.constants, bits)

    def in_domain(self, theta: Sequence[Any], bits: int = BITS) -> bool | None:
        """Return whether a point or box is inside the domain, outside it, or None if unsure."""
        at, domain = self.at(theta, bits), formulas(self.declaration).domain
        count = len(theta) if self.declaration.shape is Shape.ANY_LENGTH else 1
        try:
            return fuzzy_and([at.holds(relation, j) for relation in domain for j in range(count)])
        except Undefined:
            return None

    def below(self, theta: Sequence[Any], bits: int = BITS) -> float:
        """Return a number that λmax is proven to reach at a point, or −inf."""
        try:
            return max(lower(entry) for entry, _ in self._rows(self.at(theta, bits), len(theta)))
        except Undefined:
            return -math.inf

    def above(self, theta: Sequence[Any]) -> float:
        """Return a bound on λmax at a point or over a box, by interval arithmetic, or inf."""
        try:
            return _gershgorin(self._rows(self.at(theta), len(theta)))
        except Undefined:
            return math.inf

    def above_once_factored(self, box: Box) -> float:
        """Bound λmax on a box by intervals, with log(eᵃ·u + v) written as a + log(u + v·e⁻ᵃ).

        Where a is large, the plain form is a ratio of two wide intervals.
        """
        if self._factored is None:
            return math.inf
        try:
            return _gershgorin(_matrix_rows(self.at(box), self._factored))
        except Undefined:
            return math.inf

    @cached_property
    def _factored(self) -> sp.Matrix | None:
        phi, theta = derivatives(self.declaration).phi, formulas(self.declaration).theta

        def factor(argument: sp.Expr) -> sp.Expr:
            powers = sorted(
                (e for e in argument.atoms(sp.exp) if e.has(*theta)), key=sp.default_sort_key
            )
            if not powers:
                return sp.log(argument)
            largest = max(powers, key=sp.count_ops)
            return largest.exp + sp.log(sp.expand_mul(argument / largest))

        if self.declaration.shape is Shape.ANY_LENGTH or len(theta) > 4:
            return None
        factored = phi.replace(sp.log, factor)
        return None if factored == phi else sp.hessian(factored, theta)

    def above_by_density_ratio(self, box: Box, squared_diameter: float) -> float:
        """Bound λmax on a box from one point, where φ is the log-normaliser of a bounded T.

        The density at θ is at most exp(‖θ − c‖·diameter) times that at c, and so is any variance.
        """
        iv, centre = arithmetic(), inner_point(box)
        reach = [abs(iv.mpf(side) - c).b for side, c in zip(box, centre, strict=True)]
        # Two one-hot rows differ in two places, however many classes there are.
        moved = sorted(reach)[-2:] if self.declaration.supports[0].kind == "classes" else reach
        distance = iv.sqrt(sum(step**2 for step in moved) * squared_diameter)
        return upper(_exp(distance) * self.above(centre))

    def above_by_corners(self, box: Box) -> float:
        """Bound λmax on a box from its corners, where φ is a log-normaliser.

        Let μ = ∇φ(c) at a point c of the box. Then Cov T ≼ E[(T − μ)(T − μ)ᵀ], and the largest
        eigenvalue of that, times exp KL(c‖θ) ≥ 1, is a supremum of Laplace transforms. So it is
        convex in θ and greatest at a corner. Only points are evaluated, so the bound does not
        suffer where the terms of a naive Hessian nearly cancel.
        """
        if 2 ** len(box) > _MOST_CORNERS or not all(math.isfinite(hi - lo) for lo, hi in box):
            return math.inf
        # A slightly larger box has no corner on a removable singularity at a round number.
        wider = [(lo - 1e-9 * (hi - lo), hi + 1e-9 * (hi - lo)) for lo, hi in box]
        centre, bound = inner_point(box), 0.0
        try:
            phi, mean = self._tangent(centre)
            for corner in itertools.product(*wider):
                if not self.in_domain(corner):
                    return math.inf
                height, slope = self._tangent(corner)
                steps = (arithmetic().mpf(x) - c for x, c in zip(corner, centre, strict=True))
                divergence = height - phi - sum(m * s for m, s in zip(mean, steps, strict=True))
                shift = sum((g - m) ** 2 for g, m in zip(slope, mean, strict=True))
                bound = max(bound, upper(_exp(divergence) * (shift + self.above(corner))))
        except Undefined:
            return math.inf
        return bound

    def _tangent(self, theta: Sequence[float]) -> tuple[Interval, list[Interval]]:
        at, forms = self.at(theta), derivatives(self.declaration)
        if self.declaration.shape is Shape.VECTOR:
            return at(forms.phi), [at(entry) for entry in forms.grad]
        return at(forms.phi), [at(forms.grad, j) for j in range(len(theta))]

    def _rows(self, at: Enclosure, length: int) -> list[tuple[Interval, Interval]]:
        """Return each row's diagonal entry, and the sum of the magnitudes of its other entries."""
        if self.declaration.shape is not Shape.ANY_LENGTH:
            return _matrix_rows(at, derivatives(self.declaration).hessian)
        diagonal, pairs = low_rank_hessian(self.declaration)
        sizes = [[abs(at(v, b)).b for b in range(length)] for _, v in pairs]
        sums = [sum(size) for size in sizes]
        return [
            (
                at(diagonal, a) + sum(at(u, a) * at(v, a) for u, v in pairs),
                sum(
                    abs(at(u, a)) * (whole - size[a])
                    for (u, _), size, whole in zip(pairs, sizes, sums, strict=True)
                ),
            )
            for a in range(length)
        ]


def _matrix_rows(at: Enclosure, matrix: sp.Matrix | sp.Expr) -> list[tuple[Interval, Interval]]:
    return [
        (at(row[a]), sum(abs(at(entry)) for b, entry in enumerate(row) if b != a))
        for a, row in enumerate(matrix.tolist() if matrix.is_Matrix else [[matrix]])
    ]


def _gershgorin(rows: list[tuple[Interval, Interval]]) -> float:
    return max(upper(entry + rest) for entry, rest in rows)
