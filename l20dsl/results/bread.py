"""The sandwich's bread: the inverse Hessians of b responses, on the estimates that are free."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate
from l20dsl.engine.threads import interruptible

_SINGULAR = 1e-13  # an eigenvalue this small, of a Hessian with a unit diagonal, is rounding
_ENDED = 1e-2  # the information on a constant that has run to the end of its range


class Bread(NamedTuple):
    """A Hessian's inverse with the shared constants held, and how they move the rest."""

    held: Floats  # (b, P, P)
    flat: Floats  # (b, P, f), directions of size 1 that diverge or are not identified, or zeros
    response: Floats  # (b, P, shared), of the estimates to the shared constants
    profile: Floats  # (shared, shared), these responses' information on them


def bread(
    H: Floats, diverging: Floats, block: Block, estimate: Estimate, columns: Columns, ridge: float
) -> Bread:
    """Invert the Hessians of −loglik, (b, P, P), orthogonally to the family's null space.

    That space and the `diverging` directions, (b, P, f), have no curvature, so giving them some
    changes no other. A coefficient on a bound, or a constant at the end of its range, counts as
    known.
    """
    b, m, s = estimate.coef.shape
    size, entering = m * s, block.entering(s)
    H = H + block.totals[:, None, None] * diverging @ diverging.mT
    H[~np.isfinite(H)] = 0
    diagonal = np.einsum("bii->bi", H)
    diagonal[:, :size] += ridge * np.tile(np.arange(s) >= columns.intercept, m)
    if size and len(block.null_space):
        null = np.kron(block.null_space, np.eye(s)[block.sliding(s)])
        H[:, :size, :size] += diagonal[:, :size].mean(axis=1)[:, None, None] * (null.T @ null)
    bounded = (on_limits(estimate.coef, columns.limits) & entering).reshape(b, size)
    ended = np.hstack((bounded, diagonal[:, size:] <= _ENDED * estimate.edge[:, None]))
    shared = np.array([False] * size + [constant.shared for constant in block.unknown], bool)
    enters = np.append(entering, np.ones(len(block.unknown), bool))
    steep, flat = interruptible(10 * H.size * H.shape[1], _axes, H, enters & ~shared & ~ended)
    flat = np.concatenate((flat, diverging), axis=2)
    flat /= np.abs(flat).max(axis=1, initial=1e-300, keepdims=True)

    for axes in (steep, flat) if len(block.null_space) else ():
        along = block.null_space @ axes[:, :size].reshape(b, m, s * axes.shape[2])
        along *= block.sliding(s).repeat(axes.shape[2])
        axes[:, :size] -= (block.null_space.T @ along).reshape(b, size, axes.shape[2])
    steep[ended] = 0
    held = steep @ steep.mT
    response = (np.eye(H.shape[1])[:, shared] - held @ H[..., shared]) * ~ended[:, None, shared]
    return Bread(held, flat, response, (response.mT @ H @ response).sum(axis=0))


def on_limits(coef: Floats, limits: Floats | None) -> Bools:
    """Return which standardised coefficients, (q, m, s), a bound holds."""
    if limits is None:
        return np.zeros(coef.shape, bool)
    return (coef <= limits[0]) | (coef >= limits[1])


def _axes(H: Floats, free: Bools) -> tuple[Floats, Floats]:
    """Return the directions among the free estimates that have curvature, and the flat ones.

    The first are conjugate, with a curvature of 1, so their outer products sum to H's inverse.
    """
    diagonal = np.einsum("bii->bi", H)
    unit = (free / np.sqrt(np.where(diagonal > 0, diagonal, 1)))[..., None]
    scaled, P = H * unit * unit.mT + np.eye(H.shape[1]) * ~free[:, None], H.shape[1]
    # No eigenvalue exceeds P, and none is below the reciprocal of the inverse's trace.
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore"):
        steep = np.linalg.inv(np.linalg.cholesky(scaled).mT)
        if (np.einsum("bij,bij->b", steep, steep) * _SINGULAR * P**1.5 < 1).all():
            return steep * unit, steep[..., :0]
    sizes, axes = np.linalg.eigh(scaled)
    flat = sizes <= (_SINGULAR * sizes.max(axis=1, initial=1) * free.sum(axis=1) ** 0.5)[:, None]
    axes *= unit
    steep = axes / np.sqrt(np.where(flat, np.inf, sizes))[:, None]
    return steep, (axes * flat[:, None])[..., flat.any(axis=0)]
