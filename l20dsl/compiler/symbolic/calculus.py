"""Derivatives of stable forms, and of expressions over any number of components."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from l20dsl.compiler.symbolic.algebra import simplest, tidy
from l20dsl.compiler.symbolic.components import Reduction, Total, per_component
from l20dsl.compiler.symbolic.primitives import Flat, Primitive, choose, sigmoid
from l20dsl.errors import DeclarationError


def partial(function: sp.Expr, index: int) -> sp.Expr | None:
    """Return a function's derivative in one of its arguments, or None if it is not covered."""
    x = function.args[index]
    if isinstance(function, Primitive):
        return function.partial(index)
    if isinstance(function, sp.sign | sp.floor):
        return sp.S.Zero
    if isinstance(function, sp.Abs):
        return sp.sign(x)
    if isinstance(function, sp.tanh):
        return 4 * sigmoid(2 * x) * sigmoid(-2 * x)
    if isinstance(function, sp.polygamma | sp.besseli) and index == 0:
        return None
    if function.is_Pow:
        base, power = function.args
        return function * sp.log(base) if index else power * base ** (power - 1)
    return function.fdiff(index + 1)


@lru_cache(maxsize=16384)
def derivative(expression: sp.Expr, x: sp.Expr) -> sp.Expr:
    """Differentiate in a symbol or a total, holding every other total fixed."""
    if expression == x:
        return sp.S.One
    if isinstance(expression, Reduction | Flat) or not expression.has(x):
        return sp.S.Zero
    if isinstance(expression, choose):
        return expression.mapped(lambda branch: derivative(branch, x))
    terms = []
    for index, argument in enumerate(expression.args):
        inner = derivative(argument, x)
        if inner == 0:
            continue
        if expression.is_Add:
            outer = sp.S.One
        elif expression.is_Mul:
            outer = sp.Mul(*expression.args[:index], *expression.args[index + 1 :])
        elif (outer := partial(expression, index)) is None:
            raise DeclarationError(f"the derivative of {expression} in {argument} is not covered")
        terms.append(outer * inner)
    return tidy(sp.Add(*terms))


class LowRank(NamedTuple):
    """The matrix (a == b)·diagonal[a] + Σ u[a]·v[b] over `pairs` (u, v), for any length."""

    diagonal: sp.Expr
    pairs: tuple[tuple[sp.Expr, sp.Expr], ...]

    def transposed_times(self, other: LowRank) -> LowRank:
        """Return selfᵀ·other, which has the same form."""
        pairs = [(self.diagonal * u, v) for u, v in other.pairs]
        for u, v in self.pairs:
            through = sum(Total(u * left) * right for left, right in other.pairs)
            pairs.append((v, u * other.diagonal + through))
        return _low_rank(self.diagonal * other.diagonal, pairs)


def component_gradient(expression: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return one component of the gradient of an expression in which x is inside totals."""
    terms = (derivative(expression, t) * _total_gradient(t, x) for t in _totals(expression, x))
    return tidy(sp.Add(*terms))


def component_jacobian(expression: sp.Expr, x: sp.Symbol) -> LowRank:
    """Return ∂expression[a]/∂x[b]."""
    pairs = [(derivative(expression, t), _total_gradient(t, x)) for t in _totals(expression, x)]
    return _low_rank(derivative(expression, x), pairs)


def _total_gradient(total: Total, x: sp.Symbol) -> sp.Expr:
    (summand,) = total.args
    nested = (Total(derivative(summand, t)) * _total_gradient(t, x) for t in _totals(summand, x))
    return derivative(summand, x) + sp.Add(*nested)


def _totals(expression: sp.Expr, x: sp.Symbol) -> list[Total]:
    """Return the outermost totals that depend on x."""

    def search(part: sp.Expr) -> Iterator[Total]:
        if isinstance(part, Total) and part.has(x):
            yield part
        elif not isinstance(part, Reduction):
            for argument in part.args:
                yield from search(argument)

    return list(dict.fromkeys(search(expression)))


def _low_rank(diagonal: sp.Expr, pairs: list[tuple[sp.Expr, sp.Expr]]) -> LowRank:
    """Merge the pairs whose right factors are proportional, since the engine pays for each."""
    lefts: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for u, v in pairs:
        own, shared = sp.sift(sp.Mul.make_args(tidy(v)), per_component, binary=True)
        lefts[sp.Mul(*own)] += u * sp.Mul(*shared)
    merged = ((simplest(u), v) for v, u in lefts.items())
    return LowRank(simplest(diagonal), tuple((u, v) for u, v in merged if u != 0))
