"""Probabilities and quantiles of a family on a line. A circle is cut at ±π.

Whatever its combinators, such a family is some atoms, and between them its root's density times
a factor. So the line is cut into cells at the atoms, and nothing here names a combinator.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from l20dsl.distribution.members import Member, require_density, require_inside
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.combinators import Censored
from l20dsl.language.declaration import Declaration, Shape

_TIE = 1e-12  # a probability this near to a step of the distribution function is on it


class Cells(NamedTuple):
    """A partition of the line, with each field (2·atoms + 1, n). Odd cells are the atoms.

    In an even cell, y has the root's distribution on the values from `lo` to `hi`.
    """

    lo: Floats
    hi: Floats
    mass: Floats


def cdf(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return P(Y ≤ y | η), (n,), for y of shape (n,) or (1, n)."""
    member = _on_line(declaration, eta, constants, "cdf")
    return member.probability(-np.inf, _points(member, y))


def survival(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return P(Y > y | η), which keeps its digits far in the upper tail."""
    member = _on_line(declaration, eta, constants, "survival function")
    return member.probability(_after(_points(member, y)), np.inf)


def tails(
    declaration: Declaration, y: Floats, eta: Floats, constants: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return P(Y < y), P(Y = y) and P(Y > y). A value past a censoring limit is at that limit."""
    member = _on_line(declaration, eta, constants, "cdf")
    y = _points(member, y)
    for step in declaration.combinators:
        if isinstance(step, Censored):
            y = np.clip(y, *(member.named.get(end, end) for end in (step.lo, step.hi)))  # type: ignore[arg-type]
    holds = declaration.atoms or declaration.supports[0].discrete
    at = member.probability(y, y) if holds else np.where(np.isnan(y), np.nan, 0.0)
    return member.probability(-np.inf, _before(y)), at, member.probability(_after(y), np.inf)


def quantile(declaration: Declaration, p: Any, eta: Floats, constants: Floats) -> Floats:
    """Return the least y at which P(Y ≤ y | η) ≥ p, (n,). p is between 0 and 1, and may be (n,)."""
    member = _on_line(declaration, eta, constants, "quantiles")
    p = np.broadcast_to(np.asarray(p, np.float64), member.n)
    if not ((p > 0) & (p < 1)).all():
        raise DataError("a quantile's probability must be between 0 and 1")
    return inverted(member, p)


def inverted(member: Member, p: Floats) -> Floats:
    """Return the quantiles of a member: find the cell, and then the share of it."""
    lo, hi, mass = cells(member, atoms(member))
    reached, each = mass.cumsum(axis=0), np.arange(member.n)
    p = p * reached[-1]
    cell = ((reached >= p * (1 - _TIE)) & (mass > 0)).argmax(axis=0)
    lo, hi, mass, reached = (field[cell, each] for field in (lo, hi, mass, reached))
    result, rows = lo.copy(), np.flatnonzero(lo < hi)
    share = np.clip((p - (reached - mass))[rows] / mass[rows], 0, 1)
    if len(rows):
        result[rows] = member.root.rows(rows).over("quantile", lo[rows], hi[rows], share)[0]
    if not (found := np.isfinite(result) & (mass > 0)).all():
        raise DataError(f"row {found.argmin()}: floats cannot resolve its distribution")
    return result


def atoms(member: Member) -> Floats:
    """Return the points with a probability of their own, (atoms, n). Ordered levels all are."""
    declaration = member.declaration
    listed = range(len(declaration.cuts) + 1) if declaration.ordered else declaration.atoms
    points = [member.named[x] if isinstance(x, str) else x for x in listed]
    return np.reshape([np.broadcast_to(x, member.n) for x in points], (len(points), member.n))


def cells(member: Member, points: Floats) -> Cells:
    """Cut the line at some points, (k, n), which include the atoms."""
    points, ends = np.sort(points, axis=0).repeat(2, axis=0), np.full((1, member.n), np.inf)
    lo, hi = np.vstack([-ends, points]), np.vstack([points, ends])
    repeated, discrete = lo[:-1:2] == hi[:-1:2], member.declaration.supports[0].discrete
    lo[2::2], hi[:-1:2] = _after(lo[2::2]), _before(hi[:-1:2])
    mass = np.ones_like(lo)
    if len(points):
        spans = zip([-np.inf, *lo[1:]], [*hi[:-1], np.inf], strict=True)
        mass[:] = [member.probability(*span) for span in spans]
        mass[1::2][repeated] = 0.0
        lo[2::2], hi[:-1:2] = (lo[2::2], hi[:-1:2]) if discrete else (points[::2], points[::2])
    layer: Declaration | None = member.declaration
    while layer is not None:
        least, most = member.limits(layer.body)
        lo[::2], hi[::2] = np.maximum(lo[::2], least), np.minimum(hi[::2], most)
        layer = layer.base
    if discrete:
        lo[::2], hi[::2] = np.ceil(lo[::2]), np.floor(hi[::2])
    return Cells(lo + 0.0, hi + 0.0, np.where(lo > hi, 0.0, mass))


def is_line(declaration: Declaration) -> bool:
    """Whether y is one number."""
    return len(declaration.supports) == 1 and declaration.shape is not Shape.ANY_LENGTH


def _on_line(declaration: Declaration, eta: Floats, constants: Floats, wanted: str) -> Member:
    require_density(declaration, wanted)
    if not is_line(declaration):
        raise DeclarationError(f"{declaration.name} is multivariate, so it has no {wanted}")
    return require_inside(declaration, eta, constants)


def _points(member: Member, y: Floats) -> Floats:
    y = np.broadcast_to(np.ravel(y), member.n)
    if member.declaration.supports[0].kind == "circle":
        return np.where(np.abs(y) > np.pi, (y + np.pi) % (2 * np.pi) - np.pi, y)
    return y


def _before(y: Floats) -> Floats:
    return np.nextafter(y, -np.inf)


def _after(y: Floats) -> Floats:
    return np.nextafter(y, np.inf)
