"""φ, its gradient and its Hessian in plain sympy, for people to read and manipulate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.calculus import LowRank, component_gradient, component_jacobian
from l20dsl.compiler.symbolic.components import Total, length
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.signs import ends
from l20dsl.compiler.symbolic.spelling import total
from l20dsl.language.declaration import Declaration, Shape


@dataclass(frozen=True)
class Derivatives:
    """Expressions for a scalar family, and a column and a matrix for a fixed vector.

    For any length, `grad` is the entry for the component `theta`, and `hessian` is the entry for
    the components `theta_a` and `theta_b`. A derived φ holds an unevaluated sum or integral.
    """

    phi: sp.Expr
    grad: sp.Expr | sp.ImmutableMatrix
    hessian: sp.Expr | sp.ImmutableMatrix


@lru_cache(maxsize=256)
def derivatives(declaration: Declaration) -> Derivatives:
    """Differentiate φ as it was declared."""
    parts = formulas(declaration)
    if declaration.shape is Shape.ANY_LENGTH:
        return _over_components(declaration)
    phi = _defining_sum(declaration) if parts.phi is None else parts.phi
    grad = sp.ImmutableMatrix([phi.diff(theta) for theta in parts.theta])
    hessian = grad.jacobian(parts.theta)
    if declaration.shape is Shape.SCALAR:
        return Derivatives(phi, grad[0], hessian[0])
    return Derivatives(phi, grad, hessian)


def _defining_sum(declaration: Declaration) -> sp.Expr:
    parts = formulas(declaration)
    tilt = sp.Add(*(theta * T for theta, T in zip(parts.theta, parts.T, strict=True)))
    value = parts.h * sp.exp(tilt)
    for y, support in zip(parts.y, declaration.supports, strict=True):
        over = sp.Sum if support.discrete else sp.Integral
        value = over(value, (y, *ends(support, declaration)))
    return sp.log(value)


@lru_cache(maxsize=256)
def low_rank_hessian(declaration: Declaration) -> LowRank:
    """Return the Hessian of an any-length family."""
    (theta,) = formulas(declaration).theta
    matrix = component_jacobian(component_gradient(cumulant(declaration), theta), theta)
    return LowRank(_plain(matrix.diagonal), tuple((_plain(u), _plain(v)) for u, v in matrix.pairs))


def _over_components(declaration: Declaration) -> Derivatives:
    parts, phi, matrix = formulas(declaration), cumulant(declaration), low_rank_hessian(declaration)
    (theta,), (a, b) = parts.theta, sp.symbols("a b", integer=True)

    def at(index: sp.Symbol, entry: sp.Expr) -> sp.Expr:
        closed = {reduction: reduction for reduction in entry.atoms(total)}
        return entry.xreplace({theta: sp.Symbol(f"theta_{index}", real=True), **closed})

    hessian = sp.KroneckerDelta(a, b) * at(a, matrix.diagonal)
    hessian += sp.Add(*(at(a, u) * at(b, v) for u, v in matrix.pairs))
    declared = _plain(phi) if parts.phi is None else parts.phi
    return Derivatives(declared, _plain(component_gradient(phi, theta)), hessian)


def _plain(expression: sp.Expr) -> sp.Expr:
    """Write out the few functions of ours that differentiating a declared formula brings in."""
    return (
        expression.replace(Total, total)
        .xreplace({length: total(1)})
        .replace(p.expm1, lambda x: sp.exp(x) - 1)
        .replace(p.sigmoid, lambda x: 1 / (1 + sp.exp(-x)))
        .replace(p.ndtr, lambda x: sp.erfc(-x / sp.sqrt(2)) / 2)
    )
