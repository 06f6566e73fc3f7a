"""The negative log-likelihood in η, with its gradient and Fisher information."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, simplest, size, tidy
from l20dsl.compiler.symbolic.calculus import component_gradient, component_jacobian, derivative
from l20dsl.compiler.symbolic.components import Total, per_component
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.gammas import with_stirling
from l20dsl.compiler.symbolic.links import Limit, compose, limits, link
from l20dsl.compiler.symbolic.normaliser import cumulant, log_h
from l20dsl.compiler.symbolic.saturation import Term, added, split
from l20dsl.compiler.symbolic.signs import Signs
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.declaration import Declaration, Shape

Vector = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Likelihood:
    """−log p(y | η) = loss + base, inside the `limits`.

    `curvature` is a diagonal followed by pairs of vectors whose outer products add to it. In an
    any-length family each vector has one entry, which stands for every component.
    """

    loss: sp.Expr
    gradient: Vector
    curvature: tuple[Vector, ...]
    base: sp.Expr
    limits: tuple[Limit, ...]
    terms: tuple[Term, ...]


def gradient_of(declaration: Declaration, value: sp.Expr, x: Sequence[sp.Symbol]) -> Vector:
    """Return the gradient in θ or in η, for a family of any shape."""
    if declaration.shape is Shape.ANY_LENGTH:
        return (component_gradient(value, x[0]),)
    return tuple(derivative(value, symbol) for symbol in x)


def is_affine(expression: sp.Expr, eta: Sequence[sp.Symbol]) -> bool:
    """Whether an expression is a constant plus a linear function of η."""
    if expression.is_Mul:
        varying = [factor for factor in expression.args if factor.has(*eta)]
        return len(varying) <= 1 and all(is_affine(factor, eta) for factor in varying)
    if expression.is_Add or isinstance(expression, Total):
        return all(is_affine(argument, eta) for argument in expression.args)
    return expression in eta or not expression.has(*eta)


@lru_cache(maxsize=256)
def likelihood(declaration: Declaration) -> Likelihood:
    """Derive what the fitting kernel computes."""
    eta, parts = formulas(declaration).eta, split(declaration)
    loss = added(parts.terms)
    base = parts.remainder - log_h(declaration)
    return Likelihood(
        loss=_zeros_win(loss, declaration),
        gradient=tuple(_zeros_win(g, declaration) for g in gradient_of(declaration, loss, eta)),
        curvature=tuple(
            tuple(_zeros_win(entry, declaration) for entry in vector)
            for vector in _information(declaration)
        ),
        base=with_stirling(min(multiplied_out(base), base, key=_number_of_symbols)),
        limits=limits(declaration),
        terms=parts.terms,
    )


def with_barrier(declaration: Declaration, weight: sp.Symbol) -> Likelihood:
    """Add −weight·Σ log g over the limits g > 0, with curvature weight·∇g∇gᵀ/g²."""
    plain, eta = likelihood(declaration), formulas(declaration).eta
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
    return Likelihood(loss, gradient, (diagonal, *pairs), plain.base, strict, plain.terms)


def _number_of_symbols(expression: sp.Expr) -> int:
    return sum(node.is_Symbol for node in sp.preorder_traversal(expression))


def _information(declaration: Declaration) -> tuple[Vector, ...]:
    """Return (∂θ/∂η)ᵀ(∂E[T]/∂η), which is the Fisher information and never mentions ∇²φ(θ)."""
    eta = formulas(declaration).eta
    theta, mean = tuple(map(stable, link(declaration).theta)), _mean(declaration)
    if declaration.shape is Shape.ANY_LENGTH:
        left, right = (component_jacobian(vector[0], eta[0]) for vector in (theta, mean))
        matrix = left.transposed_times(right)
        return ((matrix.diagonal,), *((entry,) for pair in matrix.pairs for entry in pair))

    def product(a: int, b: int) -> sp.Expr:
        slopes = ((derivative(t, eta[a]), mu) for t, mu in zip(theta, mean, strict=True))
        return simplest(sp.Add(*(s * derivative(mu, eta[b]) for s, mu in slopes if s != 0)))

    indices = range(len(eta))
    off_diagonal = {}
    for a in indices:
        for b in indices[:a]:
            orders = [(a, b)] if declaration.canonical else [(a, b), (b, a)]
            off_diagonal[a, b] = off_diagonal[b, a] = min((product(*o) for o in orders), key=size)
    curvature = [tuple(product(a, a) for a in indices)]
    for a in indices:
        row = tuple(off_diagonal.get((a, b), sp.S.Zero) for b in indices)
        if any(entry != 0 for entry in row):
            curvature += [tuple(sp.Integer(a == b) for b in indices), row]
    return tuple(curvature)


def _mean(declaration: Declaration) -> Vector:
    """Return E[T] in η, with the link cancelled against ∇φ where that shortens it."""
    if (stated := link(declaration).mean) is not None:
        return (stable(stated),)
    parts, phi = formulas(declaration), cumulant(declaration)
    theta = dict(zip(parts.theta, map(stable, link(declaration).theta), strict=True))
    direct = [tidy(g.xreplace(theta)) for g in gradient_of(declaration, stable(phi), parts.theta)]
    if all(is_affine(value, parts.eta) for value in theta.values()):
        return tuple(direct)
    textbook = (
        g.replace(p.expm1, lambda x: sp.exp(x) - 1)
        for g in gradient_of(declaration, phi, parts.theta)
    )
    cancelled = (stable(compose(declaration, g)) for g in textbook)
    return tuple(min(pair, key=size) for pair in zip(direct, cancelled, strict=True))


def _zeros_win(expression: sp.Expr, declaration: Declaration) -> sp.Expr:
    """Keep 0·∞ out of the products of an exponential in η with a factor that is exactly 0.

    Such a factor is a coefficient that some y makes 0, or one that decays like exp(−eˣ).
    """
    parts, signs = formulas(declaration), Signs(declaration)

    def grows(factor: sp.Expr) -> bool:
        return any(function.has(*parts.eta) for function in factor.atoms(sp.exp))

    def decays(factor: sp.Expr) -> bool:
        if isinstance(factor, sp.exp | p.sigmoid):
            return grows(factor.args[0])
        return isinstance(factor, p.gumbel_slope)

    def guard(product: sp.Expr) -> sp.Expr:
        fast, others = sp.sift(product.args, decays, binary=True)
        coefficient, varying = sp.Mul(*others).as_independent(*parts.eta, as_Add=False)
        if fast and grows(varying):
            varying = p.times(sp.Mul(*fast), varying)
        else:
            varying *= sp.Mul(*fast)
        vanishes = coefficient.has(*parts.y) and grows(varying) and not signs.sign(coefficient)
        return p.times(coefficient, varying) if vanishes else sp.Mul(coefficient, varying)

    return expression.replace(lambda part: part.is_Mul and grows(part), guard)
