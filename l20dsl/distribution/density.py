"""The log-density, from the fitting kernel."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.kernel import kernel_for
from l20dsl.distribution.members import Member, require_density, require_inside
from l20dsl.dtypes import Bools, Floats
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import rounding_tolerance


def logpdf(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return log p(y | η), (n,): −inf where y is outside the support, and NaN where y is NaN."""
    require_density(declaration, "density")
    member, support = require_inside(declaration, eta, constants), declaration.supports[0]
    result = np.where(np.isnan(y).any(axis=0), np.nan, -np.inf)
    with np.errstate(all="ignore"):
        rows = np.flatnonzero(_in_support(member, y))
    if len(rows):
        y, at, kernel = y[:, rows], member.rows(rows), kernel_for(declaration)
        y = y / support.size(y) if support.joint else y
        terms, base = kernel.prepare(y[None], at.constants[None])
        result[rows] = -(kernel.evaluate(at.eta, terms[0])[0] + base[0])
    return result


def _in_support(member: Member, y: Floats) -> Bools:
    first, named = member.supports[0], member.named
    if first.kind == "circle" and len(y) == 1:
        return np.isfinite(y[0])
    inside = np.all([s.contains(x, named) for s, x in zip(member.supports, y, strict=True)], 0)
    if first.joint:
        inside &= np.abs(first.size(y) - 1) <= rounding_tolerance(len(y))
    return inside
