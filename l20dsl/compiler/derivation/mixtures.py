"""The combinators, each as an operation on weighted parts of the root family.

Whatever is applied, in whatever order, the result is some ranges of the root, rescaled, and some
points that hold mass. So any probability is one sum of the root's own, however deep the chain.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp

from l20dsl.compiler.derivation.tails import NO_MASS, Range, Tails, log_sum, provided
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.signs import exact
from l20dsl.compiler.symbolic.stable import stable_log
from l20dsl.errors import DeclarationError
from l20dsl.language.combinators import Censored, Event, Hurdle, Inflated, Truncated
from l20dsl.language.declaration import Declaration


class Piece(NamedTuple):
    """exp(`weight`) times the root on `span`, or times 1 if there is no span.

    Its mass is all at `point`, or if that is None it lies where the root has it.
    """

    weight: sp.Expr
    span: Range | None = None
    point: sp.Expr | None = None


class Atom(NamedTuple):
    """An observation that meets the `condition` stands for the mass at `point`."""

    condition: sp.Expr
    point: sp.Expr
    censored: bool = False


@dataclass(frozen=True)
class Mixture:
    """A distribution on a line. Of the `atoms` whose conditions hold, the last counts.

    Where the constant `event` is 0, an observation stands for all the mass above it.
    """

    tails: Tails
    y: sp.Symbol
    parts: tuple[Piece, ...]
    atoms: tuple[Atom, ...] = ()
    event: sp.Symbol | None = None

    def log_mass(self, span: Range, needed: sp.Expr = sp.S.One) -> sp.Expr:
        """Return the log-probability of a range, for the rows where it is `needed`."""
        return _or_impossible(self._total(self._within(span), needed))

    def cases(self) -> tuple[sp.Expr, list[tuple[sp.Expr, sp.Expr]]]:
        """Return the log-weight of the root's density, and the exceptions to that density.

        Each is a condition on the observation and its log-probability, and overrides those before.
        """
        weights = [part.weight for part in self.parts if part.point is None]
        if not weights:
            raise DeclarationError(f"{self.tails.declaration.name} leaves no range of values")
        cases = [(atom.condition, _or_impossible(self._mass_of(atom))) for atom in self.atoms]
        if self.event is not None:
            censored = p.equal(self.event, 0)
            cases.append((censored, self.log_mass(Range(self.y, open=(True, False)), censored)))
        return weights[0], [case for case in cases if case[0] != 0 and case[1] != -sp.oo]

    def given(self, *spans: Range) -> Mixture:
        """Condition on y being in one of some disjoint ranges."""
        kept = [part for span in spans for part in self._within(span)]
        if not kept:
            raise DeclarationError(f"{self.tails.declaration.name} leaves no values")
        return replace(self, parts=_scaled(kept, -self._total(kept)))

    def censored(self, lo: sp.Expr, hi: sp.Expr) -> Mixture:
        """Move the mass at or past each limit onto it."""
        parts, atoms = self._within(Range(lo, hi, (True, True))), list(self.atoms)
        for limit, span in (lo, Range(hi=lo)), (hi, Range(lo=hi)):
            if limit.is_finite:
                parts += [part._replace(point=limit) for part in self._within(span)]
                atoms.append(Atom(span.holds(self.y), limit, censored=True))
        return replace(self, parts=tuple(parts), atoms=tuple(atoms))

    def inflated(self, masses: dict[sp.Expr, sp.Expr]) -> Mixture:
        """Give each point a probability, and share what is left as before."""
        added = (Piece(stable_log(mass), point=point) for point, mass in masses.items())
        parts = (*_scaled(self.parts, stable_log(1 - sum(masses.values()))), *added)
        atoms = (Atom(p.equal(self.y, point), point) for point in masses)
        return replace(self, parts=parts, atoms=(*self.atoms, *atoms))

    def without(self, point: sp.Expr) -> Mixture:
        """Condition on y not being one point."""
        if self._mass_of(Atom(sp.S.One, point)) == -sp.oo:
            return self
        return self.given(Range(hi=point, open=(False, True)), Range(point, open=(True, False)))

    def _within(self, span: Range) -> list[Piece]:
        parts = []
        for part in self.parts:
            if part.point is not None:
                parts.append(_only_if(span.holds(part.point), part))
            elif (
                part.span and self.tails.is_filled(left := self.tails.common(part.span, span)) != 0
            ):
                parts.append(part._replace(span=left))
        return [part for part in parts if part.weight != -sp.oo]

    def _mass_of(self, atom: Atom) -> sp.Expr:
        there, point = [], atom.point
        for part in self.parts:
            if part.point is not None:
                there.append(_only_if(Range(point, point).holds(part.point), part))
            elif part.span and self.tails.discrete and not atom.censored and point.is_Integer:
                there.append(
                    _only_if(part.span.holds(point), Piece(part.weight, Range(point, point)))
                )
        return self._total([part for part in there if part.weight != -sp.oo], atom.condition)

    def _total(self, parts: Sequence[Piece], needed: sp.Expr = sp.S.One) -> sp.Expr:
        """Return the log of the parts' mass, in as small an expression as can be accurate."""
        if not parts:
            return -sp.oo
        shared = sp.Add(*set.intersection(*(set(sp.Add.make_args(w)) for w, _, _ in parts)))
        logs = [w - shared + (self.tails.over(s, needed) if s else 0) for w, s, _ in parts]
        for part, log in zip(parts, logs, strict=True):
            # An inflated point's own mass is never near underflow, so it can serve as the unit.
            if part.span is None and not log.has(NO_MASS) and len(logs) > 1:
                logs.remove(log)
                return shared + log + p.softplus(log_sum(*logs) - log)
        return shared + log_sum(*logs)


def mixture(declaration: Declaration, tails: Tails) -> Mixture:
    """Apply a declaration's combinators to its root."""
    (y,), value = formulas(declaration).y, formulas(declaration).value_of
    points = [exact(point, declaration) for point in declaration.root.supports[0].atoms]
    atoms = (Piece(tails.at(point), point=point) for point in points)
    result = Mixture(tails, y, (Piece(sp.S.Zero, tails.whole), *atoms))
    for step in declaration.combinators:
        match step:
            case Truncated(lo, hi):
                result = result.given(Range(exact(lo, declaration), exact(hi, declaration)))
            case Censored(lo, hi):
                result = result.censored(exact(lo, declaration), exact(hi, declaration))
            case Inflated(places, constants):
                pairs = zip(places, constants, strict=True)
                result = result.inflated({exact(x, declaration): value(c) for x, c in pairs})
            case Hurdle(constant):
                result = result.without(sp.S.Zero).inflated({sp.S.Zero: value(constant)})
            case Event():
                result = replace(result, event=value("event"))
    return result


def _or_impossible(log: sp.Expr) -> sp.Expr:
    return p.choose(p.greater(log, NO_MASS / 2), log, -sp.oo) if log.has(NO_MASS) else log


def _scaled(parts: Iterable[Piece], log_factor: sp.Expr) -> tuple[Piece, ...]:
    return tuple(part._replace(weight=part.weight + log_factor) for part in parts)


def _only_if(condition: sp.Expr, part: Piece) -> Piece:
    # sympy keeps w − ∞ as a sum unless it knows that w is finite.
    weight = -sp.oo if condition == 0 else part.weight + provided(condition, lambda: sp.S.Zero)
    return part._replace(weight=weight)
