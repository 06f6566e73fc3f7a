"""Distances between two members of a family, in closed form from φ.

Both are Bregman divergences, D(θ, δ) = φ(θ + δ) − φ(θ) − ∇φ(θ)·δ. KL(a‖b) is D(a, b − a), and the
Bhattacharyya distance, J = [φ(a) + φ(b)]/2 − φ(c) at the midpoint c, is the mean of D(c, a − c) and
D(c, b − c).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.distribution.layout import lay_out
from l20dsl.distribution.parameters import density_at
from l20dsl.errors import DataError
from l20dsl.family import Constants, Family
from l20dsl.kernels.compiler import cumulant_for
from l20dsl.kernels.functions import Cumulant
from l20dsl.kernels.interface import Floats, Ints
from l20dsl.language.declaration import Shape

_CANCELLED = 1e-4  # a difference this small beside its terms is found by integration instead
_BATCH = 256
_WHOLE = np.array([0.0, 1.0])
_HALVINGS = 0.5 ** np.arange(40, 0, -1)
_GRADED = np.concatenate(([0.0], _HALVINGS, 1 - _HALVINGS[-2::-1], [1.0]))


def hellinger2(
    family: Family, eta_a: ArrayLike, eta_b: ArrayLike, *, constants: Constants = None
) -> Floats:
    """Return the squared Hellinger distance, 1 − ∫√(f·g) = 1 − e^(−J), for each observation.

    The linear predictors broadcast against each other. A row of an n × d matrix is one observation,
    whose responses are independent, and so is an entry of a scalar family's vector. Both densities
    have the same constants, from `family.given` or `constants`.
    """
    return -np.expm1(-_by_observation(bhattacharyya, family, eta_a, eta_b, constants))


def kl(
    family: Family, eta_a: ArrayLike, eta_b: ArrayLike, *, constants: Constants = None
) -> Floats:
    """Return KL(a‖b) = E_a[log f_a/f_b] for each observation, laid out as in `hellinger2`."""
    return _by_observation(bregman, family, eta_a, eta_b, constants)


def bhattacharyya(cumulant: Cumulant, a: Floats, b: Floats, constants: Floats) -> Floats:
    """Return J, (n,), for natural parameters (m, n) and constants (c, n or 1)."""
    middle = a / 2 + b / 2
    return (bregman(cumulant, middle, a, constants) + bregman(cumulant, middle, b, constants)) / 2


def bregman(cumulant: Cumulant, a: Floats, b: Floats, constants: Floats) -> Floats:
    """Return D(a, b − a), with the shapes of `bhattacharyya`.

    Where the terms cancel, it is taken as ∫₀¹ (1 − s)·δᵀ∇²φ(a + s·δ)δ ds, which has none to cancel.
    """
    delta = b - a
    with np.errstate(over="ignore", invalid="ignore"):
        linear = cumulant.grad(a, constants) * delta
        terms = np.vstack((cumulant.phi(b, constants), -cumulant.phi(a, constants), -linear))
        value = terms.sum(axis=0)
        value[~delta.any(axis=0)] = 0
        rows = np.flatnonzero(
            ~(value >= _CANCELLED * np.abs(terms).sum(axis=0)) & delta.any(axis=0)
        )

        def integral(rows: Ints, edges: Floats, order: int) -> Floats:
            nodes, weights = np.polynomial.legendre.leggauss(order)
            widths = np.diff(edges)[:, None] / 2
            s, weights = (
                (edges[:-1, None] + widths * (nodes + 1)).ravel(),
                (widths * weights).ravel(),
            )
            theta = (a[:, rows, None] + delta[:, rows, None] * s).reshape(len(a), -1)
            held = constants[:, rows].repeat(len(s), 1) if constants.shape[1] > 1 else constants
            hessian = cumulant.hessian(theta, held).reshape(len(a), len(a), len(rows), len(s))
            along = np.einsum("an,abns,bn->ns", delta[:, rows], hessian, delta[:, rows])
            return np.nan_to_num(along, nan=np.inf, posinf=np.inf) @ (weights * (1 - s))

        if len(rows):
            value[rows] = integral(rows, _WHOLE, 5)
            # Far apart in a flat tail, the curvature is all near one end.
            rough = rows[~np.isclose(integral(rows, _WHOLE, 4), value[rows], rtol=1e-10, atol=0)]
            rough = np.union1d(rough, rows[value[rows] == 0])
            for first in range(0, len(rough), _BATCH):
                some = rough[first : first + _BATCH]
                value[some] = integral(some, _GRADED, 12)
    return np.maximum(value, 0)


def _by_observation(
    distance: Callable[[Cumulant, Floats, Floats, Floats], Floats],
    family: Family,
    eta_a: ArrayLike,
    eta_b: ArrayLike,
    constants: Constants,
) -> Floats:
    """Apply a distance between natural parameters, and add it up over each row's responses."""
    declaration, kernel = family.declaration, family.kernel
    try:
        pair = np.broadcast_arrays(eta_a, eta_b)
    except ValueError:
        shapes = f"{np.shape(eta_a)} and {np.shape(eta_b)}"
        raise DataError(f"eta_a and eta_b do not broadcast: {shapes}") from None
    a, b = (lay_out(declaration, {**family.fixed, **(constants or {})}, eta) for eta in pair)
    # A shift of no effect, as in a softmax, would only add terms that cancel.
    flat = kernel.null_space(len(a.eta))
    moved = b.eta - flat.T @ (flat @ (b.eta - a.eta))
    thetas = (density_at(declaration, eta, a.constants).theta for eta in (a.eta, moved))
    values = a.numbers(distance(cumulant_for(declaration), next(thetas), next(thetas), a.constants))
    several = a.stacked or (declaration.shape is Shape.SCALAR and len(a.batch) > 1)
    return values.sum(axis=-1) if several else values
