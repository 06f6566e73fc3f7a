"""Exact rearrangements whose cost is bounded, in place of sympy's open-ended `simplify`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p

_PARAMETER = re.compile(r"(theta|eta)\d*")
_RESPONSE = re.compile(r"y\d*")
_MOST_TERMS = 64
_MOST_GENERATORS = 8
_HIGHEST_DEGREE = 4
# Squares that tend to 1, as 1 plus or minus the rest.
_SQUARES = {
    sp.tanh: lambda x: 1 - 4 * p.sigmoid(2 * x) * p.sigmoid(-2 * x),
    p.sigmoid: lambda x: 1 - p.sigmoid(-x) * (1 + p.sigmoid(x)),
    sp.erf: lambda x: 1 - 4 * p.ndtr(sp.sqrt(2) * x) * p.ndtr(-sp.sqrt(2) * x),
    sp.cosh: lambda x: 1 + sp.sinh(x) ** 2,
    sp.cos: lambda x: 1 - sp.sin(x) ** 2,
    sp.sin: lambda x: 1 - sp.cos(x) ** 2,
}


@lru_cache(maxsize=4096)
def size(expression: sp.Expr) -> int:
    """Return the number of nodes in an expression's tree."""
    return 1 + sum(map(size, expression.args))


def multiplied_out(expression: sp.Expr) -> sp.Expr:
    """Expand products and small powers of sums, outside functions, where few terms result."""
    if expression.is_Add:
        return sp.Add(*map(multiplied_out, expression.args))
    if expression.is_Mul:
        factors = list(expression.args)
    elif expression.is_Pow and expression.exp in range(2, _HIGHEST_DEGREE + 1):
        factors = [expression.base] * int(expression.exp)
    else:
        return expression
    sums = [sp.Add.make_args(multiplied_out(factor)) for factor in factors]
    if math.prod(map(len, sums)) > _MOST_TERMS:
        return expression
    terms = [sp.S.One]
    for addends in sums:
        terms = [term * addend for term in terms for addend in addends]
    return sp.Add(*terms)


def simplest(expression: sp.Expr) -> sp.Expr:
    """Return the expression or its expansion, whichever is smaller."""
    return min(tidy(expression), tidy(multiplied_out(expression)), key=size)


def one_fraction(expression: sp.Expr) -> sp.Expr:
    """Factor a small sum of fractions, as a rational function of its exponentials.

    This is what turns 1 − eˣ/(r + eˣ) into r/(r + eˣ), and cancels a link against φ.
    """
    if not _adds_fractions(expression) or size(expression) > 4 * _MOST_TERMS:
        return expression
    generators: dict[sp.Expr, sp.Dummy] = {}

    def mask(part: sp.Expr) -> sp.Expr:
        if part.is_Rational:
            return part
        if part.is_Add or part.is_Mul:
            return part.func(*map(mask, part.args))
        if part.is_Pow and _is_small_integer(part.exp) and not _is_squared_distance(part):
            return mask(part.base) ** part.exp
        if not isinstance(part, sp.exp):
            return generators.setdefault(part, sp.Dummy())
        masked = sp.S.One
        for term in sp.Add.make_args(part.args[0]):
            count = term.as_coeff_Mul()[0]
            count = count if _is_small_integer(count) else sp.sign(count)
            masked *= generators.setdefault(sp.exp(term / count), sp.Dummy()) ** count
        return masked

    rational = mask(expression)
    if len(generators) > _MOST_GENERATORS or _degree(rational) > 6 * _HIGHEST_DEGREE:
        return expression
    return sp.factor(rational).xreplace({dummy: part for part, dummy in generators.items()})


def common_factor(difference: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """Return c and a − b for c·a − c·b, or None for anything else."""
    if not (difference.is_Add and len(difference.args) == 2):
        return None
    if len({term.could_extract_minus_sign() for term in difference.args}) == 1:
        return None
    first, second = (Counter(_factors(term)) for term in difference.args)
    common = first & second
    a, b = (sp.Mul(*(term - common).elements()) for term in (first, second))
    return (sp.Mul(*common.elements()), a + b) if sp.Tuple(*common).free_symbols else None


def _factors(product: sp.Expr) -> Iterator[sp.Expr]:
    for factor in sp.Mul.make_args(product):
        if isinstance(factor, sp.exp):
            yield from map(sp.exp, sp.Add.make_args(factor.args[0]))
        elif factor.is_Pow and _is_small_integer(factor.exp):
            yield from [factor.base ** sp.sign(factor.exp)] * abs(int(factor.exp))
        else:
            yield factor


def _adds_fractions(expression: sp.Expr, in_sum: bool = False) -> bool:
    if expression.is_Pow and expression.exp.is_Integer:
        fraction = expression.exp < 0 and expression.base.is_Add
        return bool(in_sum and fraction) or _adds_fractions(expression.base, in_sum)
    return (expression.is_Add or expression.is_Mul) and any(
        _adds_fractions(part, in_sum or expression.is_Add) for part in expression.args
    )


def _is_squared_distance(power: sp.Expr) -> bool:
    """Multiplied out, (y − a)² would lose its digits where y is near a large a."""
    return bool(power.exp > 0 and power.base.is_Add and power.base.is_polynomial())


def _is_small_integer(number: sp.Expr) -> bool:
    return bool(number.is_Integer and abs(number) <= _HIGHEST_DEGREE)


def _degree(rational: sp.Expr) -> int:
    """Bound the degrees of the numerator and denominator."""
    if rational.is_Pow:
        return abs(int(rational.exp)) * _degree(rational.base)
    return sum(map(_degree, rational.args)) if rational.args else int(rational.is_Symbol)


@lru_cache(maxsize=4096)
def tidy(expression: sp.Expr) -> sp.Expr:
    """Shorten every sum and merge the exponentials of every product, from the leaves up."""
    if not expression.args:
        return expression
    rebuilt = expression.func(*map(tidy, expression.args))
    return shortened(rebuilt) if rebuilt.is_Add else _merged(rebuilt) if rebuilt.is_Mul else rebuilt


def shortened(expression: sp.Expr) -> sp.Expr:
    """Apply identities such as 1 − sigmoid(x) = sigmoid(−x) while they remove terms from a sum.

    The terms that an identity removes are the ones that would have cancelled numerically.
    """
    terms = sp.Add.make_args(expression)
    for term in terms if 1 < len(terms) <= _MOST_TERMS else ():
        for factor in sp.Mul.make_args(term):
            for equivalent in _equivalents(factor):
                candidate = expression - term + scaled(without(term, factor), equivalent)
                if len(sp.Add.make_args(candidate)) < len(terms) + _is_offset(factor, terms):
                    return shortened(candidate)
    return expression


def _is_offset(factor: sp.Expr, terms: tuple[sp.Expr, ...]) -> bool:
    """Whether softplus(x) holds an exponential that another term takes away again."""
    if not isinstance(factor, p.softplus):
        return False
    inner = [term for term in sp.Add.make_args(factor.args[0]) if isinstance(term, sp.exp)]
    return any(
        (factor in terms and -growth in terms) or (-factor in terms and growth in terms)
        for growth in inner
    )


def scaled(factor: sp.Expr, expression: sp.Expr) -> sp.Expr:
    """Multiply each term of a sum by a factor."""
    return sp.Add(*(factor * term for term in sp.Add.make_args(expression)))


def without(product: sp.Expr, *factors: sp.Expr) -> sp.Expr:
    """Drop factors. Dividing would not do, as sympy keeps exp(a + b)·exp(−a − b) as it is."""
    return sp.Mul(*(factor for factor in sp.Mul.make_args(product) if factor not in factors))


def signs_cancelled(product: sp.Expr) -> sp.Expr:
    """Cancel factors that differ only in sign, as in (1 − p)/(p − 1)."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(product)]
    bases = {base for base, _ in powers if base.is_Add}
    factors = []
    for base, power in powers:
        flips = power.is_Integer and -base in bases and base.could_extract_minus_sign()
        factors += [(-1) ** power, (-base) ** power] if flips else [base**power]
    return sp.Mul(*factors)


def log_rising(x: sp.Expr, d: sp.Expr) -> sp.Expr:
    """Return log Γ(x + d) − log Γ(x), with the terms that grow with x cancelled."""
    leading = (x - sp.S.Half) * p.log1p(d / x) + d * (sp.log(x + d) - 1)
    return leading + p.stirling(x + d) - p.stirling(x)


def is_data(expression: sp.Expr) -> bool:
    """Whether an expression is free of θ and η."""
    return not any(_PARAMETER.fullmatch(symbol.name) for symbol in expression.free_symbols)


def vanishes_with(coefficient: sp.Expr, argument: sp.Expr) -> bool:
    """Whether coefficient·log(argument) can be 0·∞ on the edge of where it is defined."""
    if coefficient.is_nonzero or argument.is_positive:
        return False
    if not is_data(argument) and not any(
        _RESPONSE.fullmatch(s.name) for s in coefficient.free_symbols
    ):
        # Such logarithms must be free to cancel, as in Iᵥ(κ)/κᵛ.
        return False

    def factors(expression: sp.Expr) -> set[sp.Expr]:
        numerator = sp.factor_terms(expression.as_numer_denom()[0])
        bases = (factor.as_base_exp()[0] for factor in sp.Mul.make_args(numerator))
        return {sign * base for base in bases if not base.is_nonzero for sign in (1, -1)}

    return bool(argument.is_nonnegative or factors(coefficient) & factors(argument))


def _equivalents(function: sp.Expr) -> Iterator[sp.Expr]:
    if function.is_Pow and function.exp == 2 and function.base.func in _SQUARES:
        yield _SQUARES[function.base.func](*function.base.args)
    if not function.is_Function:
        return
    x = function.args[0]
    if isinstance(function, p.softplus | p.log_exprel):
        yield x + function.func(-x)
    elif isinstance(function, p.sigmoid | p.ndtr | p.exprel_slope):
        yield 1 - function.func(-x)
    elif isinstance(function, sp.exp):
        yield 1 + p.expm1(x)
    elif isinstance(function, p.expm1):
        yield sp.exp(x) - 1
    elif isinstance(function, sp.tanh):
        yield 2 * p.sigmoid(2 * x) - 1
        yield 1 - 2 * p.sigmoid(-2 * x)
    elif isinstance(function, sp.cos):
        yield 1 - 2 * sp.sin(x / 2) ** 2
        yield 2 * sp.cos(x / 2) ** 2 - 1
    elif isinstance(function, sp.cosh):
        yield 1 + 2 * sp.sinh(x / 2) ** 2
    elif isinstance(function, sp.erf):
        yield 2 * p.ndtr(sp.sqrt(2) * x) - 1
        yield 1 - 2 * p.ndtr(-sp.sqrt(2) * x)


def _merged(product: sp.Expr) -> sp.Expr:
    """Gather exponentials, and move eˣ out of sigmoid(x) or expm1(x) if that shrinks them."""
    product = signs_cancelled(product)
    exponentials, others = sp.sift(
        sp.Mul.make_args(product), lambda f: isinstance(f, sp.exp), binary=True
    )
    if not exponentials:
        return product
    exponent = sp.Add(*(factor.args[0] for factor in exponentials))
    exponent = min(exponent, multiplied_out(exponent), key=size)
    for kind, sign in (p.expm1, -1), (p.sigmoid, 1):
        for index, factor in enumerate(others):
            if isinstance(factor, kind):
                moved = exponent + factor.args[0]
                if size(sp.exp(moved)) < size(sp.exp(exponent)):
                    exponent, others[index] = moved, sign * kind(-factor.args[0])
    return sp.Mul(*others, sp.exp(exponent))
