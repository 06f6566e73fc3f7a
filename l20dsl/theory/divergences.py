"""Distances between distributions: in closed form from φ where there is one, or else by `overlap`.

Within an exponential family, both are Bregman divergences, D(θ, δ) = φ(θ + δ) − φ(θ) − ∇φ(θ)·δ.
KL(a‖b) is D(a, b − a), and the Bhattacharyya distance, J = [φ(a) + φ(b)]/2 − φ(c) at the
midpoint c, is the mean of D(c, a − c) and D(c, b − c).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.compiler.functions import Cumulant
from l20dsl.distribution.layout import lay_out
from l20dsl.distribution.members import Member, require_inside
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.family import Constants, Family
from l20dsl.theory.overlap import log_affinity, relative_entropy

_CANCELLED = 1e-7  # a difference this small beside its terms is found by integration instead
_ROUNDING = 1e-14  # of a sum, beside its terms
_NODES = 8


def hellinger2(
    family: Family, eta_a: ArrayLike, eta_b: ArrayLike, *, constants: Constants = None
) -> Floats:
    """Return the squared Hellinger distance, 1 − ∫√(f·g) = 1 − e^(−J), for each observation.

    The linear predictors broadcast against each other. A row of an n × d matrix is one observation,
    whose responses are independent, and so is an entry of a scalar family's vector. Both densities
    have the same constants, from `family.given` or `constants`.
    """
    return -np.expm1(-_by_observation(bhattacharyya_between, family, eta_a, eta_b, constants))


def kl(
    family: Family, eta_a: ArrayLike, eta_b: ArrayLike, *, constants: Constants = None
) -> Floats:
    """Return KL(a‖b) = E_a[log f_a/f_b] for each observation, laid out as in `hellinger2`."""
    return _by_observation(_divergence, family, eta_a, eta_b, constants)


def bhattacharyya_between(a: Member, b: Member) -> Floats:
    """Return J = −log ∫√(f·g) for each row of two members, of any families and constants."""
    if not _share_phi(a, b):
        return -log_affinity(a, b)
    return bhattacharyya(Cumulant(a.root.declaration), a.theta, b.theta, a.root.constants)


def _divergence(a: Member, b: Member) -> Floats:
    if not _share_phi(a, b):
        return relative_entropy(a, b)
    return bregman(Cumulant(a.root.declaration), a.theta, b.theta, a.root.constants)


def _share_phi(a: Member, b: Member) -> bool:
    """Whether both are in one exponential family. A quasi-likelihood has only this distance."""
    if not (a.is_root and b.is_root and a.root.declaration.exponential):
        return False
    f, g = (member.root.declaration.with_link("canonical").key for member in (a, b))
    return f == g and bool((a.root.constants == b.root.constants).all())


def bhattacharyya(cumulant: Cumulant, a: Floats, b: Floats, constants: Floats) -> Floats:
    """Return J, (n,), for natural parameters (m, n) and constants (c, n or 1)."""
    middle = a / 2 + b / 2
    terms = [cumulant.phi(end, constants) / 2 for end in (a, b)]
    terms.append(-cumulant.phi(middle, constants))
    return _mean_bregman(cumulant, middle, [a, b], constants, np.array(terms))


def bregman(cumulant: Cumulant, a: Floats, b: Floats, constants: Floats) -> Floats:
    """Return D(a, b − a), with the shapes of `bhattacharyya`."""
    with np.errstate(over="ignore", invalid="ignore"):
        linear = cumulant.grad(a, constants) * (b - a)
    terms = np.vstack((cumulant.phi(b, constants), -cumulant.phi(a, constants), -linear))
    return _mean_bregman(cumulant, a, [b], constants, terms)


def _mean_bregman(
    cumulant: Cumulant, start: Floats, ends: list[Floats], constants: Floats, terms: Floats
) -> Floats:
    """Return the mean of D(start, end − start) over the ends, which is the sum of `terms`.

    Where the terms cancel, quadrature supplies the digits that they lose. It is poor over a long
    way in a flat tail, so it is used only where it agrees with the sum to within rounding.
    """
    apart = np.any([end != start for end in ends], axis=(0, 1))
    with np.errstate(over="ignore", invalid="ignore"):
        value, size = np.where(apart, terms.sum(axis=0), 0), np.abs(terms).sum(axis=0)
        rows = np.flatnonzero(apart & ~(value >= _CANCELLED * size))
        if len(rows):
            held = constants[:, rows] if constants.shape[1] > 1 else constants
            fine = np.mean([_integral(cumulant, start[:, rows], b[:, rows], held) for b in ends], 0)
            poor = np.abs(fine - value[rows]) > _ROUNDING * size[rows]
            value[rows[~poor]] = fine[~poor]
    return np.maximum(value, 0)


def _integral(cumulant: Cumulant, a: Floats, b: Floats, constants: Floats) -> Floats:
    """Return D(a, δ) as ∫₀¹ (1 − s)·δᵀ∇²φ(a + s·δ)δ ds, where δ = b − a."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    delta, total = b - a, np.zeros(a.shape[1])
    for s, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        hessian = cumulant.hessian(a + s * delta, constants).reshape(len(a), len(a), -1)
        total += weight * (1 - s) * np.einsum("an,abn,bn->n", delta, hessian, delta)
    return np.where(np.isnan(total), np.inf, total)


def _by_observation(
    distance: Callable[[Member, Member], Floats],
    family: Family,
    eta_a: ArrayLike,
    eta_b: ArrayLike,
    constants: Constants,
) -> Floats:
    """Apply a distance, and add it up over each row's responses."""
    try:
        pair = np.broadcast_arrays(eta_a, eta_b)
    except ValueError:
        shapes = f"{np.shape(eta_a)} and {np.shape(eta_b)}"
        raise DataError(f"eta_a and eta_b do not broadcast: {shapes}") from None
    family = family.sized(width=pair[0].shape[-1] if pair[0].ndim else 1)
    declaration, kernel = family.declaration, family.kernel
    a, b = (lay_out(declaration, {**family.fixed, **(constants or {})}, eta) for eta in pair)
    # A shift of no effect, as in a softmax, would only add terms that cancel.
    flat = kernel.null_space(len(a.eta))
    moved = b.eta - flat.T @ (flat @ (b.eta - a.eta))
    members = [require_inside(declaration, eta, a.constants) for eta in (a.eta, moved)]
    values = a.numbers(np.where((a.eta == moved).all(axis=0), 0.0, distance(*members)))
    several = a.stacked or (declaration.elementwise and len(a.batch) > 1)
    return values.sum(axis=-1) if several else values
