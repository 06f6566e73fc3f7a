"""A formula's tree as a sympy expression, and that with one spelling for each function.

The first is what people read. The second leaves the rewriting rules few cases to match.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache, partial, reduce
from typing import Any

import mpmath
import numpy as np
import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import without
from l20dsl.compiler.symbolic.singularities import with_limits
from l20dsl.errors import DeclarationError
from l20dsl.language.conditions import conjuncts
from l20dsl.language.functions import FUNCTIONS, applied
from l20dsl.language.vocabulary import ARITHMETIC, MAX_NUMBER, MAX_ORDER, MAX_POLYNOMIAL

_MOST_BITS = 2000
_SMALLEST = sp.Float("1e-10000")  # sympy may write out a number's power of ten
_HIGHEST_POLYGAMMA = 20
_FAILURES = (TypeError, ValueError, ArithmeticError, RuntimeError, mpmath.libmp.NoConvergence)

NON_FINITE = {name: sp.Symbol(name) for name in ("inf", "nan")}
"""What a mean is where it does not exist. As symbols, they take no part in sympy's algebra."""


class total(sp.Function):
    """The sum of an expression over the components of an any-length family."""

    nargs = 1
    is_real = True


class product(sp.Function):
    """The product of an expression over the components of an any-length family."""

    nargs = 1
    is_real = True


def _is_large(value: sp.Expr) -> bool:
    # sympy takes total(1) for a number, but cannot compare it.
    return value.is_number and not value.has(total, product) and bool(abs(value) > MAX_ORDER)


class Named(sp.Function):
    """A function that sympy lacks, or has with other arguments. It has its record's name."""

    is_real = True

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if not self.is_number:
            return None
        function = FUNCTIONS[type(self).__name__]
        if len(self.args) > 1 and any(abs(argument) > MAX_ORDER**2 for argument in self.args):
            # mpmath's series would take about that many terms.
            return sp.Float(float(function.on_arrays(*map(np.float64, self.args))))
        mp = mpmath.MPContext()
        mp.prec = prec + 10
        arguments = (mp.mpmathify(argument._to_mpmath(mp.prec)) for argument in self.args)
        return sp.Expr._from_mpmath(applied(function.mpmath, mp, *arguments), prec)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        power, arguments = f"^{{{exp}}}" if exp else "", ", ".join(map(printer._print, self.args))
        return rf"\operatorname{{{type(self).__name__}}}{power}\left({arguments}\right)"


@cache
def sympy_class(name: str) -> Any:
    """Return the class of the calls of a function, or None if sympy writes it by other means."""
    if FUNCTIONS[name].sympy is not None:
        return getattr(sp, name, None)
    return {"total": total, "product": product}.get(name) or sp.FunctionClass(name, (Named,), {})


def _called(name: str, *arguments: sp.Basic) -> sp.Expr:
    rule = FUNCTIONS[name].sympy
    return applied(rule, sp, *arguments) if rule else sympy_class(name)(*arguments)


_RELATIONS = {
    ast.Lt: sp.Lt,
    ast.LtE: sp.Le,
    ast.Gt: sp.Gt,
    ast.GtE: sp.Ge,
    ast.Eq: sp.Eq,
    ast.NotEq: sp.Ne,
}


@dataclass(frozen=True)
class Builder:
    """Builds from the leaves up, and keeps each step small enough for sympy's exact arithmetic.

    The parser limits the numbers that it can see. Others appear only once terms cancel, as in
    `(y - y + 9)**(y - y + 9)**9`.
    """

    part: str
    symbols: Mapping[str, sp.Symbol]

    def expression(self, node: ast.expr) -> sp.Expr:
        match node:
            case ast.Constant(value=value):
                return sp.Rational(repr(value))
            case ast.Name(id=name):
                known = {**NON_FINITE, **self.symbols}
                return known[name] if name in known else getattr(sp, name)
            case ast.UnaryOp(op=op, operand=operand):
                return ARITHMETIC[type(op)](self.expression(operand))
            case ast.BinOp(left=left, op=op, right=right):
                a, b = self.expression(left), self.expression(right)
                b = self.exponent(node, b) if isinstance(op, ast.Pow) else b
                return self.apply(node, ARITHMETIC[type(op)], a, b)
            case ast.Call(func=ast.Name(id="where"), args=[condition, a, b]):
                cases = self.condition(condition), self.expression(a), self.expression(b)
                return self.apply(node, _called, "where", *cases)
            case ast.Call(func=ast.Name(id=name), args=nodes):
                arguments = [self.expression(argument) for argument in nodes]
                if FUNCTIONS[name].growing and any(map(_is_large, arguments)):
                    raise self.error(node, f"passes a number over {MAX_ORDER}")
                if name == "polygamma" and arguments[0] not in range(_HIGHEST_POLYGAMMA + 1):
                    raise self.error(node, f"needs a whole order from 0 to {_HIGHEST_POLYGAMMA}")
                if name in ("exp", "expm1") and arguments[0].has(sp.log):
                    arguments = [self.exponent(node, arguments[0])]
                return self.apply(node, _called, name, *arguments)
        return self.apply(node, sp.Piecewise, (1, self.relation(node)), (0, True))

    def condition(self, node: ast.expr) -> sp.Basic:
        parts = conjuncts(node)
        return sp.And(*map(self.condition, parts)) if parts else self.relation(node)

    def relation(self, node: ast.expr, evaluate: bool = True) -> sp.Rel:
        assert isinstance(node, ast.Compare)
        left, right = self.expression(node.left), self.expression(node.comparators[0])
        return self.apply(
            node, partial(_RELATIONS[type(node.ops[0])], evaluate=evaluate), left, right
        )

    def exponent(self, node: ast.expr, power: sp.Expr) -> sp.Expr:
        """Check a power, and round a long fraction in it: sympy would take the root exactly."""
        for term in sp.Add.make_args(power):
            factor, rest = term.as_coeff_Mul()
            if abs(factor) > MAX_ORDER and (rest.is_number or isinstance(rest, sp.log)):
                raise self.error(node, f"has an exponent over {MAX_ORDER}")
        long = {r: sp.Float(r, 40) for r in power.atoms(sp.Rational) if r.q > MAX_ORDER}
        return power.xreplace(long)

    def apply(
        self, node: ast.expr, function: Callable[..., sp.Basic], *arguments: object
    ) -> sp.Expr:
        try:
            result = function(*arguments)
            value = result.evalf(5) if result.is_number else sp.S.Zero
        except _FAILURES:
            raise self.error(node, "has no real value") from None
        if result.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo) or value.has(sp.I, sp.nan):
            raise self.error(node, "has no real value")
        if value.is_Number and abs(value) > MAX_NUMBER:
            raise self.error(node, f"is over {MAX_NUMBER:g}")
        if value.is_Number and 0 < abs(value) < _SMALLEST:
            raise self.error(node, "is too near 0")
        for part in result.atoms(sp.Rational, sp.Pow):
            if part.is_Rational and max(abs(part.p), part.q).bit_length() > _MOST_BITS:
                raise self.error(node, "has a number with too many digits")
            if part.is_Pow and part.exp.is_Number and abs(part.exp) > MAX_ORDER:
                raise self.error(node, f"has an exponent over {MAX_ORDER}")
        # exp(999*log(y)) is a power that the parser could not see.
        terms = result.args if result.is_Add or result.is_Relational else ()
        powers = (factor.as_base_exp() for term in terms for factor in sp.Mul.make_args(term))
        if any(base.is_Symbol and n.is_Number and abs(n) > MAX_POLYNOMIAL for base, n in powers):
            raise self.error(node, f"has a degree over {MAX_POLYNOMIAL}")
        return result

    def error(self, node: ast.expr, reason: str) -> DeclarationError:
        return DeclarationError(f"{self.part}: {ast.unparse(node):.80} {reason}")


_CONDITIONS: Mapping[type, Callable[..., sp.Expr]] = {
    sp.Gt: p.greater,
    sp.Ge: p.at_least,
    sp.Lt: lambda a, b: p.greater(b, a),
    sp.Le: lambda a, b: p.at_least(b, a),
    sp.Eq: p.equal,
    sp.Ne: lambda a, b: p.greater(a, b) + p.greater(b, a),
    sp.And: sp.Mul,
    sp.Or: lambda *conditions: reduce(p.maximum, conditions),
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
            value = _cases(spelled(condition), spelled(branch), value)
        return value
    arguments = map(spelled, expression.args)
    if (function := FUNCTIONS.get(type(expression).__name__)) and function.definition:
        return function.definition(p.LIBRARY, *arguments)
    node = _CONDITIONS.get(expression.func, expression.func)(*arguments)
    for rule in _with_tanh, _guarded:
        node = rule(node) if node.is_Mul else node
    return with_limits(node)


def _cases(condition: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    return b + (a - b) * condition if a.is_number and b.is_number else p.choose(condition, a, b)


def _with_tanh(product: sp.Expr) -> sp.Expr:
    """Recognise sinh x/cosh x and (e²ˣ − 1)/(e²ˣ + 1), so that the rules for tanh x apply."""
    powers = dict(factor.as_base_exp() for factor in product.args)
    for below, power in powers.items():
        if isinstance(below, sp.cosh):
            above, x = sp.sinh(*below.args), below.args[0]
        elif below.is_Add and isinstance(below - 1, sp.exp):
            above, x = below - 2, (below - 1).args[0] / 2
        else:
            continue
        if powers.get(above) == -power:
            return without(product, below**power, above**-power) * sp.tanh(x) ** -power
    return product


def _guarded(product: sp.Expr) -> sp.Expr:
    """Read (y > 0)·f and (1 − (y > 0))·f as cases, unless f is defined everywhere."""

    def is_condition(factor: sp.Expr) -> bool:
        return all(isinstance(part, p.Indicator) for part in sp.Mul.make_args(factor))

    switches, others = sp.sift(
        product.args, lambda f: is_condition(f) or (f.is_Add and is_condition(1 - f)), binary=True
    )
    if not switches or sp.Mul(*others).is_polynomial():
        return product
    return p.choose(sp.Mul(*switches), with_limits(sp.Mul(*others)), 0)
