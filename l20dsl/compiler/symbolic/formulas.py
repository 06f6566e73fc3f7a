"""A declaration's formulas as sympy expressions, built from the parser's tree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import sympy as sp

from l20dsl.compiler.symbolic.algebra import tidy
from l20dsl.compiler.symbolic.patience import patiently
from l20dsl.compiler.symbolic.spelling import Builder
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.combinators import Modelling
from l20dsl.language.declaration import Declaration
from l20dsl.language.parser import tree
from l20dsl.language.ranges import inverse_link
from l20dsl.language.supports import Support, reals

_MOST_CALLS = 1_500_000  # a catalogue family takes a few thousand


@dataclass(frozen=True)
class Formulas:
    """The sympy forms of a declaration, and the symbols in them.

    `y`, `theta`, `eta` and `constants` are symbols, in the declaration's order. Each is real, and
    y and the constants also carry the sign that their support implies. `theta_of_eta` is the
    declared `theta=`. `domain` holds relations. An indicator is `Piecewise((1, c), (0, True))`.
    `logpdf` is the declared one, or the declared loss negated.

    Under combinators there are only symbols. `modelled` then has the formula in η of each constant
    that is modelled, outermost first, and `root_eta` has the new name of each of the root's η.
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
    logpdf: sp.Expr | None
    cdf: sp.Expr | None
    modelled: Mapping[sp.Symbol, sp.Expr]
    root_eta: Mapping[sp.Symbol, sp.Symbol]

    def value_of(self, name: str) -> sp.Expr:
        """Return a constant's symbol, or its formula in η if it is modelled."""
        (symbol,) = (c for c in (*self.constants, *self.modelled) if c.name == name)
        return self.modelled.get(symbol, symbol)

    def substituted(self, expression: sp.Expr) -> sp.Expr:
        """Restate an expression of the root in the η and the constants of the whole."""
        return expression.xreplace({**self.root_eta, **self.modelled})

    def lifted(self, expression: sp.Expr) -> sp.Expr:
        """Return `substituted` for an expression that is stable, and keep it so."""
        if not expression.has(*self.modelled):
            return self.substituted(expression)
        free, moved = expression.as_independent(*self.modelled, as_Add=True)
        return self.substituted(free) + tidy(stable(self.substituted(moved)))

    @property
    def margins(self) -> tuple[sp.Expr, ...]:
        """For each inequality of the domain, an expression that is positive inside it."""
        return tuple(relation.gts - relation.lts for relation in self.domain)


@lru_cache(maxsize=256)
def formulas(declaration: Declaration) -> Formulas:
    """Return the sympy forms of `declaration`."""
    refusal = f"the formulas of {declaration.name} are too intricate to analyse"
    return patiently(partial(_build, declaration), _MOST_CALLS, refusal)


def _build(declaration: Declaration) -> Formulas:
    y = tuple(map(_symbol, declaration.y_names, declaration.supports))
    theta, eta, root_eta = (
        tuple(_symbol(name, reals) for name in names)
        for names in (declaration.theta_symbols, declaration.eta_names, declaration.root.eta_names)
    )
    constants = tuple(_symbol(name, support) for name, support in declaration.constants)
    of_eta = {symbol.name: symbol for symbol in (*y, *eta, *constants)}
    of_theta = of_eta | dict(zip(declaration.theta_names, theta, strict=True))

    def several(part: str, texts: tuple[str, ...] | None) -> Any:
        builder = Builder(part, of_eta if part == "theta" else of_theta)
        return texts and tuple(builder.expression(tree(text)) for text in texts)

    def one(part: str) -> Any:
        text = getattr(declaration, part)
        return text and several(part, (text,))[0]

    modelled, layer = {}, declaration
    while layer.base:
        if isinstance(step := layer.combinator, Modelling):
            span = dict(layer.base.constants)[step.constant]
            formula = inverse_link(span, eta[layer.base.width].name)
            (modelled[_symbol(step.constant, span)],) = several("theta", (formula,))
        layer = layer.base
    relation = Builder("domain", of_theta).relation
    return Formulas(
        y=y,
        theta=theta,
        eta=eta,
        constants=constants,
        T=several("T", declaration.T),
        h=one("h"),
        phi=one("phi"),
        theta_of_eta=several("theta", declaration.theta),
        domain=tuple(relation(tree(text), evaluate=False) for text in declaration.domain),
        mean=several("mean", declaration.mean),
        logpdf=-one("loss") if declaration.loss else one("logpdf"),
        cdf=one("cdf"),
        modelled=modelled,
        root_eta=dict(zip(root_eta, eta, strict=False)),
    )


def _symbol(name: str, support: Support) -> sp.Symbol:
    if any(not support.lo < atom < support.hi for atom in support.atoms):
        ends = min(support.lo, *support.atoms), max(support.hi, *support.atoms)
        support = Support("interval", ends, (True, True))
    if support.lo > 0 or (support.lo == 0 and not support.closed[0]):
        return sp.Symbol(name, positive=True)
    if support.hi < 0 or (support.hi == 0 and not support.closed[1]):
        return sp.Symbol(name, negative=True)
    if support.lo == 0:
        return sp.Symbol(name, nonnegative=True)
    return sp.Symbol(name, real=True)
