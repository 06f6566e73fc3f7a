"""Stirling's formula, applied where the leading terms of log Γ would cancel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations

import sympy as sp

from l20dsl.compiler.symbolic.algebra import log_rising, multiplied_out
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.primitives import stirling
from l20dsl.compiler.symbolic.stable import stable_log


def with_rising_factorials(expression: sp.Expr, y: Sequence[sp.Symbol]) -> sp.Expr:
    """Rewrite each log Γ(x + d) − log Γ(x) in a sum, where x may be huge.

    That is an x free of y, unless the sum falls like a power of y: its mass then reaches a y at
    which the two terms cancel to no digits, so it is d that is to be free of y.
    """
    expression = expression.replace(Total, lambda term: Total(with_rising_factorials(term, y)))
    weights = expression.as_coefficients_dict()
    gammas = [term for term in weights if isinstance(term, sp.loggamma)]
    for upper, lower in permutations(gammas, 2):
        (u,), (x,) = upper.args, lower.args
        d = u - x
        apart = d.is_nonnegative or (x.is_Mul and x.free_symbols.isdisjoint(d.free_symbols))
        if _is_power_law(weights, y):
            suits = x.has(*y) and u.has(*y) and not d.could_extract_minus_sign()
        else:
            suits = apart and not x.has(*y)
        if weights[upper] == -weights[lower] and suits:
            rest = expression - weights[upper] * (upper - lower)
            return with_rising_factorials(rest, y) + weights[upper] * log_rising(x, d)
    return expression


def _is_power_law(weights: Mapping[sp.Expr, sp.Expr], y: Sequence[sp.Symbol]) -> bool:
    """Whether y enters a sum only by terms ±log Γ(y + a), as many of each sign."""
    varying = {term: weight for term, weight in weights.items() if term.has(*y)}
    shifted = (isinstance(t, sp.loggamma) and not (t.args[0] - y[0]).has(*y) for t in varying)
    return bool(varying) and all(shifted) and sum(varying.values()) == 0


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
