"""Split φ − θ·T into a loss that is small near a good fit and a part that η does not enter.

Left as it is, the part that is free of η can be 10¹⁶ times the differences that a fit compares.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from l20dsl.compiler.derivation.links import compose, link
from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, scaled, shortened, simplest, tidy
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.inversion import invert
from l20dsl.compiler.symbolic.signs import Signs
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import binary


class Addend(NamedTuple):
    """coefficient·function, over all components if `summed`. The coefficient is free of η."""

    coefficient: sp.Expr
    function: sp.Expr
    summed: bool = False


@dataclass(frozen=True)
class Split:
    """φ − θ·T = Σ terms + remainder, where the remainder is free of η."""

    terms: tuple[Addend, ...]
    remainder: sp.Expr

    @property
    def loss(self) -> sp.Expr:
        """The sum of the terms."""
        return _added(self.terms)

    @property
    def whole(self) -> sp.Expr:
        """φ − θ·T."""
        return self.loss + self.remainder


def _added(terms: Iterable[Addend]) -> sp.Expr:
    summed, plain = sp.sift(terms, lambda term: term.summed, binary=True)
    inside, outside = (sp.Add(*(t.coefficient * t.function for t in ts)) for ts in (summed, plain))
    return Total(inside) + outside


def _tilt(declaration: Declaration) -> sp.Expr:
    over = Total if declaration.shape is Shape.ANY_LENGTH else sp.Id
    pairs = zip(link(declaration).theta, formulas(declaration).T, strict=True)
    return sp.Add(*(over(stable(theta) * stable(spelled(T))) for theta, T in pairs))


def unsaturated(declaration: Declaration) -> Split:
    """Return φ − θ·T as a sum of functions of η."""
    phi = tidy(stable(compose(declaration, cumulant(declaration))))
    return _collected(phi - _tilt(declaration), formulas(declaration).eta)


@lru_cache(maxsize=256)
def split(declaration: Declaration) -> Split:
    """Return φ − θ·T as a sum of functions of η, relative to the saturated fit if possible."""
    parts = formulas(declaration)
    if (linked := _linked_square(declaration)) is not None:
        return linked
    tilt, loss = _tilt(declaration), unsaturated(declaration)
    squared = loss
    for eta in parts.eta:
        squared = _completed_square(squared, eta, parts.eta)
    if squared is not loss or declaration.shape is Shape.ANY_LENGTH:
        return squared
    switches = set(tilt.atoms(p.Indicator))
    if declaration.supports == (binary,) and tilt.is_polynomial(*parts.y):
        switches |= set(parts.y)
    if len(switches) == 1 and not (switch := switches.pop()).has(*parts.eta):
        return _by_cases(loss, switch, parts.eta)
    return _anchored(loss, declaration) if declaration.shape is Shape.SCALAR else loss


def _linked_square(declaration: Declaration) -> Split | None:
    """Return a·(θ(η) − z)² for a scalar family whose loss is a square in θ, under any link."""
    parts = formulas(declaration)
    if declaration.canonical or declaration.shape is not Shape.SCALAR:
        return None
    if not cumulant(declaration).is_polynomial(*parts.theta):
        return None
    natural = split(declaration.with_link("canonical"))
    match natural.terms:
        case [Addend(a, sp.Pow(exp=2) as square)]:
            theta = {parts.eta[0]: stable(link(declaration).theta[0])}
            return Split((Addend(a, square.xreplace(theta)),), natural.remainder)
    return None


def _by_cases(loss: Split, switch: sp.Expr, eta: Sequence[sp.Symbol]) -> Split:
    """Shorten the loss for each value of a 0/1 statistic, as terms may cancel at only one."""
    cases = []
    for value, weight in (sp.S.Zero, 1 - switch), (sp.S.One, switch):
        terms = (Addend(c.xreplace({switch: value}), function) for c, function, _ in loss.terms)
        cases.append(scaled(weight, shortened(_added(terms))))
    both = _collected(sp.Add(*cases), eta)
    return Split(both.terms, loss.remainder + both.remainder)


def _collected(expression: sp.Expr, eta: Sequence[sp.Symbol]) -> Split:
    def expand(part: sp.Expr, coefficient: sp.Expr, summed: bool) -> Iterator[Addend]:
        constant, varying = part.as_independent(*eta, as_Add=False)
        coefficient *= constant
        if varying.is_Add:
            for addend in varying.args:
                yield from expand(addend, coefficient, summed)
        elif isinstance(varying, Total) and not summed:
            yield from expand(varying.args[0], coefficient, True)
        else:
            yield Addend(coefficient, varying, summed)

    coefficients: dict[tuple[sp.Expr, bool], sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for term in expand(expression, sp.S.One, False):
        coefficients[term.function, term.summed] += term.coefficient
    terms = [Addend(simplest(c), *key) for key, c in coefficients.items()]
    varying = tuple(term for term in terms if term.function != 1 and term.coefficient != 0)
    return Split(varying, _added(term for term in terms if term.function == 1))


def _completed_square(loss: Split, x: sp.Symbol, eta: Sequence[sp.Symbol]) -> Split:
    """Write a·x² + b·x as a·(x − z)² − a·z², if z = −b/2a is free of η."""
    own, others = sp.sift(loss.terms, lambda term: term.function.has(x), binary=True)
    if len({term.summed for term in own}) != 1 or any(t.function.has(Total) for t in own):
        return loss
    summed = own[0].summed
    polynomial = sp.Add(*(term.coefficient * term.function for term in own))
    if not polynomial.is_polynomial(x):
        return loss
    slope = derivative(polynomial, x)
    a = simplest(derivative(slope, x) / 2)
    if a == 0 or a.has(x):
        return loss
    z = simplest(-slope.xreplace({x: sp.S.Zero}) / (2 * a))
    if z.has(*eta):
        return loss
    left = multiplied_out(polynomial.xreplace({x: sp.S.Zero}) - a * z**2)
    rest = _collected(_added(others) + (Total(left) if summed else left), eta)
    coefficient, varying = a.as_independent(*eta, as_Add=False)
    square = Addend(coefficient, varying * (x - z) ** 2, summed)
    return Split((square, *rest.terms), loss.remainder + rest.remainder)


def saturated_eta(declaration: Declaration, statistic: sp.Expr) -> sp.Expr | None:
    """Return in textbook form the η at which a scalar family's E[T] is `statistic`."""
    parts, chosen = formulas(declaration), link(declaration)
    (theta,), (eta,) = parts.theta, parts.eta
    if chosen.mean is not None:
        inverse = invert(stable(chosen.mean), eta, statistic)
    elif inverse := invert(derivative(stable(cumulant(declaration)), theta), theta, statistic):
        inverse = invert(chosen.theta[0], eta, inverse.value) or invert(
            stable(compose(declaration, derivative(cumulant(declaration), theta))), eta, statistic
        )
    return inverse.value if inverse else None


def _anchored(loss: Split, declaration: Declaration) -> Split:
    """Subtract from each term its value at the saturated η = z.

    Where y is on the edge of its support, z is infinite and some coefficients are 0. A value that
    is not finite is then replaced by 0, in the loss and in the remainder alike.
    """
    parts, signs = formulas(declaration), Signs(declaration)
    (eta,) = parts.eta
    naive = saturated_eta(declaration, spelled(parts.T[0]))
    if naive is None or parts.phi is None:
        return loss
    z = stable(naive)
    interior = _is_finite(z, signs)

    def finite(value: sp.Expr) -> sp.Expr:
        return value if _is_finite(value, signs) else p.finite_or_zero(value)

    distance = eta - p.held(finite(z))
    terms, removed, lumped = [], [], []
    for coefficient, function, _ in loss.terms:
        at_z = function.xreplace({eta: z})
        rate = derivative(function.args[0], eta) if isinstance(function, sp.exp) else eta
        if function == eta:
            terms.append(Addend(coefficient, distance))
        elif interior and not rate.has(eta):
            at_z = stable(sp.exp(multiplied_out(at_z.args[0]))) if at_z.func is sp.exp else at_z
            terms.append(Addend(simplest(coefficient * at_z), p.expm1(rate * distance)))
        else:
            terms.append(Addend(coefficient, function))
            lumped.append(coefficient * finite(at_z))
        removed.append(simplest(coefficient * finite(at_z)))
    terms.append(Addend(-sp.Add(*lumped), sp.S.One))
    return Split(tuple(terms), loss.remainder + sp.Add(*removed))


def _is_finite(value: sp.Expr, signs: Signs) -> bool:
    """Whether no function in a value can meet a pole or leave its domain."""
    if not all(_is_finite(argument, signs) for argument in value.args):
        return False
    if value.is_Pow:
        whole = value.exp.is_Integer
        return bool(whole and value.exp > 0) or signs.sign(value.base) in (
            (1, -1) if whole else (1,)
        )
    if isinstance(value, sp.log):
        return signs.positive(value.args[0])
    return not value.is_Function or isinstance(value, sp.exp | p.softplus | p.sigmoid | p.expm1)
