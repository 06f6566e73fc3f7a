"""A declaration's formulas as sympy expressions, built from the parser's tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration
from l20dsl.language.parser import ARITHMETIC, FUNCTIONS, tree
from l20dsl.language.supports import Support, reals


class total(sp.Function):
    """The sum of an expression over the components of an any-length family."""

    nargs = 1
    is_real = True


class product(sp.Function):
    """The product of an expression over the components of an any-length family."""

    nargs = 1
    is_real = True


@dataclass(frozen=True)
class Formulas:
    """The sympy forms of a declaration, and the symbols in them.

    `y`, `theta`, `eta` and `constants` are symbols, in the declaration's order. Each is real, and
    y and the constants also carry the sign that their support implies. `theta_of_eta` is the
    declared `theta=`. `domain` holds relations. An indicator is `Piecewise((1, c), (0, True))`.
    """

    y: tuple[sp.Symbol, ...]
    theta: tuple[sp.Symbol, ...]
    eta: tuple[sp.Symbol, ...]
    constants: tuple[sp.Symbol, ...]
    T: tuple[sp.Expr, ...]
    h: sp.Expr | None
    phi: sp.Expr | None
    theta_of_eta: tuple[sp.Expr, ...] | None
    domain: tuple[sp.Rel, ...]
    mean: tuple[sp.Expr, ...] | None

    @property
    def margins(self) -> tuple[sp.Expr, ...]:
        """For each inequality of the domain, an expression that is positive inside it."""
        return tuple(relation.gts - relation.lts for relation in self.domain)


@lru_cache(maxsize=256)
def formulas(declaration: Declaration) -> Formulas:
    """Return the sympy forms of `declaration`."""
    y = tuple(map(_symbol, declaration.y_names, declaration.supports))
    theta = tuple(_symbol(name, reals) for name in declaration.theta_names)
    eta = tuple(_symbol(name, reals) for name in declaration.eta_names)
    constants = tuple(_symbol(name, support) for name, support in declaration.constants)
    symbols = {symbol.name: symbol for symbol in (*y, *theta, *eta, *constants)}

    def build(part: str, texts: tuple[str, ...]) -> tuple[sp.Expr, ...]:
        return tuple(_Builder(part, symbols).expression(tree(text)) for text in texts)

    return Formulas(
        y=y,
        theta=theta,
        eta=eta,
        constants=constants,
        T=build("T", declaration.T),
        h=build("h", (declaration.h,))[0] if declaration.h else None,
        phi=build("phi", (declaration.phi,))[0] if declaration.phi else None,
        theta_of_eta=build("theta", declaration.theta) if declaration.theta else None,
        domain=tuple(
            _Builder("domain", symbols).relation(tree(text), evaluate=False)
            for text in declaration.domain
        ),
        mean=build("mean", declaration.mean) if declaration.mean else None,
    )


def _symbol(name: str, support: Support) -> sp.Symbol:
    if support.lo > 0 or (support.lo == 0 and not support.closed[0]):
        return sp.Symbol(name, positive=True)
    if support.hi < 0 or (support.hi == 0 and not support.closed[1]):
        return sp.Symbol(name, negative=True)
    if support.lo == 0:
        return sp.Symbol(name, nonnegative=True)
    return sp.Symbol(name, real=True)


# Shorthands are written out, so that later stages meet one spelling of each function.
_SPELLED_OUT: Mapping[str, Callable[..., sp.Expr]] = {
    "expm1": lambda x: sp.exp(x) - 1,
    "log1p": lambda x: sp.log(1 + x),
    "log2": lambda x: sp.log(x, 2),
    "log10": lambda x: sp.log(x, 10),
    "digamma": lambda x: sp.polygamma(0, x),
    "trigamma": lambda x: sp.polygamma(1, x),
    "beta": lambda a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
    "total": total,
    "product": product,
}
_FUNCTIONS = {name: _SPELLED_OUT.get(name) or getattr(sp, name) for name in FUNCTIONS}
_RELATIONS = {
    ast.Lt: sp.Lt,
    ast.LtE: sp.Le,
    ast.Gt: sp.Gt,
    ast.GtE: sp.Ge,
    ast.Eq: sp.Eq,
    ast.NotEq: sp.Ne,
}


@dataclass(frozen=True)
class _Builder:
    part: str
    symbols: Mapping[str, sp.Symbol]

    def expression(self, node: ast.expr) -> sp.Expr:
        match node:
            case ast.Constant(value=value):
                return sp.Rational(repr(value))
            case ast.Name(id=name):
                return self.symbols[name] if name in self.symbols else getattr(sp, name)
            case ast.UnaryOp(op=op, operand=operand):
                return ARITHMETIC[type(op)](self.expression(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return ARITHMETIC[type(op)](self.expression(left), self.expression(right))
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return _FUNCTIONS[name](*map(self.expression, arguments))
        return sp.Piecewise((1, self.relation(node)), (0, True))

    def relation(self, node: ast.expr, evaluate: bool = True) -> sp.Rel:
        if not isinstance(node, ast.Compare):
            raise DeclarationError(f"{self.part}: {ast.unparse(node)} is not a comparison")
        left, right = self.expression(node.left), self.expression(node.comparators[0])
        return _RELATIONS[type(node.ops[0])](left, right, evaluate=evaluate)
