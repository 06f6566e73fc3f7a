"""From the linear predictor η to the natural parameter θ, within the domain."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.registry import cumulant_for
from l20dsl.distribution.density import Density, in_domain
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Declaration

_LARGEST = 1e300


def density_at(declaration: Declaration, eta: Floats, constants: Floats) -> Density:
    """Return the density at η, or name the first row that is outside the domain."""
    theta = eta = np.ascontiguousarray(eta, dtype=np.float64)
    constants = np.ascontiguousarray(constants, dtype=np.float64)
    if not declaration.canonical:
        # A link may overflow where the distribution has long since reached its limit.
        theta = np.clip(cumulant_for(declaration).theta(eta, constants), -_LARGEST, _LARGEST)
    inside = np.isfinite(eta).all(axis=0) & in_domain(declaration, theta, constants)
    refuse_outside(declaration, eta, ~inside)
    return Density(declaration, theta, constants)


def refuse_outside(declaration: Declaration, eta: Floats, outside: Bools) -> None:
    """Raise a `DataError` for the first row that is marked as outside the domain."""
    if outside.any():
        row = outside.argmax()
        limits = [*declaration.domain]
        if declaration.link:
            limits.append(f"{declaration.link} link")
        raise DataError(
            f"row {row} has eta = {show(eta[:, row])}, which is outside the domain of "
            f"{declaration.name}"
            + (f" ({', '.join(limits)})" if limits else "")
            + ("" if declaration.canonical else ", or rounds onto its edge")
        )


def require_density(declaration: Declaration, wanted: str) -> None:
    """Refuse a quasi-likelihood, naming what was `wanted` of it."""
    if declaration.h is None:
        raise DeclarationError(
            f"{declaration.name} is a quasi-likelihood, declared without h, so it has no {wanted}"
        )


def show(values: Floats) -> str:
    """Write a point for a message: a number, or a tuple of them."""
    numbers = ", ".join(f"{value:.6g}" for value in values)
    return numbers if len(values) == 1 else f"({numbers})"
