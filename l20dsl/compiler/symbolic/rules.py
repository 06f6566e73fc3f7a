"""Single steps of stable rewriting. `stable.py` chooses among them, and applies them throughout."""

from __future__ import annotations

from collections import defaultdict
from itertools import permutations

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import (
    log_rising,
    multiplied_out,
    one_fraction,
    shortened,
    size,
    without,
)

_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh)
# Each doubles the number of cases.
_MOST_SWITCHES = 4


def added(*terms: sp.Expr) -> sp.Expr:
    """Add, dropping each logarithm whose coefficients cancel."""
    by_logarithm: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for term in sp.Add.make_args(sp.Add(*terms)):
        logarithms = [f for f in sp.Mul.make_args(term) if isinstance(f, sp.log | p.log_abs)]
        key = max(logarithms, key=size, default=sp.S.One)
        by_logarithm[key].append(without(term, key))
    kept = []
    for key, coefficients in by_logarithm.items():
        cancels = len(coefficients) > 1 and key != 1 and _vanishes(sp.Add(*coefficients))
        kept += [] if cancels else [key * coefficient for coefficient in coefficients]
    return shortened(sp.Add(*kept))


def _vanishes(expression: sp.Expr) -> bool:
    return size(expression) < 100 and sp.expand_mul(expression) == 0


def exponentiated(exponent: sp.Expr) -> sp.Expr:
    """Exponentiate, undoing the primitives that are logarithms."""
    factors, rest = [], []
    for term in sp.Add.make_args(exponent):
        power, function = term.as_coeff_Mul()
        if isinstance(function, p.softplus):
            factors.append(p.sigmoid(-function.args[0]) ** -power)
        elif isinstance(function, p.log1mexp):
            factors.append((-p.expm1(function.args[0])) ** power)
        elif isinstance(function, p.log1p):
            factors.append((1 + function.args[0]) ** power)
        elif isinstance(function, p.log_ndtr):
            factors.append(p.ndtr(function.args[0]) ** power)
        else:
            rest.append(term)
    return sp.Mul(*factors, sp.exp(sp.Add(*rest)))


def with_gamma_ratios(product: sp.Expr) -> sp.Expr:
    """Pair each Γ(x + d) with a 1/Γ(x), since both overflow long before their ratio does."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(product)]
    gammas = [(base, power) for base, power in powers if isinstance(base, sp.gamma)]
    for (upper, power), (lower, other) in permutations(gammas, 2):
        x, d = lower.args[0], upper.args[0] - lower.args[0]
        if power == -other and x.is_positive and d.is_nonnegative:
            rest = without(product, upper**power, lower**other)
            return with_gamma_ratios(rest) * sp.exp(power * log_rising(x, d))
    return product


def bessel_arguments(bessel: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return ν and x. The series needs ν > −1, and at a whole order I₋ᵥ is Iᵥ."""
    order, x = bessel.args
    if (order + 1).is_positive:
        return order, x
    return p.choose(p.equal(order, sp.floor(order)), sp.Abs(order), order), x


def by_cases(argument: sp.Expr) -> p.choose | None:
    """Bring a condition to the top of a sum, so that only one case's terms meet under the log."""
    if argument.is_Add:
        factors = (factor for term in argument.args for factor in sp.Mul.make_args(term))
        switches = [f.args[0] if isinstance(f, p.choose) else f for f in factors]
        switches = [f for s in switches for f in sp.Mul.make_args(s) if isinstance(f, p.Indicator)]
        if 0 < len(set(switches)) <= _MOST_SWITCHES:
            cases = [argument.xreplace({switches[0]: value}) for value in (sp.S.One, sp.S.Zero)]
            if not any(case.is_negative for case in cases):
                argument = p.choose(switches[0], *cases)
    return argument if isinstance(argument, p.choose) else None


def is_hyperbolic_of_norm(part: sp.Expr) -> bool:
    """Whether it is sinh, cosh or tanh of a square root, whose series is smooth at 0."""
    factors = sp.Mul.make_args(part.args[0]) if isinstance(part, _HYPERBOLIC) else ()
    return any(f.is_Pow and f.exp == sp.S.Half for f in factors)


def as_exponentials(expression: sp.Expr) -> sp.Expr:
    """Write out the other hyperbolic functions."""
    return expression.replace(
        lambda part: isinstance(part, _HYPERBOLIC) and not is_hyperbolic_of_norm(part),
        lambda part: part.rewrite(part.func, sp.exp, deep=False),
    )


def collapsed(base: sp.Expr) -> sp.Expr:
    """Write a sum as one fraction, or multiply it out if its terms then cancel."""
    if not base.is_Add:
        return base
    expanded = multiplied_out(base)
    return expanded if len(sp.Add.make_args(expanded)) < len(base.args) else one_fraction(base)


def with_normal_tails(base: sp.Expr) -> sp.Expr:
    """Write a sum that holds erf with Φ instead, unless it grows longer."""
    if not (base.is_Add and base.has(sp.erf, p.ndtr)):
        return base
    if not (joined := shortened(base)).is_Add:
        return joined
    tails = base.replace(sp.erf, lambda x: 2 * p.ndtr(sp.sqrt(2) * x) - 1)
    tails = shortened(sp.expand_mul(tails, deep=False))
    return tails if len(sp.Add.make_args(tails)) <= len(base.args) else base


def log_of_size(x: sp.Expr) -> sp.Expr:
    """Split log |x| into its factors, so that those of a removable singularity cancel."""
    terms = []
    for factor in sp.Mul.make_args(sp.factor_terms(x)):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        base = -base if base.could_extract_minus_sign() else base
        terms.append(power * (sp.log(base) if base.is_nonnegative else p.log_abs(base)))
    return sp.Add(*terms)
