"""Draws from a family, by its own sampler or by one that needs only its density."""

from __future__ import annotations

import numpy as np

from l20dsl.distribution.density import Density
from l20dsl.distribution.parameters import density_at, require_density
from l20dsl.distribution.rejection import choose, draw
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Declaration, Shape


def sample(
    declaration: Declaration, eta: Floats, constants: Floats, rng: np.random.Generator
) -> Floats:
    """Return one draw for each row, (columns, n). Classes come as one-hot columns."""
    require_density(declaration, "sampler")
    density = density_at(declaration, eta, constants)
    result = np.empty((len(density.supports), eta.shape[1]))
    if not result.size:
        return result
    with np.errstate(all="ignore"):
        if declaration.sampler is not None:
            result[:] = _from_sampler(density, rng)
        elif density.enumerable:
            for rows, states, log_mass in density.enumerate():
                result[:, rows] = states[:, choose(log_mass, rng)]
        elif len(density.supports) == 1:
            result[0] = draw(density.line(), density.effort.nodes, rng)
        else:
            raise DeclarationError(
                f"the support of {declaration.name} is neither one-dimensional nor small enough "
                "to list, so it needs sampler=, a function (theta, rng, **constants)"
            )
    _leave_open_ends(density, result)
    return result


def _from_sampler(density: Density, rng: np.random.Generator) -> Floats:
    """Call a declared sampler, which puts the rows first, as its author would."""
    declaration = density.declaration
    assert declaration.sampler is not None
    columns, n = len(density.supports), density.theta.shape[1]
    theta = density.theta[0] if declaration.shape is Shape.SCALAR else density.theta.T
    constants = np.broadcast_to(density.constants, (len(density.constants), n))
    named = dict(zip(declaration.constant_names, constants, strict=True))
    try:
        draws = np.asarray(declaration.sampler(theta.copy(), rng, **named), dtype=np.float64)
    except ValueError as error:
        raise DataError(f"the sampler of {declaration.name} failed: {error}") from error
    if draws.shape != (n, columns) and (draws.shape != (n,) or columns > 1):
        raise DeclarationError(
            f"sampler: given theta of shape {theta.shape}, it must return a draw for each row, "
            f"of shape {(n,) if columns == 1 else (n, columns)}, not {draws.shape}"
        )
    return draws.reshape(n, columns).T


def _leave_open_ends(density: Density, draws: Floats) -> None:
    """Move a draw that was rounded onto an open end to the nearest float inside, in place."""
    for support, column in zip(density.supports, draws, strict=True):
        ends = density.limits(support)
        for end, other, closed in zip(ends, ends[::-1], support.closed, strict=True):
            if not closed:
                on = column == end
                column[on] = np.nextafter(end[on], other[on])
