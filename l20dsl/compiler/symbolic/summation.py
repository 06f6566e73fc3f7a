"""A sum or integral over a range, as a function that sympy can differentiate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import ClassVar

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.inversion import invert
from l20dsl.errors import DeclarationError


@dataclass(frozen=True)
class Summation:
    """exp(`log_weight`), to be summed or integrated over `point` by a method of `quadrature`.

    The statistics start with the derivative of the log-weight in each of the `variables`.
    `seconds` gives the place among them of each second derivative that is not zero. If the
    point is a logarithm, modes are sought in even steps as far as ±`even`.
    """

    method: str
    point: sp.Symbol
    discrete: bool
    log_weight: sp.Expr
    variables: tuple[sp.Symbol, ...] = ()
    statistics: tuple[sp.Expr, ...] = ()
    seconds: tuple[tuple[tuple[int, int], int], ...] = ()
    even: int = 0

    def over(self, lo: sp.Expr, hi: sp.Expr, share: sp.Expr = sp.S.Zero) -> sp.Expr:
        """Return the log of the total from lo to hi, or the point that has `share` of it below."""
        kind = _moment_of(self)
        return kind(0, lo, hi, share, *map(p.held, kind.breaks), *kind.parameters)


class moment(p.Primitive):
    """moment(k, lo, hi, share, *breaks, *parameters) is entry k of a `Summation`'s results.

    They are the log of the total, the means of the statistics, and their covariance by rows.
    Each summation has a subclass of its own.
    """

    summation: ClassVar[Summation]
    breaks: ClassVar[tuple[sp.Expr, ...]]
    guides: ClassVar[tuple[sp.Expr, ...]]
    parameters: ClassVar[tuple[sp.Symbol, ...]]
    unimodal: ClassVar[bool]
    periodic: ClassVar[bool]
    smooth: ClassVar[bool]

    @property
    def given(self) -> tuple[sp.Expr, ...]:
        """The arguments of the routine, as `quadrature.summand` lays them out."""
        sizes = map(len, (self.summation.statistics, self.guides, self.breaks))
        flags = map(int, (self.summation.discrete, self.unimodal, self.periodic, self.smooth))
        return (*map(sp.Integer, (*sizes, *flags, self.summation.even)), *self.args[1:])

    def partial(self, index: int) -> sp.Expr | None:
        """∂ log total = E[score], and ∂ E[score] = Cov[scores] + E[∂ score]."""
        k, variables, m = (
            int(self.args[0]),
            self.summation.variables,
            len(self.summation.statistics),
        )
        a = index - (len(self.args) - len(self.parameters))
        if index > 3 and a < 0:
            return sp.S.Zero
        if not 0 <= a < len(variables) or k > len(variables):
            return None
        value = self.func(1 + k * m + a, *self.args[1:])
        second = dict(self.summation.seconds).get((min(a, k - 1), max(a, k - 1)))
        return value if second is None else value + self.func(1 + second, *self.args[1:])


def log_mass(
    log_density: sp.Expr,
    y: sp.Symbol,
    lo: sp.Expr,
    hi: sp.Expr,
    discrete: bool,
    variables: Sequence[sp.Symbol] = (),
) -> sp.Expr:
    """Return the log of the sum or integral of exp(log_density) over lo ≤ y ≤ hi.

    It has two derivatives in the `variables`, which hold where the density is continuous in them.
    """
    level, varying = log_density.as_independent(y, as_Add=True)
    moving = tuple(x for x in variables if varying.has(x))
    statistics, seconds = [derivative(varying, x) for x in moving], []
    for a, b in combinations_with_replacement(range(len(moving)), 2):
        if (second := derivative(statistics[a], moving[b])) != 0:
            seconds.append(((a, b), len(statistics)))
            statistics.append(second)
    parts = moving, tuple(statistics), tuple(seconds)
    return level + Summation("moments", y, discrete, varying, *parts).over(lo, hi)


def is_mixture(log_weight: sp.Expr, y: Sequence[sp.Symbol]) -> bool:
    """Whether a weight has parts that may each have a mode of their own."""
    return any(part.has(*y) for part in log_weight.atoms(p.peak, p.softplus))


@cache
def _moment_of(summation: Summation) -> type[moment]:
    weight, y = summation.log_weight, summation.point
    others = sp.Tuple(weight, *summation.statistics).free_symbols - {y, *summation.variables}
    guides: list[sp.Expr] = []
    breaks, unimodal, envelope = [], False, _envelope(weight, y)
    if summation.method != "enumeration":
        guides += [*_components(weight, y), *[envelope] * (envelope != weight)]
        for gap in _gaps(envelope if summation.discrete else weight, y):
            if (root := invert(gap, y, sp.S.Zero)) is None:
                guides.append(-p.log_abs(gap))
            elif not root.value.has(sp.zoo, sp.I, sp.nan, sp.oo, -sp.oo):
                breaks.append(root.value)
        unimodal = not guides and _bends_one_way(weight, y)
    fields = {
        "summation": summation,
        "breaks": tuple(dict.fromkeys(breaks)),
        "guides": tuple(dict.fromkeys(guides)),
        "parameters": (*summation.variables, *sp.ordered(others)),
        "unimodal": unimodal,
        "periodic": envelope != weight,
        "smooth": not summation.discrete and _is_smooth(sp.Tuple(weight, *summation.statistics), y),
    }
    return type("moment", (moment,), fields)


def _envelope(log_weight: sp.Expr, y: sp.Symbol) -> sp.Expr:
    """Leave out the periodic terms and conditions, among which a sparse scan sees no mode."""

    def waves(part: sp.Expr) -> bool:
        return any(f.has(y) for f in part.atoms(sp.floor, sp.sin, sp.cos, sp.tan))

    if not waves(log_weight):
        return log_weight
    met = log_weight.xreplace({f: sp.S.One for f in log_weight.atoms(p.Indicator) if waves(f)})
    return sp.Add(*(term for term in sp.Add.make_args(met) if not waves(term)))


def _gaps(log_weight: sp.Expr, y: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield expressions at whose zeros the weight may jump, bend, end or have a sharp peak."""
    for part in sp.ordered(log_weight.atoms(sp.Function, sp.Pow)):
        if isinstance(part, p.Indicator | p.maximum):
            gap = part.args[0] - part.args[1]
        elif isinstance(part, p.log1p):
            gap = 1 + part.args[0]
        elif isinstance(part, sp.Abs | sp.sign | sp.log | p.log_abs | sp.Pow):
            gap = part.args[0]
        else:
            continue
        if gap.has(y) and not gap.has(p.peak) and not (gap.is_positive or gap.is_negative):
            yield from (f for f in sp.Mul.make_args(gap) if f.has(y) and not f.is_Pow)


def _components(log_weight: sp.Expr, y: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the exponents in a mixture, since one may rise above the rest over a narrow range."""
    for part in sp.ordered(log_weight.atoms(p.peak, p.softplus, p.sigmoid, sp.exp)):
        for exponent in part.args:
            if exponent.count(y) > 1 and not exponent.has(p.peak):
                yield from (exponent,) if isinstance(part, p.peak) else (exponent, -exponent)


def _is_smooth(expression: sp.Basic, y: sp.Symbol) -> bool:
    """Whether there is no break, nor a peak so sharp that the values around it do not show it."""
    if not expression.has(y):
        return True
    whole_power = (
        isinstance(expression, sp.Pow) and expression.exp.is_Integer and expression.exp > 0
    )
    if whole_power or isinstance(
        expression, sp.Tuple | sp.Add | sp.Mul | p.times | sp.sin | sp.cos
    ):
        return all(_is_smooth(part, y) for part in expression.args)
    signs = [*_gaps(expression, y), *_components(expression, y)]
    return not signs and _envelope(expression, y) == expression


def _bends_one_way(log_weight: sp.Expr, y: sp.Symbol) -> bool:
    """Whether the second derivative keeps its sign between breaks, whatever the parameters."""
    try:
        bend = derivative(derivative(log_weight, y), y)
    except DeclarationError:
        return False
    factors = sp.Mul.make_args(sp.factor_terms(bend).as_independent(y, as_Add=False)[1])
    bases = (factor.base if factor.is_Pow else factor for factor in factors)
    return all(
        isinstance(base, sp.exp | p.sigmoid)
        or (isinstance(base, sp.polygamma) and base.args[0] == 1)
        or (base.is_polynomial(y) and not base.diff(y).has(y) and (base == y or base.is_positive))
        or not base.has(y)
        for base in bases
    )
