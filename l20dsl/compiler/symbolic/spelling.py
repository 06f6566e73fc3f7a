"""One spelling for each function, so that the rewriting rules have few cases to match."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce

import sympy as sp

from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.formulas import product, total
from l20dsl.compiler.symbolic.primitives import at_least, equal, greater, maximum, ndtr
from l20dsl.errors import DeclarationError

_SPELLINGS: Mapping[type, Callable[..., sp.Expr]] = {
    total: Total,
    product: lambda x: sp.exp(Total(sp.log(x))),
    sp.factorial: lambda x: sp.gamma(x + 1),
    sp.binomial: lambda n, k: sp.gamma(n + 1) / (sp.gamma(k + 1) * sp.gamma(n - k + 1)),
    sp.erfc: lambda x: 2 * ndtr(-sp.sqrt(2) * x),
    sp.cot: lambda x: sp.cos(x) / sp.sin(x),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.coth: lambda x: 1 / sp.tanh(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.csch: lambda x: 1 / sp.sinh(x),
    sp.ceiling: lambda x: -sp.floor(-x, evaluate=False),
    sp.Max: lambda *values: reduce(maximum, values),
    sp.Min: lambda *values: -reduce(maximum, [-value for value in values]),
    sp.Gt: greater,
    sp.Ge: at_least,
    sp.Lt: lambda a, b: greater(b, a),
    sp.Le: lambda a, b: at_least(b, a),
    sp.Eq: equal,
    sp.Ne: lambda a, b: greater(a, b) + greater(b, a),
    sp.And: sp.Mul,
    sp.Or: lambda *conditions: reduce(maximum, conditions),
}


@lru_cache(maxsize=4096)
def spelled(expression: sp.Basic) -> sp.Expr:
    """Return a declared formula with its shorthands, conditions and reductions written out."""
    if expression is sp.true:
        return sp.S.One
    if expression.has(sp.I, sp.zoo, sp.nan):
        raise DeclarationError(f"{expression} is not a real number")
    if not expression.args:
        return expression
    if isinstance(expression, sp.Piecewise):
        value = sp.S.Zero
        for branch, condition in reversed(expression.args):
            value = spelled(condition) * spelled(branch) + (1 - spelled(condition)) * value
        return value
    return _SPELLINGS.get(expression.func, expression.func)(*map(spelled, expression.args))
