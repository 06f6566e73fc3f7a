"""A declaration's formulas as sympy expressions, built from the parser's tree."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial

import sympy as sp

from l20dsl.compiler.symbolic.patience import OutOfPatience, patiently
from l20dsl.compiler.symbolic.spelling import Builder, product, total  # noqa: F401
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration
from l20dsl.language.parser import tree
from l20dsl.language.supports import Support, reals

_MOST_CALLS = 1_500_000  # a catalogue family takes a few thousand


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
    try:
        return patiently(partial(_build, declaration), _MOST_CALLS)
    except (OutOfPatience, RecursionError):
        raise DeclarationError(
            f"the formulas of {declaration.name} are too intricate to analyse"
        ) from None


def _build(declaration: Declaration) -> Formulas:
    y = tuple(map(_symbol, declaration.y_names, declaration.supports))
    theta = tuple(_symbol(name, reals) for name in declaration.theta_names)
    eta = tuple(_symbol(name, reals) for name in declaration.eta_names)
    constants = tuple(_symbol(name, support) for name, support in declaration.constants)
    symbols = {symbol.name: symbol for symbol in (*y, *theta, *eta, *constants)}

    def build(part: str, texts: tuple[str, ...]) -> tuple[sp.Expr, ...]:
        return tuple(Builder(part, symbols).expression(tree(text)) for text in texts)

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
            Builder("domain", symbols).relation(tree(text), evaluate=False)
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
