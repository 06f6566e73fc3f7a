"""The log-probabilities of ordered levels, from those of a yes-or-no family."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import sympy as sp

from l20dsl.compiler.derivation.tails import Range, log_between, whole_numbers
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import tidy
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration


@dataclass(frozen=True)
class Levels:
    """P(y ≤ j) = F(cutⱼ₊₁ − η), where `binary` is the root's log-density, so log F at y = 1.

    A cut of +inf closes the levels above it.
    """

    declaration: Declaration
    binary: sp.Expr

    def log_mass(self, span: Range) -> sp.Expr:
        """Return the log-probability of a range."""
        whole = whole_numbers(span)
        lo, hi = self._cut_above(whole.lo - 1), self._cut_above(whole.hi)
        below, above = partial(self._side, 1), partial(self._side, 0)
        cuts = (
            sp.S.Zero if lo == -sp.oo else p.greater(lo, -sp.oo),
            sp.S.Zero if hi == sp.oo else p.greater(sp.oo, hi),
        )
        return p.choose(p.greater(hi, lo), log_between(below, above, lo, hi, cuts), -sp.oo)

    def _cut_above(self, y: sp.Expr) -> sp.Expr:
        if not (cuts := formulas(self.declaration).constants):
            raise DeclarationError(
                f"{self.declaration.name} needs its cuts here, as in .given(cut1=-1, cut2=1)"
            )

        def among(values: tuple[sp.Expr, ...], first: int) -> sp.Expr:
            if (half := len(values) // 2) == 0:
                return values[0]
            lower, upper = among(values[:half], first), among(values[half:], first + half)
            return p.choose(p.at_least(y, first + half), upper, lower)

        return y if y.is_infinite else among((-sp.oo, *cuts, sp.oo), -1)

    def _side(self, outcome: int, cut: sp.Expr) -> sp.Expr:
        root = formulas(self.declaration.root)
        side = tidy(self.binary.xreplace({root.y[0]: sp.Integer(outcome)}))
        return side.xreplace({root.eta[0]: cut - root.eta[0]})
