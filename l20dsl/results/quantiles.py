"""One response's fitted distribution on the normal scale: residuals and prediction intervals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy

from l20dsl import distribution
from l20dsl.dtypes import Floats
from l20dsl.engine.threads import cut
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

_DRAWS = 400  # for a y of several columns, which has no cdf
_INTERVAL_DRAWS = 2000
_CELLS = 1 << 24  # of the draws or the errors that are held at once
_SIDES: Any = "left", "right"
_STEP = 1e-3  # of a standard error, for a derivative
_FARTHEST = 7.0  # normal score, past which a probability rounds to 1


def residuals(tails: Sequence[Floats], censored: Any, rng: np.random.Generator) -> Floats:
    """Return Φ⁻¹(u), with u uniform between P(Y < y) and P(Y ≤ y), or past that if `censored`."""
    below, at, above = np.atleast_2d(*tails)
    u = rng.random(below.shape)
    lower = np.where(censored, below + at + u * above, below + u * at)
    upper = np.where(censored, (1 - u) * above, above + (1 - u) * at)
    return np.sign(upper - lower) * scipy.special.ndtri(np.minimum(lower, upper).clip(min=1e-300))


def baseline_tails(baseline: Floats, y: Any, eta: Floats) -> tuple[Floats, ...]:
    """`tails` under proportional hazards, with this cumulative hazard at η = 0."""
    times, hazards = baseline[0], np.append(0, baseline[1])
    before, after = (hazards[times.searchsorted(y, side)] * np.exp(eta) for side in _SIDES)
    return -np.expm1(-before), np.exp(-before) - np.exp(-after), np.exp(-after)


def interval(
    declaration: Declaration, z: float, eta: Floats, constants: Floats, A: Floats, V: Floats
) -> Floats:
    """Return the lower and upper limits for a new y, (2, columns, n), at normal scores of ∓z.

    V is the covariance of η's coefficients on A, (s, n). An error in η shifts the normal score of
    a limit by some d, so the limit goes out to a score of z·√(1 + var d). For a normal y that is
    the usual interval, and for any other it stays in the support.
    """
    if declaration.supports[0].kind in ("classes", "circle"):
        raise DeclarationError(f"the values of {declaration.name} have no order, so no interval")
    (m, n), s, limits = eta.shape, len(A), []
    several = declaration.shape is Shape.ANY_LENGTH or len(declaration.supports) > 1
    for rows in cut(n, 1 + n * m * (s * m + several * _INTERVAL_DRAWS) // _CELLS):
        halfway = (A.T[rows] @ V.reshape(s, -1)).reshape(-1, m, s, m)
        sizes, axes = np.linalg.eigh(np.einsum("najb,jn->nab", halfway, A[:, rows]))
        shifts = _STEP * (axes * np.sqrt(sizes.clip(min=0))[:, None]).T
        at = eta[:, rows], constants[:, rows] if constants.shape[1] == n else constants
        limits.append((_by_draws if several else _by_cdf)(declaration, z, *at, shifts))
    return np.concatenate(limits, axis=2)


@np.errstate(invalid="ignore")
def _by_draws(
    declaration: Declaration, z: float, eta: Floats, constants: Floats, shifts: Floats
) -> Floats:
    """`_by_cdf` for each of y's several columns, from simulated draws.

    Here var d is the variance that the error gives the log-density, for each component of η.
    """
    rng, count = np.random.default_rng(0), _INTERVAL_DRAWS
    draws = np.array([distribution.sample(declaration, eta, constants, rng) for _ in range(count)])
    errors = (rng.normal(size=len(eta)) @ shifts.swapaxes(0, 1) for _ in range(_DRAWS))
    logpdf = partial(distribution.logpdf, declaration, constants=constants)
    changes = [logpdf(y, eta + e) - logpdf(y, eta) for y, e in zip(draws, errors, strict=False)]
    variance = np.nan_to_num(np.var(changes, axis=0)) / (len(eta) * _STEP**2)
    shares = scipy.special.ndtr(np.outer([-z, z], np.sqrt(1 + variance)))
    draws.sort(axis=0)
    return np.take_along_axis(draws, (shares * count).astype(int).clip(max=count - 1)[:, None], 0)


def _by_cdf(
    declaration: Declaration, z: float, eta: Floats, constants: Floats, shifts: Floats
) -> Floats:
    """`interval`, where `shifts`, (m, m, n), are a small step along each axis of η's error."""
    limits = []
    for score in -z, z:
        y = distribution.quantile(declaration, scipy.special.ndtr(score), eta, constants)[None]
        at, *moved = (
            scipy.special.ndtri(
                distribution.cdf(declaration, y, eta + shift, constants).clip(1e-15, 1 - 1e-15)
            )
            for shift in (0, *shifts)
        )
        widened = score * np.sqrt(1 + np.square((moved - at) / _STEP).sum(axis=0))
        share = scipy.special.ndtr(widened.clip(-_FARTHEST, _FARTHEST))
        limits.append([distribution.quantile(declaration, share, eta, constants)])
    return np.array(limits)


def tails(
    declaration: Declaration, y: Floats, eta: Floats, constants: Floats, rng: np.random.Generator
) -> tuple[Floats, ...]:
    """Return P(Y < y), P(Y = y) and P(Y > y).

    Classes give one row. Where y has several columns, each is placed among simulated draws.
    """
    if declaration.supports[0].kind == "classes":
        mass, side = distribution.mean(declaration, eta, constants), np.arange(len(y))[:, None]
        side = np.sign(side - y.argmax(axis=0))
        return tuple((mass * (side == sign)).sum(axis=0) for sign in (-1, 0, 1))
    if len(y) == 1:
        return distribution.tails(declaration, y, eta, constants)
    below, above = np.zeros_like(y), np.zeros_like(y)
    for _ in range(_DRAWS):
        draw = distribution.sample(declaration, eta, constants, rng)
        below, above = below + (draw < y) / (_DRAWS + 1), above + (draw > y) / (_DRAWS + 1)
    return below, 1 - below - above, above
