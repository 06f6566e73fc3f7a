"""Stirling's formula, applied where the leading terms of log Γ would cancel."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import sympy as sp

from l20dsl.compiler.symbolic.algebra import log_rising, multiplied_out
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.primitives import stirling
from l20dsl.compiler.symbolic.stable import stable_log


def with_rising_factorials(expression: sp.Expr, y: Sequence[sp.Symbol]) -> sp.Expr:
    """Rewrite each log Γ(x + d) − log Γ(x) in a sum, where x is free of y and may be huge."""
    expression = expression.replace(Total, lambda term: Total(with_rising_factorials(term, y)))
    weights = expression.as_coefficients_dict()
    gammas = [term for term in weights if isinstance(term, sp.loggamma)]
    for upper, lower in permutations(gammas, 2):
        (u,), (x,) = upper.args, lower.args
        d = u - x
        apart = d.is_nonnegative or (x.is_Mul and x.free_symbols.isdisjoint(d.free_symbols))
        if weights[upper] == -weights[lower] and apart and not x.has(*y):
            rest = expression - weights[upper] * (upper - lower)
            return with_rising_factorials(rest, y) + weights[upper] * log_rising(x, d)
    return expression


def with_stirling(expression: sp.Expr) -> sp.Expr:
    """Expand each log Γ(x) in a sum whose x·log x cancels against another term."""
    for gamma in expression.as_coefficients_dict():
        if isinstance(gamma, sp.loggamma) and (x := gamma.args[0]).is_positive:
            series = (x - sp.S.Half) * stable_log(x) - x + sp.log(2 * sp.pi) / 2 + stirling(x)
            expanded = multiplied_out(expression.xreplace({gamma: series}))
            terms = len(sp.Add.make_args(multiplied_out(expression)))
            if len(sp.Add.make_args(expanded)) <= terms + 2:
                expression = expanded
    return expression
