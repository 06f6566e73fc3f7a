"""What is proven about a likelihood. False, None or nothing always means "not proven"."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import sympy as sp

from l20dsl.compiler.derivation.likelihood import likelihood, root_likelihood
from l20dsl.compiler.derivation.links import (
    bare_margin,
    compose,
    has_affine_link,
    is_affine,
    link,
    root,
)
from l20dsl.compiler.derivation.normaliser import cumulant
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, simplest
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.components import Total, per_component
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.signs import Signs, ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import moment
from l20dsl.language.combinators import Hurdle, Truncated
from l20dsl.language.declaration import Declaration, Shape

_MOST_POINTS_LISTED = 64


def is_quadratic(declaration: Declaration) -> bool:
    """Whether the loss is ½·a·(η − z)² on all the reals, with a > 0 free of y."""
    parts, derived = formulas(declaration), likelihood(declaration)
    if declaration.shape is Shape.ANY_LENGTH or declaration.width > 1 or derived.limits:
        return False
    a, square = derived.loss.as_independent(*parts.eta, as_Add=False)
    squared = square.is_Pow and square.exp == 2 and is_affine(square.base, parts.eta)
    if not squared or (a * derivative(square.base, parts.eta[0])).has(*parts.y):
        return False
    return has_affine_link(declaration) or Signs(declaration).positive(a)


def dispersion(declaration: Declaration) -> tuple[int, float] | None:
    """Return (i, power) if constant i only scales a quadratic loss, as a ∝ c^(−power)."""
    if not is_quadratic(declaration) or not declaration.has_density:
        return None
    parts, derived = formulas(declaration), likelihood(declaration)
    a, square = derived.loss.as_independent(*parts.eta, as_Add=False)
    for index, c in enumerate(parts.constants):
        power = simplest(-c * derivative(a, c) / a)
        scales = c.is_positive and power.is_number and power != 0 and not square.has(c)
        if scales and multiplied_out(c * derivative(derived.base, c) - power / 2) == 0:
            return index, float(power)
    return None


def is_convex(declaration: Declaration) -> bool:
    """Whether θ is affine in η, or else the loss is built of convex parts on a polyhedron.

    Taking values out of the support of an exponential family leaves an exponential family. The
    logistic, normal and Gumbel densities are log-concave, so their intervals' masses are (Prékopa).
    """
    if declaration.ordered:
        return has_affine_link(declaration.root) or declaration.root.link is not None
    restricted = all(isinstance(step, Truncated | Hurdle) for step in declaration.combinators)
    if restricted and has_affine_link(declaration.root):
        return True
    eta, derived = formulas(declaration).eta, likelihood(declaration)
    polyhedron = all(is_affine(limit.margin, eta) for limit in derived.limits)
    return polyhedron and _bends(derived.loss, 1, eta, Signs(declaration))


def _bends(part: sp.Expr, way: int, eta: Sequence[sp.Symbol], signs: Signs) -> bool:
    """Whether an expression is convex in η (`way` is 1) or concave (−1), by composition."""
    if is_affine(part, eta):
        return True
    if part.is_Add or isinstance(part, Total):
        return all(_bends(term, way, eta, signs) for term in part.args)
    if isinstance(part, p.choose) and not part.args[0].has(*eta):
        return all(_bends(branch, way, eta, signs) for branch in part.args[1:])
    if part.is_Mul or isinstance(part, p.times):
        varying, free = sp.sift(part.args, lambda factor: factor.has(*eta), binary=True)
        sign = len(varying) == 1 and signs.sign(sp.Mul(*free), strict=False)
        return bool(sign) and _bends(varying[0], way * sign, eta, signs)
    if isinstance(part, sp.exp | p.expm1 | p.softplus):
        return way > 0 and _bends(part.args[0], way, eta, signs)
    bend = 0
    if isinstance(part, sp.log | p.Primitive) and len(part.args) == 1:
        bend = getattr(part, "bend", -1)
    elif isinstance(part, sp.Abs | sp.cosh) or (part.is_Pow and part.exp.is_even and part.exp > 0):
        bend = 1
    return bend == way and is_affine(part.args[0], eta)


def may_cancel(declaration: Declaration) -> bool:
    """Whether the loss has a pole or logarithm that is not proven to stay out of the domain.

    That is how a removable singularity looks when no rule has removed it. Combinators add none.
    """
    eta, derived = formulas(declaration).eta, root_likelihood(declaration)
    if likelihood(declaration).loss.has(moment, root):
        return False
    margins, signs = {limit.margin for limit in derived.limits}, Signs(declaration.root)
    for part in derived.loss.atoms(sp.Pow, sp.log, p.log_abs, p.log1p, p.log1mexp):
        if part.is_Pow and part.exp.is_Integer and part.exp > 0:
            continue
        distance = bare_margin(part.args[0] + int(isinstance(part, p.log1p)), signs)
        if distance.has(*eta) and not any(_keeps_sign(distance, g, eta, signs) for g in margins):
            return True
    return False


def _keeps_sign(value: sp.Expr, margin: sp.Expr, eta: Sequence[sp.Symbol], signs: Signs) -> bool:
    """Whether a value is a·margin + b, with no zero where the margin is positive."""
    if value in (margin, -margin):
        return True
    value = value.replace(p.peak, lambda *_: sp.S.Zero)  # a shift that only scales it
    x = next(symbol for symbol in eta if margin.has(symbol))
    if (a := simplest(derivative(value, x) / derivative(margin, x))).has(*eta):
        return False
    b = multiplied_out(value - a * margin)
    return b == 0 or (not b.has(*eta) and signs.sign(a) * signs.sign(b) > 0)


def null_directions(declaration: Declaration) -> list[list[float]]:
    """Return directions of η along which the likelihood is constant, as where v·T is.

    For an any-length family the only candidate is [[1]], which stands for all ones.
    """
    if declaration.base:
        modelled = [0.0] * (declaration.width - declaration.root.width)
        return [direction + modelled for direction in null_directions(declaration.root)]
    parts = formulas(declaration)
    if not declaration.exponential:
        several = declaration.width > 1 or declaration.shape is Shape.ANY_LENGTH
        free = several and _shift(compose(declaration, spelled(parts.logpdf)), parts.eta) == 0
        return [[1.0] * declaration.width] if free else []
    if not has_affine_link(declaration):
        return []
    theta = [stable(value) for value in link(declaration).theta]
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


def _shift(expression: sp.Expr, theta: Sequence[sp.Symbol]) -> sp.Expr:
    """Return f(θ + c·1) − f(θ), in which whatever the rules can cancel has cancelled."""
    c = sp.Dummy(real=True)

    def pulled_out(part: sp.Expr) -> sp.Expr:
        if isinstance(part, sp.exp):
            shift, rest = multiplied_out(part.args[0]).as_independent(*theta, as_Add=True)
            return sp.exp(shift) * sp.exp(rest)
        (argument,) = part.args
        shift, rest = sp.factor_terms(argument).as_independent(*theta, as_Add=False)
        return sp.log(shift) + sp.log(rest)

    def apart(summand: sp.Expr) -> sp.Expr:
        return sp.Add(*map(Total, sp.Add.make_args(multiplied_out(summand))))

    def normal(value: sp.Expr) -> sp.Expr:
        value = value.replace(lambda part: isinstance(part, sp.exp | sp.log), pulled_out)
        return value.replace(Total, apart)

    shifted = expression.xreplace({symbol: symbol + c for symbol in theta})
    return multiplied_out(normal(shifted) - normal(expression))


def _shifts_freely(declaration: Declaration) -> bool:
    """Whether φ(θ + c·1) − φ(θ) is free of θ, which means that ΣT is constant."""
    theta = formulas(declaration).theta
    return not _shift(cumulant(declaration), theta).has(*theta)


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
