"""What is proven about a likelihood. False, None or nothing always means "not proven"."""

from __future__ import annotations

import math
from itertools import product

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, simplest
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import per_component
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.likelihood import is_affine, likelihood
from l20dsl.compiler.symbolic.links import bare_margin, link, root
from l20dsl.compiler.symbolic.normaliser import cumulant, moment
from l20dsl.compiler.symbolic.saturation import Term
from l20dsl.compiler.symbolic.signs import Signs, ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.declaration import Declaration, Shape

_MOST_POINTS_LISTED = 64


def is_quadratic(declaration: Declaration) -> bool:
    """Whether the loss is ½·a·(η − z)² on all the reals, with a free of y."""
    parts, derived = formulas(declaration), likelihood(declaration)
    if declaration.shape is Shape.ANY_LENGTH or len(parts.eta) > 1 or derived.limits:
        return False
    if len(derived.terms) != 1:
        return False
    coefficient, function, _ = derived.terms[0]
    squared = function.is_Pow and function.exp == 2 and is_affine(function.base, parts.eta)
    return bool(squared) and not coefficient.has(*parts.y)


def dispersion(declaration: Declaration) -> tuple[int, float] | None:
    """Return (i, power) if constant i only scales a quadratic loss, as a ∝ c^(−power)."""
    if not is_quadratic(declaration) or declaration.h is None:
        return None
    derived = likelihood(declaration)
    a, square, _ = derived.terms[0]
    for index, c in enumerate(formulas(declaration).constants):
        power = simplest(-c * derivative(a, c) / a)
        scales = c.is_positive and power.is_number and power != 0 and not square.has(c)
        if scales and multiplied_out(c * derivative(derived.base, c) - power / 2) == 0:
            return index, float(power)
    return None


def is_convex(declaration: Declaration) -> bool:
    """Whether θ is affine in η, or else each term is convex on a domain that is a polyhedron."""
    eta, derived = formulas(declaration).eta, likelihood(declaration)
    if all(is_affine(stable(theta), eta) for theta in link(declaration).theta):
        return True
    return all(is_affine(limit.margin, eta) for limit in derived.limits) and all(
        _is_convex_term(term, declaration) for term in derived.terms
    )


def _is_convex_term(term: Term, declaration: Declaration) -> bool:
    eta, function = formulas(declaration).eta, term.function
    if is_affine(function, eta):
        return True
    bend = 0
    if isinstance(function, sp.exp | sp.log | p.Primitive) and len(function.args) == 1:
        bend = {sp.exp: 1, sp.log: -1}.get(function.func) or function.bend
    elif function.is_Pow and function.exp.is_even and function.exp > 0:
        bend = 1
    signs = Signs(declaration)
    return (
        bool(bend)
        and is_affine(function.args[0], eta)
        and (signs.nonnegative(bend * term.coefficient))
    )


def may_cancel(declaration: Declaration) -> bool:
    """Whether the loss has a pole or logarithm that is not proven to stay out of the domain.

    That is how a removable singularity looks when no rule has removed it.
    """
    eta, derived, signs = formulas(declaration).eta, likelihood(declaration), Signs(declaration)
    if derived.loss.has(moment, root):
        return False
    margins = {limit.margin for limit in derived.limits}
    for part in derived.loss.atoms(sp.Pow, sp.log, p.log_abs, p.log1p, p.log1mexp):
        if part.is_Pow and part.exp.is_Integer and part.exp > 0:
            continue
        distance = bare_margin(part.args[0] + int(isinstance(part, p.log1p)), signs)
        if distance.has(*eta) and margins.isdisjoint((distance, -distance)):
            return True
    return False


def null_directions(declaration: Declaration) -> list[list[float]]:
    """Return directions of η along which the likelihood is constant, since v·T is.

    For an any-length family the only candidate is [[1]], which stands for all ones.
    """
    parts = formulas(declaration)
    theta = [stable(value) for value in link(declaration).theta]
    if not all(is_affine(value, parts.eta) for value in theta):
        return []
    jacobian = sp.Matrix([[derivative(value, eta) for eta in parts.eta] for value in theta])
    if declaration.shape is Shape.ANY_LENGTH:
        return [[1.0]] if _shifts_freely(declaration) and not per_component(jacobian[0]) else []
    if len(theta) == 1 or jacobian.free_symbols:
        return []
    constraints = _variations(declaration) * jacobian
    directions = [[float(entry) for entry in v] for v in constraints.nullspace()]
    if not directions and declaration.canonical and _shifts_freely(declaration):
        return [[1.0] * len(theta)]
    return directions


def _shifts_freely(declaration: Declaration) -> bool:
    """Whether φ(θ + c·1) − φ(θ) is free of θ, which means that ΣT is constant."""
    theta, c = formulas(declaration).theta, sp.Dummy(real=True)
    phi = cumulant(declaration)

    def pulled_out(part: sp.Expr) -> sp.Expr:
        if isinstance(part, sp.exp):
            shift, rest = multiplied_out(part.args[0]).as_independent(*theta, as_Add=True)
            return sp.exp(shift) * sp.exp(rest)
        (argument,) = part.args
        shift, rest = sp.factor_terms(argument).as_independent(*theta, as_Add=False)
        return sp.log(shift) + sp.log(rest)

    def normal(expression: sp.Expr) -> sp.Expr:
        return expression.replace(lambda part: isinstance(part, sp.exp | sp.log), pulled_out)

    shifted = phi.xreplace({symbol: symbol + c for symbol in theta})
    return not multiplied_out(normal(shifted) - normal(phi)).has(*theta)


def _variations(declaration: Declaration) -> sp.Matrix:
    """Return a matrix of numbers whose null vectors v make v·T constant on the support."""
    parts = formulas(declaration)
    bounds = [ends(support, declaration) for support in declaration.supports]
    listable = all(s.discrete and s.bounded and not s.constants for s in declaration.supports)
    if listable and math.prod(hi - lo + 1 for lo, hi in bounds) <= _MOST_POINTS_LISTED:
        points = product(*(map(sp.Integer, range(lo, hi + 1)) for lo, hi in bounds))
        table = [[T.xreplace(dict(zip(parts.y, y, strict=True))) for T in parts.T] for y in points]
        values = sp.Matrix(table)
        if all(value.is_Rational for value in values):
            return values - sp.ones(values.rows, 1) * values[0, :]
    weights = [multiplied_out(stable(spelled(T))).as_coefficients_dict() for T in parts.T]
    monomials = {monomial for weight in weights for monomial in weight if monomial.has(*parts.y)}
    rows = [[weight.get(monomial, 0) for weight in weights] for monomial in sp.ordered(monomials)]
    return sp.Matrix(rows)
