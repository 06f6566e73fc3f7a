"""The log-probabilities of ordered levels, from those of a yes-or-no family."""

from __future__ import annotations

from dataclasses import dataclass

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import tidy
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.tails import log_between
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration


@dataclass(frozen=True)
class Levels:
    """P(y ≤ j) = F(cutⱼ₊₁ − η), where `binary` is the root's log-density, so log F at y = 1.

    A cut of +inf closes the levels above it.
    """

    declaration: Declaration
    binary: sp.Expr

    def log_cdf(self, y: sp.Expr) -> sp.Expr:
        """Return log P(Y ≤ y)."""
        cut = self._cut_above(y)
        return _unless_infinite(cut, -sp.oo, self._side(cut, 1), sp.S.Zero)

    def log_survival(self, y: sp.Expr) -> sp.Expr:
        """Return log P(Y > y)."""
        cut = self._cut_above(y)
        return _unless_infinite(cut, sp.S.Zero, self._side(cut, 0), -sp.oo)

    def log_density(self, y: sp.Expr) -> sp.Expr:
        """Return log P(Y = y), for one of the levels."""
        lo, hi = self._cut_above(y - 1), self._cut_above(y)
        inner = log_between(lambda cut: self._side(cut, 1), lambda cut: self._side(cut, 0), lo, hi)
        first, last = p.equal(y, 0), p.equal(hi, sp.oo)
        return p.choose(
            last, p.choose(first, 0, self._side(lo, 0)), p.choose(first, self._side(hi, 1), inner)
        )

    def _cut_above(self, y: sp.Expr) -> sp.Expr:
        if not (cuts := formulas(self.declaration).constants):
            raise DeclarationError(
                f"{self.declaration.name} needs its number of levels, as in .with_levels(3)"
            )

        def among(values: tuple[sp.Expr, ...], first: int) -> sp.Expr:
            if (half := len(values) // 2) == 0:
                return values[0]
            lower, upper = among(values[:half], first), among(values[half:], first + half)
            return p.choose(p.at_least(y, first + half), upper, lower)

        return among((-sp.oo, *cuts, sp.oo), -1)

    def _side(self, cut: sp.Expr, outcome: int) -> sp.Expr:
        root = formulas(self.declaration.root)
        side = tidy(self.binary.xreplace({root.y[0]: sp.Integer(outcome)}))
        return side.xreplace({root.eta[0]: cut - root.eta[0]})


def _unless_infinite(cut: sp.Expr, low: sp.Expr, finite: sp.Expr, high: sp.Expr) -> sp.Expr:
    return p.choose(p.equal(cut, -sp.oo), low, p.choose(p.equal(cut, sp.oo), high, finite))
