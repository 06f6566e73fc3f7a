"""Rewrite a textbook formula so that it neither overflows nor cancels.

The rules match patterns, never families. A logarithm is pushed through products and powers until
it meets a sum of exponentials or a special function, for which a primitive exists. What the rules
miss is caught when it is evaluated, by a running bound on the rounding error.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import permutations

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import (
    common_factor,
    log_rising,
    multiplied_out,
    one_fraction,
    scaled,
    shortened,
    signs_cancelled,
    size,
    tidy,
    vanishes_with,
    without,
)
from l20dsl.compiler.symbolic.components import Largest, Total, per_component

# Functions that are taken to be positive under a logarithm, and whose values need its range.
_WIDE = (sp.exp, sp.gamma, sp.besseli, p.ndtr)
_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh)
# Each doubles the number of cases.
_MOST_SWITCHES = 4


@lru_cache(maxsize=4096)
def stable(expression: sp.Expr) -> sp.Expr:
    """Return an equal expression, in terms of the primitives, for one that is `spelled`."""
    if not expression.args:
        return expression
    if isinstance(expression, sp.log):
        return stable_log(expression.args[0])
    if isinstance(expression, sp.besseli):
        order, x = map(stable, _bessel_arguments(expression))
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
        return _sum(*map(stable, expression.args))
    if expression.is_Mul or expression.is_Pow or isinstance(expression, sp.exp):
        return _product(expression)
    return expression.func(*map(stable, expression.args))


def _bessel_arguments(bessel: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return ν and x. The series needs ν > −1, and at a whole order I₋ᵥ is Iᵥ."""
    order, x = bessel.args
    if (order + 1).is_positive:
        return order, x
    return p.choose(p.equal(order, sp.floor(order)), sp.Abs(order), order), x


def _factored(difference: sp.Expr) -> sp.Expr:
    """Write c·a − c·b as c·(a − b), if a rule then makes one term of a − b."""
    parts = common_factor(difference)
    return sp.Mul(*parts) if parts and not stable(parts[1]).is_Add else difference


def _sum(*terms: sp.Expr) -> sp.Expr:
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


def _product(expression: sp.Expr) -> sp.Expr:
    """Multiply, adding the exponents of the factors that could overflow."""
    exponents, factors, logarithm = [], [], sp.S.One
    for factor in sp.Mul.make_args(signs_cancelled(_gamma_ratios(expression))):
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
    return scaled(sp.Mul(*factors, _exp(tidy(_sum(*exponents)))), logarithm)


def _gamma_ratios(product: sp.Expr) -> sp.Expr:
    """Pair each Γ(x + d) with a 1/Γ(x), since both overflow long before their ratio does."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(product)]
    gammas = [(base, power) for base, power in powers if isinstance(base, sp.gamma)]
    for (upper, power), (lower, other) in permutations(gammas, 2):
        x, d = lower.args[0], upper.args[0] - lower.args[0]
        if power == -other and x.is_positive and d.is_nonnegative:
            rest = without(product, upper**power, lower**other)
            return _gamma_ratios(rest) * sp.exp(power * log_rising(x, d))
    return product


def _exp(exponent: sp.Expr) -> sp.Expr:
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


@lru_cache(maxsize=4096)
def stable_log(argument: sp.Expr) -> sp.Expr:
    """Return a stable form of log(argument), which is taken to be defined."""
    if argument.is_Rational:
        return sp.log(argument) if argument else -sp.oo
    argument = _factored(argument)
    exponential = argument.replace(_is_plain_hyperbolic, _as_exponentials)
    sign, terms, unsigned = 1, [], []
    for factor in sp.Mul.make_args(one_fraction(exponential)):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        base, power = _normal_tails(_collapsed(base)), stable(power)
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
    return _sum(*terms)


def _by_cases(argument: sp.Expr) -> p.choose | None:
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


def _is_plain_hyperbolic(part: sp.Expr) -> bool:
    return isinstance(part, _HYPERBOLIC) and not _is_norm(part.args[0])


def _is_norm(x: sp.Expr) -> bool:
    return any(f.is_Pow and f.exp == sp.S.Half for f in sp.Mul.make_args(x))


def _as_exponentials(function: sp.Expr) -> sp.Expr:
    return function.rewrite(function.func, sp.exp, deep=False)


def _collapsed(base: sp.Expr) -> sp.Expr:
    """Write a sum as one fraction, or multiply it out if its terms then cancel."""
    if not base.is_Add:
        return base
    expanded = multiplied_out(base)
    return expanded if len(sp.Add.make_args(expanded)) < len(base.args) else one_fraction(base)


def _normal_tails(base: sp.Expr) -> sp.Expr:
    """Write a sum that holds erf with Φ instead, unless it grows longer."""
    if not (base.is_Add and base.has(sp.erf, p.ndtr)):
        return base
    if not (joined := shortened(base)).is_Add:
        return joined
    tails = base.replace(sp.erf, lambda x: 2 * p.ndtr(sp.sqrt(2) * x) - 1)
    tails = shortened(sp.expand_mul(tails, deep=False))
    return tails if len(sp.Add.make_args(tails)) <= len(base.args) else base


def _is_nonnegative(base: sp.Expr) -> bool:
    if isinstance(base, _WIDE) or (isinstance(base, _HYPERBOLIC) and _is_norm(base.args[0])):
        return True
    return bool(base.is_nonnegative or (base.is_Add and stable(base).is_nonnegative))


def _log_factor(base: sp.Expr, absolute: bool = False) -> sp.Expr:
    """Return log(base), or log |base|, for one factor of a product."""
    absolute = absolute and not _is_nonnegative(base)
    if (cases := _by_cases(base)) is not None:
        return cases.mapped(lambda case: stable_log(sp.Abs(case) if absolute else case))
    if (base.is_Mul or base.is_Pow) and not absolute:
        coefficient, rest = base.as_coeff_Mul()
        if coefficient != -1 or rest.is_Mul:
            return stable_log(base)
    if (base.is_Add or isinstance(base, Total)) and base.has(*_WIDE):
        return _log_sum(base, absolute)
    if isinstance(base, _HYPERBOLIC) and _is_norm(base.args[0]):
        x = base.args[0]
        even, odd = (p.log_hyp0f1(sp.Rational(b, 2), stable(x**2 / 4)) for b in (1, 3))
        sinh = stable_log(x) + odd
        return {sp.cosh: even, sp.sinh: sinh, sp.tanh: sinh - even}[base.func]
    if isinstance(base, sp.besseli):
        order, x = _bessel_arguments(base)
        series = p.log_hyp0f1(stable(order + 1), stable(x**2 / 4)) - sp.loggamma(stable(order + 1))
        return series + stable_log(sp.Pow(x / 2, order, evaluate=False)) if order != 0 else series
    for function, logarithm in (sp.exp, sp.Id), (sp.gamma, sp.loggamma), (p.ndtr, p.log_ndtr):
        if isinstance(base, function):
            return logarithm(stable(base.args[0]))
    value = stable(base)
    if absolute:
        return _log_abs(value)
    return p.log1p(value - 1) if value.is_Add and value.as_coeff_Add()[0] == 1 else sp.log(value)


def _log_abs(x: sp.Expr) -> sp.Expr:
    """Split log |x| into its factors, so that those of a removable singularity cancel."""
    terms = []
    for factor in sp.Mul.make_args(sp.factor_terms(x)):
        base, power = factor.args if factor.is_Pow else (factor, sp.S.One)
        base = -base if base.could_extract_minus_sign() else base
        terms.append(power * (sp.log(base) if base.is_nonnegative else p.log_abs(base)))
    return sp.Add(*terms)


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
                return _sum(a, p.softplus(_sum(b, -a)))
            if absolute:
                return _sum(a, _log_abs(b - a), p.log_exprel(b - a))
            if 1 in signs:
                a, b = (a, b) if signs[0] == 1 else (b, a)
                return _sum(a, _log1mexp(_sum(b, -a)))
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
