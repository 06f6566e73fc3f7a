"""Draws from a family, by its own sampler or by one that needs only its density."""

from __future__ import annotations

import numpy as np

from l20dsl.distribution import cubature
from l20dsl.distribution.line import inverted, is_line
from l20dsl.distribution.members import Member, require_density, require_inside
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Declaration, Shape

_FEW_VALUES = 100  # on a line, more are cheaper to search than to list


def sample(
    declaration: Declaration, eta: Floats, constants: Floats, rng: np.random.Generator
) -> Floats:
    """Return one draw for each row, (columns, n). Classes come as one-hot columns."""
    require_density(declaration, "sampler")
    member, line = require_inside(declaration, eta, constants), is_line(declaration)
    result, root = np.empty((len(member.supports), member.n)), member.root
    if not member.n:
        return result
    if member.supports[0].kind == "tallies":
        member.totals()
    with np.errstate(all="ignore"):
        most = _FEW_VALUES if line else cubature.MAX_NODES
        if member.is_root and root.declaration.sampler is not None:
            result[:] = _from_sampler(root, rng)
        elif member.is_root and (listed := cubature.listed(root, most)):
            y, batches = listed
            result[:] = y[:, np.concatenate([_choose(shares, rng) for shares in batches])]
        elif line:
            result[0] = inverted(member, rng.random(member.n))
        else:
            raise DeclarationError(
                f"the support of {declaration.name} is neither one-dimensional nor small enough "
                "to list, so it needs sampler=, a function (theta, rng, **constants)"
            )
    _leave_open_ends(member, result)
    return result


def _choose(shares: Floats, rng: np.random.Generator) -> np.ndarray:
    reached = shares.cumsum(axis=1)
    return (reached > rng.random((len(shares), 1)) * reached[:, -1:]).argmax(axis=1)


def _from_sampler(root: Member, rng: np.random.Generator) -> Floats:
    """Call a declared sampler, which puts the rows first, as its author would."""
    declaration = root.declaration
    assert declaration.sampler is not None
    columns, n = len(root.supports), root.n
    theta = root.theta[0] if declaration.shape is Shape.SCALAR else root.theta.T
    try:
        draws = np.asarray(declaration.sampler(theta.copy(), rng, **root.named), dtype=np.float64)
    except ValueError as error:
        raise DataError(f"the sampler of {declaration.name} failed: {error}") from error
    if draws.shape != (n, columns) and (draws.shape != (n,) or columns > 1):
        raise DeclarationError(
            f"sampler: given theta of shape {theta.shape}, it must return a draw for each row, "
            f"of shape {(n,) if columns == 1 else (n, columns)}, not {draws.shape}"
        )
    return draws.reshape(n, columns).T


def _leave_open_ends(member: Member, draws: Floats) -> None:
    """Move a draw that was rounded onto an open end to the nearest float inside, in place."""
    for support, column in zip(member.supports, draws, strict=True):
        ends = member.limits(support)
        for end, other, closed in zip(ends, ends[::-1], support.closed, strict=True):
            if not closed:
                on = (column == end) & ~np.isin(column, support.atoms)
                column[on] = np.nextafter(end[on], other[on])
