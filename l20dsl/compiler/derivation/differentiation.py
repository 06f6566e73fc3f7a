"""A likelihood's gradient and curvature in η."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain

import sympy as sp

from l20dsl.compiler.derivation.likelihood import likelihood
from l20dsl.compiler.derivation.links import Limit, compose, has_affine_link, link
from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import simplest, size, tidy
from l20dsl.compiler.symbolic.calculus import (
    LowRank,
    component_gradient,
    component_jacobian,
    derivative,
)
from l20dsl.compiler.symbolic.components import Total, per_component
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.signs import Signs
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import moment
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

Vector = tuple[sp.Expr, ...]

# Past this length a derived Cov T is kept in whole rows, which one loop can copy.
_MOST_ENTRIES_APART = 6


@dataclass(frozen=True)
class SecondOrder:
    """What a kernel evaluates, inside the `limits`.

    `curvature` is the Fisher information of an exponential family, and the Hessian of any other
    loss. It is a diagonal followed by pairs of vectors whose outer products add to it. In an
    any-length family each vector has one entry, which stands for every component.
    """

    loss: sp.Expr
    gradient: Vector
    curvature: tuple[Vector, ...]
    limits: tuple[Limit, ...]

    @property
    def entries(self) -> list[sp.Expr]:
        """The loss, then the entries of the gradient, then those of the curvature."""
        return [self.loss, *self.gradient, *(e for vector in self.curvature for e in vector)]


def gradient_of(declaration: Declaration, value: sp.Expr, x: Sequence[sp.Symbol]) -> Vector:
    """Return the gradient in θ or in η, for a family of any shape."""
    if declaration.shape is Shape.ANY_LENGTH:
        return (component_gradient(value, x[0]),)
    return tuple(derivative(value, symbol) for symbol in x)


@lru_cache(maxsize=256)
def differentiated(declaration: Declaration) -> SecondOrder:
    """Differentiate a declaration's loss, or refuse one that Newton's method cannot minimise."""
    eta, derived = formulas(declaration).eta, likelihood(declaration)
    gradient = gradient_of(declaration, derived.loss, eta)
    if declaration.exponential:
        curvature = _information(declaration)
    elif declaration.shape is Shape.ANY_LENGTH:
        curvature = _from_low_rank(component_jacobian(gradient[0], eta[0]))
    else:
        curvature = _from_entries(lambda a, b: derivative(gradient[a], eta[b]), len(eta))
    _require_curvature(declaration, curvature)
    guard = _zeros_win(declaration)
    slopes, *bends = (tuple(map(guard, vector)) for vector in (gradient, *curvature))
    return SecondOrder(guard(derived.loss), slopes, tuple(bends), derived.limits)


def with_barrier(declaration: Declaration, weight: sp.Symbol) -> SecondOrder:
    """Add −weight·Σ log g over the limits g > 0, with curvature weight·∇g∇gᵀ/g²."""
    plain, eta = differentiated(declaration), formulas(declaration).eta
    loss, gradient = plain.loss, plain.gradient
    diagonal, *pairs = plain.curvature
    any_length = declaration.shape is Shape.ANY_LENGTH
    for limit in plain.limits:
        logarithm = sp.log(limit.margin)
        each = any_length and per_component(limit.margin)
        barrier = Total(logarithm) if each else logarithm
        slopes = gradient_of(declaration, barrier, eta)
        loss -= weight * barrier
        gradient = tuple(g - weight * slope for g, slope in zip(gradient, slopes, strict=True))
        if each:
            jacobian = component_jacobian(logarithm, eta[0])
            square = jacobian.transposed_times(jacobian)
            diagonal = (diagonal[0] + weight * square.diagonal,)
            pairs += [vector for u, v in square.pairs for vector in ((weight * u,), (v,))]
        elif any_length or sum(slope != 0 for slope in slopes) > 1:
            pairs += [tuple(weight * slope for slope in slopes), slopes]
        else:
            diagonal = tuple(d + weight * s**2 for d, s in zip(diagonal, slopes, strict=True))
    strict = tuple(Limit(limit.margin) for limit in plain.limits)
    return SecondOrder(loss, gradient, (diagonal, *pairs), strict)


def _require_curvature(declaration: Declaration, curvature: tuple[Vector, ...]) -> None:
    diagonal, *pairs = curvature
    names = {place: name for name, place in declaration.components.items()}
    for a, eta in enumerate(declaration.eta_names):
        products = (u[a] * v[a] for u, v in zip(pairs[::2], pairs[1::2], strict=True))
        if diagonal[a] == 0 and not any(product != 0 for product in products):
            raise DeclarationError(
                f"{declaration.name} has no curvature in {names.get(a, eta)}: it is linear between "
                "its corners, so Newton's method cannot fit it. Round them off, as in "
                "sqrt(x**2 + 0.01) for Abs(x), or for a robust fit use families.huber or student_t"
            )


def _from_low_rank(matrix: LowRank) -> tuple[Vector, ...]:
    return ((matrix.diagonal,), *((entry,) for pair in matrix.pairs for entry in pair))


def _from_entries(entry: Callable[[int, int], sp.Expr], m: int) -> tuple[Vector, ...]:
    """Lay out a symmetric matrix, of which `entry(a, b)` is asked only for b ≤ a."""
    lower = [[entry(a, b) for b in range(a + 1)] for a in range(m)]
    curvature = [tuple(lower[a][a] for a in range(m))]
    for a in range(m):
        row = (*lower[a][:a], sp.S.Zero, *(lower[b][a] for b in range(a + 1, m)))
        if any(value != 0 for value in row):
            curvature += [tuple(sp.Integer(a == b) for b in range(m)), row]
    return tuple(curvature)


def _information(declaration: Declaration) -> tuple[Vector, ...]:
    """Return (∂θ/∂η)ᵀ(∂E[T]/∂η), which is the Fisher information and never mentions ∇²φ(θ)."""
    eta = formulas(declaration).eta
    theta, mean = tuple(map(stable, link(declaration).theta)), _mean(declaration)
    if declaration.shape is Shape.ANY_LENGTH:
        left, right = (component_jacobian(vector[0], eta[0]) for vector in (theta, mean))
        return _from_low_rank(left.transposed_times(right))
    jacobian = [[(s, j) for j, t in enumerate(theta) if (s := derivative(t, x)) != 0] for x in eta]

    def product(a: int, b: int) -> sp.Expr:
        return simplest(sp.Add(*(s * derivative(mean[j], eta[b]) for s, j in jacobian[a])))

    def shorter(a: int, b: int) -> sp.Expr:
        either = a != b and not declaration.canonical
        return min(product(a, b), product(b, a), key=size) if either else product(a, b)

    if declaration.canonical and mean[0].has(moment) and len(eta) > _MOST_ENTRIES_APART:
        rows = (tuple(derivative(value, x) for x in eta) for value in mean)
        units = (tuple(sp.Integer(x == own) for x in eta) for own in eta)
        return ((sp.S.Zero,) * len(eta), *chain(*zip(units, rows, strict=True)))
    return _from_entries(shorter, len(eta))


def _mean(declaration: Declaration) -> Vector:
    """Return E[T] in η, with the link cancelled against ∇φ where that shortens it."""
    if (stated := link(declaration).mean) is not None:
        return (stable(stated),)
    parts, phi = formulas(declaration), cumulant(declaration)
    theta = dict(zip(parts.theta, map(stable, link(declaration).theta), strict=True))
    direct = [tidy(g.xreplace(theta)) for g in gradient_of(declaration, stable(phi), parts.theta)]
    if has_affine_link(declaration):
        return tuple(direct)
    textbook = (
        g.replace(p.expm1, lambda x: sp.exp(x) - 1)
        for g in gradient_of(declaration, phi, parts.theta)
    )
    cancelled = (stable(compose(declaration, g)) for g in textbook)
    return tuple(min(pair, key=size) for pair in zip(direct, cancelled, strict=True))


def _zeros_win(declaration: Declaration) -> Callable[[sp.Expr], sp.Expr]:
    """Return a rewriting that keeps 0·∞ out of products of an exponential in η with an exact 0.

    Such a factor is a coefficient that some y makes 0, or one that decays like exp(−eˣ).
    """
    parts, signs = formulas(declaration), Signs(declaration)

    @cache
    def grows(part: sp.Expr) -> bool:
        return part.has(*parts.eta) if isinstance(part, sp.exp) else any(map(grows, part.args))

    def decays(factor: sp.Expr) -> bool:
        if isinstance(factor, sp.exp | p.sigmoid):
            return grows(factor.args[0])
        return isinstance(factor, p.gumbel_slope)

    @cache
    def guarded(part: sp.Expr) -> sp.Expr:
        if not grows(part):
            return part
        part = part.func(*map(guarded, part.args))
        if not part.is_Mul:
            return part
        fast, others = sp.sift(part.args, decays, binary=True)
        coefficient, varying = sp.Mul(*others).as_independent(*parts.eta, as_Add=False)
        if fast and grows(varying):
            varying = p.times(sp.Mul(*fast), varying)
        else:
            varying *= sp.Mul(*fast)
        vanishes = coefficient.has(*parts.y) and grows(varying) and not signs.sign(coefficient)
        return p.times(coefficient, varying) if vanishes else sp.Mul(coefficient, varying)

    return guarded
