"""Solve f(x) = target where x occurs once, by undoing one operation at a time."""

from __future__ import annotations

from typing import NamedTuple

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import signs_cancelled, without


class Inverse(NamedTuple):
    """A solution, in textbook form, which exists where all its `conditions` are positive."""

    value: sp.Expr
    conditions: tuple[sp.Expr, ...]


def invert(expression: sp.Expr, x: sp.Symbol, target: sp.Expr) -> Inverse | None:
    """Solve expression = target for x, or return None if there is no single closed form."""
    conditions: list[sp.Expr] = []
    while expression != x:
        inner = [argument for argument in expression.args if argument.has(x)]
        if len(inner) != 1:
            return None
        step = _undo(expression, inner[0], target)
        if step is None:
            return None
        expression, target = inner[0], step.value
        conditions += step.conditions
    return Inverse(target, tuple(conditions))


def _undo(outer: sp.Expr, inner: sp.Expr, t: sp.Expr) -> Inverse | None:
    if outer.is_Add:
        return Inverse(t - (outer - inner), ())
    if outer.is_Mul:
        return Inverse(signs_cancelled(t / without(outer, inner)), ())
    if outer.is_Pow and outer.base == inner:
        if outer.exp == -1:
            return Inverse(1 / t, ())
        return None if outer.exp.is_Integer else Inverse(t ** (1 / outer.exp), (t,))
    match outer:
        case sp.exp():
            return Inverse(sp.log(t), (t,))
        case sp.log():
            return Inverse(sp.exp(t), ())
        case p.expm1():
            return Inverse(sp.log(1 + t), (1 + t,))
        case p.sigmoid():
            return Inverse(sp.log(t) - sp.log(1 - t), (t, 1 - t))
        case p.odds():
            return Inverse(sp.log(t) - sp.log(1 + t), (t,))
        case sp.tanh():
            return Inverse((sp.log(1 + t) - sp.log(1 - t)) / 2, (1 + t, 1 - t))
        case sp.sinh():
            return Inverse(sp.asinh(t), ())
    return None
