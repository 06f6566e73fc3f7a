"""Rewrite a textbook formula so that it neither overflows nor cancels.

The rules match patterns, never families. A logarithm is pushed through products and powers until
it meets a sum of exponentials or a special function, for which a primitive exists. What the rules
miss is caught when it is evaluated, by a running bound on the rounding error.
"""

from __future__ import annotations

from functools import lru_cache

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic import rules
from l20dsl.compiler.symbolic.algebra import (
    common_factor,
    one_fraction,
    scaled,
    signs_cancelled,
    size,
    tidy,
    vanishes_with,
    without,
)
from l20dsl.compiler.symbolic.components import Largest, Total, per_component

# Functions that are taken to be positive under a logarithm, and whose values need its range.
_WIDE = (sp.exp, sp.gamma, sp.besseli, p.ndtr)


@lru_cache(maxsize=4096)
def stable(expression: sp.Expr) -> sp.Expr:
    """Return an equal expression, in terms of the primitives, for one that is `spelled`."""
    if not expression.args:
        return expression
    if isinstance(expression, sp.log):
        return stable_log(expression.args[0])
    if isinstance(expression, sp.besseli):
        order, x = map(stable, rules.bessel_arguments(expression))
        series = p.log_hyp0f1(order + 1, x**2 / 4) - sp.loggamma(order + 1)
        return (x / 2) ** order * sp.exp(series)
    if isinstance(expression, sp.gamma) and expression.args[0].is_positive:
        return sp.exp(stable_log(expression))
    if isinstance(expression, Total):
        return Total(stable(expression.args[0]))
    if (product := _factored(expression)) != expression:
        return stable(product)
    if size(fraction := one_fraction(expression)) < size(expression):
        return stable(fraction)
    if expression.is_Add:
        return rules.added(*map(stable, expression.args))
    if expression.is_Mul or expression.is_Pow or isinstance(expression, sp.exp):
        return _product(expression)
    return expression.func(*map(stable, expression.args))


def _factored(difference: sp.Expr) -> sp.Expr:
    """Write c·a − c·b as c·(a − b), if a rule then makes one term of a − b."""
    parts = common_factor(difference)
    return sp.Mul(*parts) if parts and not stable(parts[1]).is_Add else difference


def _product(expression: sp.Expr) -> sp.Expr:
    """Multiply, adding the exponents of the factors that could overflow."""
    exponents, factors, logarithm = [], [], sp.S.One
    for factor in sp.Mul.make_args(signs_cancelled(rules.with_gamma_ratios(expression))):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        base = signs_cancelled(base)
        if isinstance(factor, sp.exp):
            exponents.append(stable(factor.args[0]))
        elif isinstance(factor, sp.log) and logarithm == 1:
            logarithm = stable(factor)
        elif base.is_positive and (
            not power.is_number or (power.is_negative and base.is_Add and base.has(sp.exp))
        ):
            exponents.append(scaled(stable(power), stable_log(base)))
        else:
            factors.append(stable(base) ** stable(power))
    return scaled(sp.Mul(*factors, rules.exponentiated(tidy(rules.added(*exponents)))), logarithm)


@lru_cache(maxsize=4096)
def stable_log(argument: sp.Expr) -> sp.Expr:
    """Return a stable form of log(argument), which is taken to be defined."""
    if argument.is_Rational:
        return sp.log(argument) if argument else -sp.oo
    argument = _factored(argument)
    sign, terms, unsigned = 1, [], []
    for factor in sp.Mul.make_args(one_fraction(rules.as_exponentials(argument))):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        base, power = rules.with_normal_tails(rules.collapsed(base)), stable(power)
        if isinstance(base, sp.Abs):
            terms.append(scaled(power, _log_factor(base.args[0], absolute=True)))
        elif vanishes_with(power, base):
            terms.append(p.times(power, _log_factor(base)))
        elif not power.is_Integer or _is_nonnegative(base):
            terms.append(scaled(power, _log_factor(base)))
        elif _is_nonnegative(-base):
            sign *= (-1) ** power
            terms.append(scaled(power, _log_factor(-base)))
        elif power.is_even:
            terms.append(scaled(power, _log_factor(base, absolute=True)))
        else:
            unsigned.append((base, power))
    if len(unsigned) == 1:
        # The whole is positive, so this factor's sign follows from the others'.
        ((base, power),) = unsigned
        terms.append(power * _log_factor(sign * base))
    elif unsigned:
        terms += [power * _log_factor(base, absolute=True) for base, power in unsigned]
    elif sign < 0:
        return sp.log(stable(argument), evaluate=False)
    return rules.added(*terms)


def _is_nonnegative(base: sp.Expr) -> bool:
    if isinstance(base, _WIDE) or rules.is_hyperbolic_of_norm(base):
        return True
    return bool(base.is_nonnegative or (base.is_Add and stable(base).is_nonnegative))


def _log_factor(base: sp.Expr, absolute: bool = False) -> sp.Expr:
    """Return log(base), or log |base|, for one factor of a product."""
    absolute = absolute and not _is_nonnegative(base)
    if (cases := rules.by_cases(base)) is not None:
        return cases.mapped(lambda case: stable_log(sp.Abs(case) if absolute else case))
    if (base.is_Mul or base.is_Pow) and not absolute:
        coefficient, rest = base.as_coeff_Mul()
        if coefficient != -1 or rest.is_Mul:
            return stable_log(base)
    if (base.is_Add or isinstance(base, Total)) and base.has(*_WIDE):
        return _log_sum(base, absolute)
    if rules.is_hyperbolic_of_norm(base):
        x = base.args[0]
        even, odd = (p.log_hyp0f1(sp.Rational(b, 2), stable(x**2 / 4)) for b in (1, 3))
        sinh = stable_log(x) + odd
        return {sp.cosh: even, sp.sinh: sinh, sp.tanh: sinh - even}[base.func]
    if isinstance(base, sp.besseli):
        order, x = rules.bessel_arguments(base)
        series = p.log_hyp0f1(stable(order + 1), stable(x**2 / 4)) - sp.loggamma(stable(order + 1))
        return series + stable_log(sp.Pow(x / 2, order, evaluate=False)) if order != 0 else series
    for function, logarithm in (sp.exp, sp.Id), (sp.gamma, sp.loggamma), (p.ndtr, p.log_ndtr):
        if isinstance(base, function):
            return logarithm(stable(base.args[0]))
    value = stable(base)
    if absolute:
        return rules.log_of_size(value)
    return p.log1p(value - 1) if value.is_Add and value.as_coeff_Add()[0] == 1 else sp.log(value)


def _log_sum(total: sp.Expr, absolute: bool) -> sp.Expr:
    """Return the log of Σ cₖ·exp(aₖ)."""
    wide, plain = sp.sift(sp.Add.make_args(total), lambda term: term.has(*_WIDE), binary=True)
    terms = ([sp.Add(*plain)] if plain else []) + sorted(wide, key=size)
    if len(terms) == 2 and not any(_has_wide_total(term) for term in terms):
        signs = [_sign(term) for term in terms]
        if all(signs):
            a, b = (stable_log(sign * term) for sign, term in zip(signs, terms, strict=True))
            if signs == [1, 1] or (absolute and signs == [-1, -1]):
                a, b = (b, a) if _outruns(a, b) else (a, b)
                if _outruns(a, b):
                    return _log_shifted(terms, absolute)
                return rules.added(a, p.softplus(rules.added(b, -a)))
            if absolute:
                return rules.added(a, rules.log_of_size(b - a), p.log_exprel(b - a))
            if 1 in signs:
                a, b = (a, b) if signs[0] == 1 else (b, a)
                return rules.added(a, _log1mexp(rules.added(b, -a)))
    if terms[0] == 1 and not absolute and all(_sign(term) < 0 for term in wide):
        return p.log1p(stable(total - 1))
    return _log_shifted(terms, absolute)


def _outruns(a: sp.Expr, b: sp.Expr) -> bool:
    """Whether a can be so far below b that a + softplus(b − a) loses b's digits."""

    def is_steep(part: sp.Expr) -> bool:
        if part.is_Add or part.is_Mul:
            return any(map(is_steep, part.args))
        return not part.is_number and (part.is_Pow or isinstance(part, sp.exp))

    return any(map(is_steep, set(sp.Add.make_args(a)) - set(sp.Add.make_args(b))))


def _has_wide_total(term: sp.Expr) -> bool:
    return any(isinstance(f, Total) and f.has(*_WIDE) for f in sp.Mul.make_args(term))


def _sign(term: sp.Expr) -> int:
    value = stable(term)
    return 1 if value.is_positive else -1 if value.is_negative else 0


def _log1mexp(x: sp.Expr) -> sp.Expr:
    if isinstance(x, p.Primitive) and x.record.complement and x.is_negative:
        return x.record.complement(p.LIBRARY, *x.args)
    if (-x).is_positive and any(isinstance(f, sp.exp) for f in sp.Mul.make_args(x)):
        return p.log_gumbel(stable_log(-x))
    return p.log1mexp(x)


def _log_shifted(terms: list[sp.Expr], absolute: bool) -> sp.Expr:
    """Return M + log Σ cₖ·exp(aₖ − M), where M is the largest aₖ, over components too."""
    parts = []
    for term in terms:
        totals = [f for f in sp.Mul.make_args(term) if _has_wide_total(f)]
        summand = without(term, totals[0]) * totals[0].args[0] if totals else term
        wide = [f for f in sp.Mul.make_args(summand) if f.has(*_WIDE) and _sign(f) > 0]
        summed = bool(totals) and not per_component(term)
        if totals and not summed:
            summand, wide = term, []
        parts.append((stable(without(summand, *wide)), stable_log(sp.Mul(*wide)), summed))
    peaks = [Largest(a) if summed and per_component(a) else a for _, a, summed in parts]
    shift = p.peak(*peaks) if len(peaks) > 1 or not isinstance(peaks[0], Largest) else peaks[0]
    shifted = [(Total if summed else sp.Id)(c * sp.exp(a - shift)) for c, a, summed in parts]
    return shift + (p.log_abs if absolute else sp.log)(sp.Add(*shifted))
