"""Proofs of an expression's sign, from the ranges of the response and the constants."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from l20dsl.compiler.symbolic.algebra import multiplied_out
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import Support


def ends(support: Support, declaration: Declaration) -> tuple[sp.Expr, sp.Expr]:
    """Return a support's bounds as exact numbers, ±∞ or the symbols of constants."""
    if support.kind == "circle":
        return -sp.pi, sp.pi
    return exact(support.ends[0], declaration), exact(support.ends[1], declaration)


def exact(bound: float | str, declaration: Declaration) -> sp.Expr:
    """Return a bound as an exact number, ±∞ or the symbol of a constant."""
    if isinstance(bound, str):
        return formulas(declaration).value_of(bound)
    return sp.Rational(repr(bound)) if math.isfinite(bound) else sp.sympify(bound)


@dataclass(frozen=True)
class Signs:
    """What can be proven for every η, every y in the support and all constants in their ranges."""

    declaration: Declaration

    def positive(self, expression: sp.Expr) -> bool:
        """Whether the expression is proven to be above 0."""
        return self.sign(expression) > 0

    def nonnegative(self, expression: sp.Expr) -> bool:
        """Whether the expression is proven to be at least 0."""
        return self.sign(expression, strict=False) > 0

    def sign(self, expression: sp.Expr, strict: bool = True) -> int:
        """Return +1 or −1 if that sign is proven, and 0 if neither is."""
        if expression.is_Mul:
            return math.prod(self.sign(factor, strict) for factor in expression.args)
        if expression.is_Pow and expression.exp.is_odd:
            return self.sign(expression.base, strict)
        for form in self._forms(expression):
            if form.is_positive if strict else form.is_nonnegative:
                return 1
            if form.is_negative if strict else form.is_nonpositive:
                return -1
        return 0

    def _forms(self, expression: sp.Expr) -> Iterator[sp.Expr]:
        """Yield the expression, then it with each symbol as a distance from one of its bounds."""
        yield expression
        parts = formulas(self.declaration)
        ranges = (*self.declaration.supports, *(s for _, s in self.declaration.constants))
        for symbol, support in zip((*parts.y, *parts.constants), ranges, strict=True):
            bounds = zip(ends(support, self.declaration), support.closed, (1, -1), strict=True)
            for end, closed, inward in bounds if expression.has(symbol) else ():
                if end.is_finite:
                    gap = sp.Dummy(nonnegative=True) if closed else sp.Dummy(positive=True)
                    yield multiplied_out(expression.xreplace({symbol: end + inward * gap}))
