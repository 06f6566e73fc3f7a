"""The log-probability that a root family on a line gives to a point or to a range."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import sympy as sp

from l20dsl.compiler.derivation.links import compose
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import tidy
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.signs import ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable_log
from l20dsl.compiler.symbolic.summation import log_mass
from l20dsl.language.combinators import Truncated
from l20dsl.language.declaration import Declaration

_Side = Callable[[sp.Expr], sp.Expr]

NO_MASS = sp.Float(-1e300)
"""The log of an empty part's mass, inside a sum. −inf would make NaN of slopes and error bounds."""

_FAR_BELOW = -200  # the x under which log(1 + eˣ) is eˣ to all digits, and its square still a float


def exceeds(a: sp.Expr, b: sp.Expr, or_equals: bool = False) -> sp.Expr:
    """Return the condition a > b or a ≥ b: 1 or 0 if that is known, and otherwise an indicator."""
    gap = sp.S.Zero if a == b else a - b
    known = gap.is_extended_nonnegative if or_equals else gap.is_extended_positive
    return (p.at_least if or_equals else p.greater)(a, b) if known is None else sp.Integer(known)


def provided(
    condition: sp.Expr,
    value: Callable[[], sp.Expr],
    otherwise: Callable[[], sp.Expr] | None = None,
) -> sp.Expr:
    """Return a log-probability, or else another or no mass. Only those needed are worked out."""
    if condition.is_Number:
        return value() if condition else otherwise() if otherwise else -sp.oo
    return p.choose(condition, value(), otherwise() if otherwise else NO_MASS)


def log_sum(*logs: sp.Expr) -> sp.Expr:
    """Return log Σ exp of log-probabilities."""
    terms = [term for term in logs if term != -sp.oo]
    if len(terms) < 2:
        return terms[0] if terms else -sp.oo
    shift = p.peak(*terms, NO_MASS)
    return shift + sp.log(sp.Add(*(sp.exp(term - shift, evaluate=False) for term in terms)))


def log_complement(log: sp.Expr) -> sp.Expr:
    """Return log(1 − exp(log)).

    A count's chance of 0 is often (1 + eˣ)⁻ᶜ. Its complement tends to c·eˣ, which underflows.
    """
    if log == -sp.oo:
        return sp.S.Zero
    plain = stable_log(1 - sp.exp(log))
    small, others = sp.sift(sp.Mul.make_args(-log), lambda f: f.func is p.softplus, binary=True)
    if len(small) != 1:
        return plain
    (x,) = small[0].args
    return p.choose(p.greater(x, _FAR_BELOW), plain, x + stable_log(sp.Mul(*others)))


def log_between(
    below: _Side, above: _Side, lo: sp.Expr, hi: sp.Expr, cuts: tuple[sp.Expr, sp.Expr]
) -> sp.Expr:
    """Return log P(lo < Y ≤ hi) from the log-cdf and log-survival, in the nearer tail.

    `cuts` are the conditions that lo and hi cut any values off. Otherwise the formula may fail.
    """

    def inner() -> sp.Expr:
        lower = below(hi) + p.log1mexp(below(lo) - below(hi))
        upper = above(lo) + p.log1mexp(above(hi) - above(lo))
        return p.choose(p.greater(above(hi), below(lo)), lower, upper)

    return provided(
        cuts[0],
        lambda: provided(cuts[1], inner, lambda: above(lo)),
        lambda: provided(cuts[1], lambda: below(hi), lambda: sp.S.Zero),
    )


class Range(NamedTuple):
    """The values from `lo` to `hi`. Each end belongs to it unless that side is `open`."""

    lo: sp.Expr = -sp.oo
    hi: sp.Expr = sp.oo
    open: tuple[bool, bool] = (False, False)

    def holds(self, point: sp.Expr) -> sp.Expr:
        """Return the condition that a point is in the range."""
        above = exceeds(point, self.lo, not self.open[0])
        return above * exceeds(self.hi, point, not self.open[1])


def whole_numbers(span: Range) -> Range:
    """Return the closed range from the least whole number in a range to the greatest."""
    lo, hi, (open_lo, open_hi) = span
    return Range(
        sp.floor(lo) + 1 if open_lo else -sp.floor(-lo),
        -sp.floor(-hi) - 1 if open_hi else sp.floor(hi),
    )


@dataclass(frozen=True)
class Tails:
    """Probabilities under a declaration's root, in the η and constants of the whole.

    `smooth` and `textbook` are its log-density. The first keeps its digits at a large y, and the
    second simplifies exactly at a small one.
    """

    declaration: Declaration
    smooth: sp.Expr
    textbook: sp.Expr

    @cached_property
    def whole(self) -> Range:
        """The root's range."""
        return Range(*ends(self._root.supports[0], self._root))

    @property
    def discrete(self) -> bool:
        """Whether the root is on whole numbers."""
        return self._root.supports[0].discrete

    def common(self, own: Range, other: Range) -> Range:
        """Return the part of a closed range of the root that lies in any other range."""
        lo, hi, _ = whole_numbers(other) if self.discrete else other
        return Range(_larger(own.lo, lo), -_larger(-own.hi, -hi))

    def is_filled(self, span: Range) -> sp.Expr:
        """Return the condition that a closed range has some probability."""
        return exceeds(span.hi, span.lo, or_equals=self.discrete)

    def at(self, point: sp.Expr) -> sp.Expr:
        """Return the log-density at a point of the root's range."""
        value = self.textbook.xreplace({self._y: point})
        if value.has(sp.zoo, sp.nan, sp.oo, -sp.oo):
            return self.textbook.xreplace({self._y: p.held(point)})
        return tidy(value)

    def over(self, span: Range, needed: sp.Expr = sp.S.One) -> sp.Expr:
        """Return the log-probability of a closed range within `whole`, leaving out any atoms.

        It is right only where the condition `needed` holds: a sum or integral skips other rows.
        """
        lo, hi, _ = span
        if span == self.whole:
            atoms = (self.at(sp.Rational(repr(x))) for x in self._root.supports[0].atoms)
            return log_complement(log_sum(*atoms))
        if self.discrete and lo == hi:
            return self.at(lo)
        if self.discrete and lo.is_finite and (lo - 1, hi) == self.whole[:2]:
            return log_complement(self.at(lo - 1))
        if self._root.cdf is None or self._root.supports[0].atoms or self._cdf_cancels:
            if needed != 1:
                lo, hi = p.choose(needed, lo, 1), p.choose(needed, hi, 0)
            eta = formulas(self.declaration).eta
            return log_mass(self.smooth, self._y, lo, hi, self.discrete, eta)
        below, above = (partial(self._at_clipped, side) for side in self._sides)
        cut, cuts = (
            lo - int(self.discrete),
            (exceeds(lo, self.whole.lo), exceeds(self.whole.hi, hi)),
        )
        return provided(self.is_filled(span), lambda: log_between(below, above, cut, hi, cuts))

    @property
    def _cdf_cancels(self) -> bool:
        """Whether counts are cut off above, and their density has a factor such as exp(−exp η).

        A far mean piles the mass on the last count, whose log-probability is then a difference of
        huge numbers. A sum leaves that factor outside, where it cancels by algebra.
        """
        steps = self.declaration.combinators
        capped = any(isinstance(step, Truncated) and "hi" in step.arguments for step in steps)
        level = self.smooth.as_independent(self._y, as_Add=True)[0]
        return capped and self.discrete and level.has(sp.exp)

    def _at_clipped(self, side: sp.Expr, point: sp.Expr) -> sp.Expr:
        return side.xreplace({self._y: -_larger(-self.whole.hi, -_larger(self.whole.lo, point))})

    @cached_property
    def _sides(self) -> tuple[sp.Expr, sp.Expr]:
        """log P(Y ≤ y) and log P(Y > y), from the declared cdf."""
        cdf = compose(self._root, spelled(formulas(self._root).cdf))
        cdf = formulas(self.declaration).substituted(cdf)
        return tidy(stable_log(cdf)), tidy(stable_log(1 - cdf))

    @property
    def _root(self) -> Declaration:
        return self.declaration.root

    @property
    def _y(self) -> sp.Symbol:
        return formulas(self._root).y[0]


def _larger(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    if exceeds(a, b, or_equals=True) == 1:
        return a
    return b if exceeds(b, a, or_equals=True) == 1 else p.maximum(a, b)
