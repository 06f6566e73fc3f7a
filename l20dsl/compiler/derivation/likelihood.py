"""The log-density in η and the constants, which is all that later stages know of a declaration.

It has three sources: h, T and φ; a `logpdf` or `loss`; and combinators over either of those.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.derivation.links import Limit, bare_margin, compose, limits, must_be_positive
from l20dsl.compiler.derivation.mixtures import Mixture, mixture
from l20dsl.compiler.derivation.normaliser import log_h
from l20dsl.compiler.derivation.ordinal import Levels
from l20dsl.compiler.derivation.saturation import split, unsaturated
from l20dsl.compiler.derivation.tails import Range, Tails
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, tidy
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.gammas import with_rising_factorials, with_stirling
from l20dsl.compiler.symbolic.signs import Signs
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.combinators import Modelling
from l20dsl.language.declaration import Declaration


@dataclass(frozen=True)
class Likelihood:
    """−log p(y | η) = loss + base inside the `limits`, in stable form. η does not enter `base`."""

    loss: sp.Expr
    base: sp.Expr
    limits: tuple[Limit, ...]

    @property
    def log_density(self) -> sp.Expr:
        """log p(y | η), which at a point that holds mass is the log of that mass."""
        return -self.loss - self.base


@lru_cache(maxsize=256)
def likelihood(declaration: Declaration) -> Likelihood:
    """Return the likelihood of any declaration."""
    root = root_likelihood(declaration)
    if all(isinstance(step, Modelling) for step in declaration.combinators):
        return root
    parts, own = formulas(declaration), formulas(declaration.root).y
    if isinstance(law := mixture_of(declaration), Levels):
        return Likelihood(-law.log_mass(Range(*parts.y, *parts.y)), sp.S.Zero, ())
    weight, cases = law.cases()
    free, varying = weight.as_independent(*parts.eta, as_Add=True)
    loss, base = root.loss - varying, root.base - free
    for condition, log_mass in cases:
        free, varying = log_mass.as_independent(*parts.eta, as_Add=True)
        loss, base = p.choose(condition, -varying, loss), p.choose(condition, -free, base)
    observed = dict(zip(own, parts.y, strict=True))
    # A limit that y enters holds only where y is a draw from the root, and a NaN marks it there.
    kept = tuple(limit for limit in root.limits if not limit.margin.has(*own))
    return Likelihood(loss.xreplace(observed), base.xreplace(observed), kept)


@lru_cache(maxsize=256)
def mixture_of(declaration: Declaration) -> Mixture | Levels:
    """Return a family on a line in terms of its root, from which any probability follows."""
    root = declaration.root
    smooth = textbook = root_likelihood(declaration).log_density
    if declaration.ordered:
        return Levels(declaration, smooth)
    if root.exponential and root.supports[0].discrete:
        textbook = formulas(declaration).lifted(log_h(root) - unsaturated(root).whole)
    return mixture(declaration, Tails(declaration, smooth, textbook))


@lru_cache(maxsize=256)
def root_likelihood(declaration: Declaration) -> Likelihood:
    """Return the likelihood of the root, in the η and the constants of the whole declaration."""
    root, parts = declaration.root, formulas(declaration)
    bounds = tuple(Limit(parts.lifted(g.margin), g.closed) for g in limits(root))
    if root.exponential:
        loss, base = _exponential(root, set(parts.modelled))
        free, varying = parts.lifted(base).as_independent(*parts.eta, as_Add=True)
        return Likelihood(parts.lifted(loss) + varying, free, bounds)
    stated = formulas(root)
    logpdf = stable(parts.substituted(compose(root, spelled(stated.logpdf))))
    logpdf = tidy(logpdf)
    # A ratio of gamma functions cancels far out in y, and otherwise at a large parameter.
    if not root.supports[0].bounded:
        logpdf = with_rising_factorials(logpdf, (*parts.eta, *parts.constants))
    logpdf = with_rising_factorials(logpdf, stated.y)
    base, loss = (-logpdf).as_independent(*parts.eta, as_Add=True)
    signs = Signs(root)
    margins = dict.fromkeys(bare_margin(argument, signs) for argument in must_be_positive(loss))
    implied = (Limit(g) for g in margins if g.has(*parts.eta) and not signs.nonnegative(g))
    return Likelihood(loss, with_stirling(base), tuple(dict.fromkeys((*bounds, *implied))))


def _exponential(root: Declaration, modelled: set[sp.Symbol]) -> tuple[sp.Expr, sp.Expr]:
    """Return the loss and base of h, T and φ, relative to the saturated fit where that helps."""
    parts = split(root)
    # The saturated fit is held fixed in derivatives, so it must not move with η.
    if any(
        anchor.free_symbols & modelled for anchor in parts.whole.atoms(p.held, p.finite_or_zero)
    ):
        parts = unsaturated(root)
    base = parts.remainder - log_h(root)
    return parts.loss, with_stirling(min(multiplied_out(base), base, key=_number_of_symbols))


def _number_of_symbols(expression: sp.Expr) -> int:
    return sum(node.is_Symbol for node in sp.preorder_traversal(expression))
