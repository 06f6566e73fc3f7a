"""The log-density and the distribution function."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from l20dsl.compiler.kernel import CompiledKernel
from l20dsl.compiler.registry import kernel_for
from l20dsl.distribution.density import Density
from l20dsl.distribution.lines import Line
from l20dsl.distribution.parameters import density_at, require_density
from l20dsl.distribution.quadrature import log_integral
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import rounding_tolerance

_BLURRED = 1e9


def checked_kernel(
    declaration: Declaration, given: Mapping[str, float] | None = None
) -> CompiledKernel:
    """Return the family's kernel. The declaration is checked unless the disk cache accepts it."""

    def run_check() -> None:
        from l20dsl.distribution.check import check

        check(declaration, given)

    return kernel_for(declaration, on_first_compile=run_check)


def logpdf(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return log p(y | η), (n,): −inf where y is outside the support, and NaN where y is NaN."""
    require_density(declaration, "density")
    density = density_at(declaration, eta, constants)
    result = np.where(np.isnan(y).any(axis=0), np.nan, -np.inf)
    with np.errstate(all="ignore"):
        inside = _in_support(density, y)
        if declaration.supports[0].joint:
            y = y / y.sum(axis=0)
    rows = np.flatnonzero(inside)
    result[rows] = _from_kernel(declaration, y[:, rows], eta, density.constants, rows)
    return result


def cdf(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return P(Y ≤ y | η), (n,), on a one-dimensional support. A circle is cut at ±π.

    y is (n,) or (1, n). The mass on each side of y is found apart, so both tails are accurate.
    """
    require_density(declaration, "distribution function")
    density = density_at(declaration, eta, constants)
    if len(density.supports) > 1:
        raise DeclarationError(f"{declaration.name} is multivariate, so it has no cdf")
    line = density.line()
    y = np.broadcast_to(np.ravel(y), line.lo.shape)
    if declaration.supports[0].kind == "circle":
        y = np.where(np.abs(y) > np.pi, (y + np.pi) % (2 * np.pi) - np.pi, y)
    cut = np.floor(y) if line.discrete else y
    result = np.where(np.isnan(y), np.nan, cut >= line.hi)
    rows = np.flatnonzero((cut < line.hi) & (cut + line.discrete > line.lo))

    def split(line: Line, rows: Ints) -> Floats:
        """Store the share of the mass that is below the cut, and return the log of the whole."""
        sides = (line.lo[rows], cut[rows]), (cut[rows] + line.discrete, line.hi[rows])
        below, above = (
            log_integral(line.between(rows, *ends, discrete=line.discrete), density.effort)
            for ends in sides
        )
        whole = np.logaddexp(below, above)
        result[rows] = np.exp(below - whole)
        return whole

    def stable(rows: Ints, points: Floats) -> Floats:
        each, points = np.broadcast_arrays(rows[:, None], points)
        flat = _from_kernel(
            declaration, points.reshape(1, -1), eta, density.constants, each.ravel()
        )
        return flat.reshape(points.shape)

    with np.errstate(all="ignore"):
        # As log h + θ·T, a Gaussian far from zero is a difference of huge numbers. The kernel
        # is slower, but it takes that difference by algebra.
        blurred = np.abs(split(line, rows)) > _BLURRED
        if declaration.phi is not None and not line.discrete:
            split(replace(line, log_density=stable), rows[blurred])
    return result


def _in_support(density: Density, y: Floats) -> Bools:
    named = dict(zip(density.declaration.constant_names, density.constants, strict=True))
    first = density.supports[0]
    if first.kind == "circle" and len(y) == 1:
        return np.isfinite(y[0])
    inside = np.all([s.contains(x, named) for s, x in zip(density.supports, y, strict=True)], 0)
    return (
        inside & (np.abs(y.sum(axis=0) - 1) <= rounding_tolerance(len(y)))
        if first.joint
        else inside
    )


def _from_kernel(
    declaration: Declaration, y: Floats, eta: Floats, constants: Floats, rows: Ints
) -> Floats:
    """Return the log-density of y, (columns, r), at those rows of η and the constants."""
    if not len(rows):
        return np.empty(0)
    kernel = checked_kernel(declaration)
    if constants.shape[1] > 1:
        constants = constants.take(rows, axis=1)
    terms, base = kernel.prepare(np.ascontiguousarray(y)[None], constants[None])
    loss = kernel.evaluate(eta.take(rows, axis=1), terms[0])[0]
    return -(loss + base[0])
