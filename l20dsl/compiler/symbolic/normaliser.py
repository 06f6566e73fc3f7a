"""φ, as declared or as the log of a sum or integral over the support."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.gammas import with_rising_factorials
from l20dsl.compiler.symbolic.signs import ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable, stable_log
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

MAX_POINTS = 2**20
"""The most points in a finite support over which φ is summed."""

Method = Literal["finite", "series", "line", "pieces"]


class moment(p.Primitive):
    """moment(m, k, *θ, *constants) is entry k of (φ, E[T], Cov[T] by rows), found numerically."""

    def partial(self, index: int) -> sp.Expr | None:
        m, k, *parameters = self.args
        a = index - 2
        return moment(m, 1 + k * m + a, *parameters) if 0 <= a < m and k <= m else None


@dataclass(frozen=True)
class Summation:
    """How φ is found: exp(`log_weight`) is summed or integrated over `point`.

    "finite" and "series" sum over the integers between two `edges`, "pieces" integrates between
    each edge and the next, and "line" integrates over all the reals.
    """

    method: Method
    point: sp.Symbol
    edges: tuple[sp.Expr, ...]
    log_weight: sp.Expr
    T: tuple[sp.Expr, ...]


@lru_cache(maxsize=256)
def cumulant(declaration: Declaration) -> sp.Expr:
    """Return φ(θ), spelled but not yet stable."""
    parts = formulas(declaration)
    if parts.phi is not None:
        return spelled(parts.phi)
    if declaration.shape is not Shape.ANY_LENGTH:
        return moment(len(parts.theta), 0, *parts.theta, *parts.constants)
    (y,), (theta,), (T,), h = parts.y, parts.theta, parts.T, spelled(parts.h)
    if declaration.supports[0].kind != "classes" or spelled(T).has(Total) or h.has(y):
        raise DeclarationError(
            "phi cannot be derived over any number of components; declare it, or use a tuple of "
            "supports"
        )
    off, on = (spelled(T.xreplace({y: sp.Integer(value)})) for value in (0, 1))
    return sp.log(h) + Total(off * theta) + sp.log(Total(sp.exp((on - off) * theta)))


def log_h(declaration: Declaration) -> sp.Expr:
    """Return a stable log h(y), which is 0 for a quasi-likelihood."""
    parts = formulas(declaration)
    if parts.h is None:
        return sp.S.Zero
    return with_rising_factorials(stable_log(spelled(parts.h)), parts.y)


def summation(declaration: Declaration) -> Summation:
    """Return the sum or integral that defines φ where it is left out."""
    parts, supports = formulas(declaration), declaration.supports
    bounds = [ends(support, declaration) for support in supports]
    if all(support.discrete and support.bounded for support in supports):
        return _enumeration(declaration, bounds)
    if len(supports) > 1:
        raise DeclarationError(
            "phi can be derived over several responses only if each has finitely many values"
        )
    (y,), ((lo, hi),) = parts.y, bounds
    if supports[0].discrete:
        return _summation(declaration, "series", y, (lo, hi), {})
    kinks = [k for k in _kinks(declaration) if sp.true not in (k <= lo, k >= hi)]
    if kinks or (lo.is_infinite and hi.is_infinite):
        return _summation(declaration, "pieces", y, (lo, *(kinks or [sp.S.Zero]), hi), {})
    # Changing variable before rewriting keeps log(y − lo) and log(hi − y) accurate at the ends.
    v = sp.Dummy("v", real=True)
    if lo.is_infinite or hi.is_infinite:
        value, stretch = (hi - sp.exp(v) if lo.is_infinite else lo + sp.exp(v)), sp.exp(v)
    else:
        value = lo + (hi - lo) / (1 + sp.exp(-v))
        stretch = (hi - lo) / ((1 + sp.exp(v)) * (1 + sp.exp(-v)))
    return _summation(declaration, "line", v, (), {y: value}, stretch)


def _enumeration(declaration: Declaration, bounds: list[tuple[sp.Expr, sp.Expr]]) -> Summation:
    """Number the points of a finite support, with each response as one digit."""
    index = sp.Dummy("index", nonnegative=True)
    values, count = {}, sp.S.One
    for y, (lo, hi) in zip(formulas(declaration).y, bounds, strict=True):
        base = hi - lo + 1
        # The half keeps a rounded quotient away from the integers.
        higher = sp.floor((index + sp.S.Half) / (count * base)) if len(bounds) > 1 else 0
        values[y] = lo + sp.floor((index + sp.S.Half) / count) - base * higher
        count *= base
    if count.is_number and count > MAX_POINTS:
        raise DeclarationError(
            f"phi: the support has {int(count):,} points, and at most {MAX_POINTS:,} are summed; "
            "declare phi"
        )
    return _summation(declaration, "finite", index, (sp.S.Zero, count - 1), values)


def _summation(
    declaration: Declaration,
    method: Method,
    point: sp.Symbol,
    edges: tuple[sp.Expr, ...],
    values: dict[sp.Symbol, sp.Expr],
    stretch: sp.Expr = sp.S.One,
) -> Summation:
    parts = formulas(declaration)
    if method == "line":
        T = tuple(stable(spelled(statistic).xreplace(values)) for statistic in parts.T)
        measure = stable_log(spelled(parts.h).xreplace(values) * stretch)
    else:
        T = tuple(stable(spelled(statistic)).xreplace(values) for statistic in parts.T)
        measure = log_h(declaration).xreplace(values)
    tilt = sp.Add(*(p.times(theta, t) for theta, t in zip(parts.theta, T, strict=True)))
    return Summation(method, point, edges, measure + tilt, T)


def _kinks(declaration: Declaration) -> list[sp.Expr]:
    """Return in order the values of y at which h or T jumps or has a corner."""
    parts = formulas(declaration)
    (y,) = parts.y
    rough = sp.Tuple(*map(spelled, (parts.h, *parts.T)))
    kinks = set()
    for function in rough.atoms(sp.Abs, sp.sign, sp.floor, p.Indicator, p.maximum):
        gap = function.args[0] - sp.Add(*function.args[1:])
        if not gap.has(y):
            continue
        if isinstance(function, sp.floor) or not gap.is_polynomial(y) or gap.diff(y).has(y):
            raise DeclarationError(f"phi cannot be derived across the breaks of {function}")
        kinks.add(-gap.xreplace({y: sp.S.Zero}) / gap.diff(y))
    if len(kinks) > 1 and not all(kink.is_number for kink in kinks):
        raise DeclarationError("phi cannot be derived across several breaks that constants move")
    return sorted(kinks)
