"""Give a formula its limit where, as written, it is 0/0 or 0·∞ at one value of y or a constant.

Removable singularities in θ and η are left to the stable primitives and to `compiler/removable.py`,
since a fit also needs accurate derivatives beside them.
"""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import is_data, multiplied_out, vanishes_with, without
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import Reduction
from l20dsl.errors import DeclarationError

_HIGHEST_POLE = 4
# A constant that is modelled is differentiated twice.
_TAYLOR_TERMS = 3


def with_limits(node: sp.Expr) -> sp.Expr:
    """Return one operation, whose operands already have their limits, with its own."""
    if node.is_Pow:
        for x, at in _poles(node.exp):
            if (series := _taylor(node.exp * sp.log(node.base), x, at)) is not None:
                return p.choose(p.equal(x, at), sp.exp(series), node)
    elif node.is_Add or node.is_Mul:
        for x, at in _poles(node):
            singular = node.func(*(part for part in node.args if _takes_part(part, node, x, at)))
            if (series := _taylor(singular, x, at)) is not None:
                rest = (part for part in node.args if not _takes_part(part, node, x, at))
                limit = p.choose(p.equal(x, at), series, singular)
                return with_limits(node.func(limit, *rest))
    return _zero_times_log(node) if node.is_Mul else node


def _takes_part(part: sp.Expr, node: sp.Expr, x: sp.Symbol, at: sp.Expr) -> bool:
    return part.has(x) if node.is_Mul else (x, at) in _poles(part)


def _poles(node: sp.Expr) -> list[tuple[sp.Symbol, sp.Expr]]:
    """Return each symbol and value at which a sum or product divides by 0."""
    if node.is_Add or node.is_Mul:
        return list(dict.fromkeys(pole for part in node.args for pole in _poles(part)))
    divisor, power = node.as_base_exp()
    if not (power.is_Integer and power < 0 and len(divisor.free_symbols) == 1):
        return []
    if divisor.is_nonzero or not is_data(divisor):
        return []
    (x,) = divisor.free_symbols
    candidates = [sp.S.Zero, sp.S.One, -sp.S.One]
    if divisor.is_polynomial(x) and (slope := derivative(divisor, x)).is_Rational and slope:
        candidates = [x - multiplied_out(divisor / slope)]
    return [(x, at) for at in candidates if at.is_number and divisor.xreplace({x: at}) == 0]


def _taylor(fraction: sp.Expr, x: sp.Symbol, at: sp.Expr) -> sp.Expr | None:
    """Return a quotient of Taylor polynomials with (x − at)ᵏ cancelled, or None at a true pole."""
    if any(total.has(x) for total in fraction.atoms(Reduction)):
        return None
    pairs = zip(*(_coefficients(part, x, at) for part in fraction.as_numer_denom()), strict=False)
    kept: list[tuple[sp.Expr, sp.Expr]] = []
    for above, below in pairs:
        if kept or below != 0:
            kept.append((above, below))
        elif above != 0:
            return None
        if len(kept) == _TAYLOR_TERMS:
            numerator, denominator = (
                sp.Add(*(c * (x - at) ** k for k, c in enumerate(side)))
                for side in zip(*kept, strict=True)
            )
            return numerator / denominator
    return None


def _coefficients(function: sp.Expr, x: sp.Symbol, at: sp.Expr) -> Iterator[sp.Expr]:
    """Yield Taylor coefficients for as long as they exist."""
    for k in range(_HIGHEST_POLE + _TAYLOR_TERMS):
        value = function.xreplace({x: at})
        if value.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I):
            return
        yield sp.S.Zero if multiplied_out(value) == 0 else value / sp.factorial(k)
        try:
            function = derivative(function, x)
        except DeclarationError:
            return


def _zero_times_log(product: sp.Expr) -> sp.Expr:
    """Let a coefficient's 0 win over log 0, as in y·log y and (k − 1)·log y."""
    powers = [factor.as_base_exp() for factor in product.args]
    logs = [base for base, power in powers if isinstance(base, sp.log) and power.is_positive]
    zeros = [
        base**power
        for base, power in powers
        if power.is_positive and base not in logs and is_data(base)
        if any(vanishes_with(base, log.args[0]) for log in logs)
    ]
    return p.times(sp.Mul(*zeros), without(product, *zeros)) if zeros else product
