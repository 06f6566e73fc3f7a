"""Expressions over the components of an any-length family.

The symbols `y`, `theta` and `eta` stand for one component until a reduction closes over them.
"""

from __future__ import annotations

from functools import lru_cache

import sympy as sp

length = sp.Symbol("__m", positive=True)
"""The number of components, under a name that no constant can have."""

_COMPONENTS = ("y", "theta", "eta")


class Reduction(sp.Function):
    """One number from all the components of an expression."""

    nargs = 1
    is_real = True


class Total(Reduction):
    """The sum over components, with whatever they all share taken outside."""

    @classmethod
    def eval(cls, summand: sp.Expr) -> sp.Expr | None:
        if not per_component(summand):
            return length * summand
        if summand.is_Add or summand.is_Mul:
            own, shared = sp.sift(summand.args, per_component, binary=True)
            if shared and summand.is_Add:
                return length * sp.Add(*shared) + cls(sp.Add(*own))
            if shared:
                return sp.Mul(*shared) * cls(sp.Mul(*own))
        return None

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive or None

    def _eval_is_nonnegative(self) -> bool | None:
        return self.args[0].is_nonnegative or None


class Largest(Reduction):
    """The largest component, used as a shift that cancels out of a log of a sum."""


@lru_cache(maxsize=4096)
def per_component(expression: sp.Expr) -> bool:
    """Whether an expression of an any-length family has a value for each component."""
    if expression.is_Symbol:
        return expression.name in _COMPONENTS
    return not isinstance(expression, Reduction) and any(map(per_component, expression.args))
