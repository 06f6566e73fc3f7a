"""θ as a function of the linear predictor η, and the inequalities that limit η."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.inversion import invert
from l20dsl.compiler.symbolic.signs import Signs, ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.declaration import Declaration

_INVERSE_LINKS: Mapping[str, Callable[[sp.Expr], sp.Expr]] = {
    "identity": lambda eta: eta,
    "log": sp.exp,
    "inverse": lambda eta: 1 / eta,
    "sqrt": lambda eta: eta**2,
    "logit": lambda eta: 1 / (1 + sp.exp(-eta)),
    "probit": p.ndtr,
    "cloglog": lambda eta: 1 - sp.exp(-sp.exp(eta)),
}
_PROBABILITY_LINKS = ("logit", "probit", "cloglog")


class root(p.Primitive):
    """root(0, μ, *constants) is the θ at which φ'(θ) = μ, and root(1, …) is dθ/dμ there."""

    def partial(self, index: int) -> sp.Expr | None:
        return root(1, *self.args[1:]) if index == 1 and self.args[0] == 0 else None


@dataclass(frozen=True)
class Link:
    """θ(η) in textbook form, defined where the `conditions` are positive.

    `mean` is E[T] as a function of η, where a named link states it.
    """

    theta: tuple[sp.Expr, ...]
    conditions: tuple[sp.Expr, ...] = ()
    mean: sp.Expr | None = None


@dataclass(frozen=True)
class Limit:
    """The inequality margin > 0, or margin ≥ 0 if it is `closed`."""

    margin: sp.Expr
    closed: bool = False


@lru_cache(maxsize=256)
def link(declaration: Declaration) -> Link:
    """Return the declaration's θ(η): η itself, its `theta=`, or its named link worked out."""
    parts = formulas(declaration)
    if declaration.link is not None:
        return _named_link(declaration, declaration.link)
    theta = tuple(map(spelled, parts.theta_of_eta or parts.eta))
    return Link(theta, tuple(dict.fromkeys(g for value in theta for g in must_be_positive(value))))


def must_be_positive(part: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the arguments of logarithms and roots, each as 1 where a condition switches it off."""
    if isinstance(part, p.choose):
        condition, a, b = part.args
        yield from (p.choose(condition, g, 1) for g in must_be_positive(a))
        yield from (p.choose(condition, 1, g) for g in must_be_positive(b))
    elif isinstance(part, p.times):
        off = p.equal(part.args[0], 0)
        yield from (p.choose(off, 1, g) for g in must_be_positive(part.args[1]))
    elif not isinstance(part, p.Flat):
        if isinstance(part, sp.log | p.log1p) or (part.is_Pow and not part.exp.is_integer):
            yield part.args[0] + int(isinstance(part, p.log1p))
        on = sp.Mul(*(f for f in part.args if part.is_Mul and isinstance(f, p.Indicator)))
        yield from (p.choose(on, g, 1) for inner in part.args for g in must_be_positive(inner))


def is_affine(expression: sp.Expr, eta: Sequence[sp.Symbol]) -> bool:
    """Whether an expression is a constant plus a linear function of η."""
    if expression.is_Mul:
        varying = [factor for factor in expression.args if factor.has(*eta)]
        return len(varying) <= 1 and all(is_affine(factor, eta) for factor in varying)
    if expression.is_Add or isinstance(expression, Total):
        return all(is_affine(argument, eta) for argument in expression.args)
    return expression in eta or not expression.has(*eta)


def has_affine_link(declaration: Declaration) -> bool:
    """Whether it is an exponential family whose θ is affine in η."""
    eta = formulas(declaration).eta
    return declaration.exponential and all(
        is_affine(stable(theta), eta) for theta in link(declaration).theta
    )


def compose(declaration: Declaration, expression: sp.Expr) -> sp.Expr:
    """Substitute θ(η) for θ."""
    theta = formulas(declaration).theta
    return expression.xreplace(dict(zip(theta, link(declaration).theta, strict=True)))


def domain(declaration: Declaration, of_eta: bool = False) -> tuple[Limit, ...]:
    """Return the declared inequalities in stable form, in θ or else in η."""
    parts = formulas(declaration)
    margins = (compose(declaration, g) if of_eta else g for g in map(spelled, parts.margins))
    return tuple(
        Limit(stable(margin), relation.rel_op in ("<=", ">="))
        for margin, relation in zip(margins, parts.domain, strict=True)
    )


@lru_cache(maxsize=256)
def limits(declaration: Declaration) -> tuple[Limit, ...]:
    """Return the inequalities in η, less those that are proven to hold for every η."""
    signs, eta = Signs(declaration), formulas(declaration).eta
    implied = (Limit(stable(g)) for g in link(declaration).conditions)
    found: dict[sp.Expr, Limit] = {}
    for limit in (*implied, *domain(declaration, of_eta=True)):
        margin = bare_margin(limit.margin, signs)
        if margin.has(*eta) and not margin.has(root) and not signs.positive(margin):
            found.setdefault(margin, Limit(margin, limit.closed))
    return tuple(found.values())


def bare_margin(margin: sp.Expr, signs: Signs) -> sp.Expr:
    """Return a simpler expression of the same sign, which a logarithmic barrier can use."""
    sign, unsigned = 1, []
    for factor in sp.Mul.make_args(margin):
        if known := signs.sign(factor):
            sign *= known
        else:
            unsigned.append(factor)
    if len(unsigned) == 1:
        (factor,) = unsigned
        if isinstance(factor, p.expm1) or (factor.is_Pow and factor.exp.is_odd):
            return bare_margin(sign * factor.args[0], signs)
        if factor.is_Pow and factor.exp.is_even and sign > 0:
            return sp.S.One
    return sign * sp.Mul(*unsigned)


def factored_statistics(declaration: Declaration) -> list[tuple[sp.Expr, sp.Expr]]:
    """Return each component of T as a constant factor and the rest, whose mean a link is of."""
    parts = formulas(declaration)
    return [sp.factor_terms(spelled(T)).as_independent(*parts.y, as_Add=False) for T in parts.T]


def _named_link(declaration: Declaration, name: str) -> Link:
    parts = formulas(declaration)
    (y,), (theta,), (eta,) = parts.y, parts.theta, parts.eta
    ((scale, statistic),) = factored_statistics(declaration)
    lo, hi = ends(declaration.supports[0], declaration)
    mean = _INVERSE_LINKS[name](eta)
    if name in _PROBABILITY_LINKS:
        mean = _stretched(mean, (statistic.xreplace({y: end}) for end in (lo, hi)))
    conditions = (eta,) if name == "sqrt" else ()

    target = sp.Dummy(real=True)
    inverse = invert(derivative(stable(cumulant(declaration)), theta), theta, scale * target)
    if inverse is None:
        if statistic == y and parts.h is not None:
            conditions += tuple(gap for gap in (mean - lo, hi - mean) if not gap.has(sp.oo))
        return Link((root(0, scale * mean, *parts.constants),), conditions, scale * mean)
    value, *needed = (e.xreplace({target: mean}) for e in (inverse.value, *inverse.conditions))
    return Link((value,), (*conditions, *needed), scale * mean)


def _stretched(probability: sp.Expr, extremes: Iterable[sp.Expr]) -> sp.Expr:
    """Map (0, 1) onto the range of the statistic, if that is finite."""
    lo, hi = extremes
    if lo == hi or not (lo.is_finite and hi.is_finite) or (hi - lo).has(p.Primitive):
        return probability
    lo, hi = (hi, lo) if (hi - lo).is_negative else (lo, hi)
    return lo + (hi - lo) * probability
