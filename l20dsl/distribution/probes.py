"""Points at which to test a declaration: ordinary constants, and θ inside the domain."""

from __future__ import annotations

import math

import numpy as np

from l20dsl.distribution.density import components, evaluator, in_domain
from l20dsl.dtypes import Floats
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import Support

_CANDIDATES = 4000
_SEARCH_STEPS = 100


def ordinary_constants(declaration: Declaration, rng: np.random.Generator) -> Floats:
    """Return values, (c, 1), that leave every support nonempty and are never just 0 or 1."""
    for _ in range(_SEARCH_STEPS):
        named = {name: _ordinary(support, rng) for name, support in declaration.constants}
        if all(lo < hi for lo, hi in (s.limits(named) for s in declaration.supports)):
            break
    return np.array(list(named.values()), dtype=np.float64).reshape(-1, 1)


def _ordinary(support: Support, rng: np.random.Generator) -> float:
    step = float(rng.integers(2, 8)) if support.discrete else round(rng.uniform(1.2, 3.5), 2)
    if support.bounded and not support.discrete:
        return support.lo + (support.hi - support.lo) * step / 4.3
    if math.isfinite(support.lo):
        return min(support.lo + step, support.hi)
    return support.hi - step if math.isfinite(support.hi) else step


def interior_points(
    declaration: Declaration, width: int, constants: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Return up to `count` values of θ in the domain, (width, count), from its middle outwards.

    With a `theta=` formula they are values that it takes, since a fit can reach no others.
    """
    centre = np.zeros((width, 1))
    farthest = 6 if declaration.theta else 200
    for _ in range(2):
        scales = np.geomspace(0.2, farthest, _CANDIDATES)
        points = _natural(declaration, centre + _steps(scales, width, rng), constants)
        inside = in_domain(declaration, points, constants) & (np.abs(points) < 1e12).all(axis=0)
        if inside.sum() >= count:
            break
        centre = _deepest(declaration, centre, constants, rng)
    else:
        near = centre + _steps(np.geomspace(1e-6, 0.2, _CANDIDATES), width, rng)
        points = np.hstack([_natural(declaration, near, constants), points])
        inside = in_domain(declaration, points, constants) & (np.abs(points) < 1e12).all(axis=0)
    found = np.flatnonzero(inside)
    return points[:, found[np.linspace(0, len(found) - 1, min(count, len(found))).astype(int)]]


def _steps(scales: Floats, width: int, rng: np.random.Generator) -> Floats:
    return scales * rng.standard_normal((width, len(scales)))


def _natural(declaration: Declaration, eta: Floats, constants: Floats) -> Floats:
    if declaration.theta is None:
        return eta
    at = evaluator(declaration, declaration.eta_names, eta, constants)
    return components(declaration, at, declaration.theta)


def _deepest(
    declaration: Declaration, start: Floats, constants: Floats, rng: np.random.Generator
) -> Floats:
    """Climb by random steps to a point where every inequality holds by a margin of up to 1."""
    best = start
    for _ in range(_SEARCH_STEPS):
        trials = best + _steps(np.r_[0, np.geomspace(1e-4, 1e4, 255)], len(best), rng)
        theta = _natural(declaration, trials, constants)
        at = evaluator(declaration, declaration.theta_names, theta, constants)
        depth = np.where(np.isfinite(theta), 1.0, -np.inf)
        for inequality in declaration.domain:
            depth = np.minimum(depth, np.fmax(at.margin(inequality), -np.inf))
        winner = depth.min(axis=0).argmax()
        best = trials[:, [winner]]
        if depth[:, winner].min() >= 1:
            break
    return best
