"""φ, as declared or as the log of a sum or integral over the support."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

import sympy as sp

from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.components import Total
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.gammas import with_rising_factorials
from l20dsl.compiler.symbolic.signs import ends
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable, stable_log
from l20dsl.compiler.symbolic.summation import Summation
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

MAX_POINTS = 2**20
"""The most points in a finite support over which φ is summed."""

# How far modes are sought in even steps: from 1e-9 to 1e9 on a half-line, which may be in any
# units, and to within e⁻⁸ of the width from each end of an interval.
_EVEN_LOG, _EVEN_LOGIT = 21, 8
_BREAKING = (sp.Abs, sp.sign, sp.floor, p.Indicator, p.maximum)


@lru_cache(maxsize=256)
def cumulant(declaration: Declaration) -> sp.Expr:
    """Return φ(θ), spelled but not yet stable."""
    parts = formulas(declaration)
    if parts.phi is not None:
        return spelled(parts.phi)
    if declaration.shape is not Shape.ANY_LENGTH:
        return _derived(declaration)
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
    # The tilt stands in for θ·T, so that a tail is not taken for a power law on h's evidence alone.
    tilt = sp.Dummy("theta", real=True) * parts.y[0]
    return with_rising_factorials(stable_log(spelled(parts.h)) + tilt, parts.y) - tilt


def _derived(declaration: Declaration) -> sp.Expr:
    """Return the sum or integral that defines φ where it is left out."""
    parts, supports = formulas(declaration), declaration.supports
    bounds = [ends(support, declaration) for support in supports]
    if any(support.atoms for support in supports):
        raise DeclarationError("phi cannot be derived on a support with atoms; declare it")
    if len(supports) > 1:
        if not all(support.discrete and support.bounded for support in supports):
            raise DeclarationError(
                "phi can be derived over several responses only if each has finitely many values"
            )
        return _enumeration(declaration, bounds)
    (y,), ((lo, hi),), discrete = parts.y, bounds, supports[0].discrete
    rough = sp.Tuple(*map(spelled, (parts.h, *parts.T)))
    breaks = [f for f in rough.atoms(*_BREAKING) if f.has(y)]
    if not discrete and (steps := [f for f in breaks if isinstance(f, sp.floor)]):
        raise DeclarationError(f"phi cannot be derived across the breaks of {steps[0]}")
    if discrete or breaks or (lo.is_infinite and hi.is_infinite):
        T = [stable(spelled(statistic)) for statistic in parts.T]
        return _tilted(declaration, "moments", y, log_h(declaration), T).over(lo, hi)
    # Changing variable before rewriting keeps log(y − lo) and log(hi − y) accurate at the ends.
    v = sp.Dummy("v", real=True)
    if lo.is_infinite or hi.is_infinite:
        value, stretch = (hi - sp.exp(v) if lo.is_infinite else lo + sp.exp(v)), sp.exp(v)
    else:
        value = lo + (hi - lo) / (1 + sp.exp(-v))
        stretch = (hi - lo) / ((1 + sp.exp(v)) * (1 + sp.exp(-v)))
    T = [stable(spelled(statistic).xreplace({y: value})) for statistic in parts.T]
    measure = stable_log(spelled(parts.h).xreplace({y: value}) * stretch)
    even = _EVEN_LOGIT if supports[0].bounded else _EVEN_LOG
    return replace(_tilted(declaration, "moments", v, measure, T), even=even).over(-sp.oo, sp.oo)


def _enumeration(declaration: Declaration, bounds: list[tuple[sp.Expr, sp.Expr]]) -> sp.Expr:
    """Number the points of a finite support, with each response as one digit."""
    index = sp.Dummy("index", nonnegative=True)
    values, count = {}, sp.S.One
    for y, (lo, hi) in zip(formulas(declaration).y, bounds, strict=True):
        base = hi - lo + 1
        # The half keeps a rounded quotient away from the integers.
        higher = sp.floor((index + sp.S.Half) / (count * base))
        values[y] = lo + sp.floor((index + sp.S.Half) / count) - base * higher
        count *= base
    if count.is_number and count > MAX_POINTS:
        raise DeclarationError(
            f"phi: the support has {int(count):,} points, and at most {MAX_POINTS:,} are summed; "
            "declare phi"
        )
    T = [stable(spelled(statistic)).xreplace(values) for statistic in formulas(declaration).T]
    summation = _tilted(declaration, "enumeration", index, log_h(declaration).xreplace(values), T)
    return summation.over(sp.S.Zero, count - 1)


def _tilted(
    declaration: Declaration, method: str, point: sp.Symbol, measure: sp.Expr, T: list[sp.Expr]
) -> Summation:
    theta = formulas(declaration).theta
    tilt = sp.Add(*(p.times(*pair) for pair in zip(theta, T, strict=True)))
    discrete = declaration.supports[0].discrete
    return Summation(method, point, discrete, measure + tilt, theta, tuple(T))
