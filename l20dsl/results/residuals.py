"""Quantile residuals, which are standard normal under the right model, whatever the family."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtri

from l20dsl import distribution
from l20dsl.dtypes import Floats
from l20dsl.language.declaration import Declaration

_DRAWS = 400


def quantile_residuals(
    declaration: Declaration, y: Floats, eta: Floats, constants: Floats, rng: np.random.Generator
) -> Floats:
    """Return Φ⁻¹(u) for one response, with u uniform between P(Y < y) and P(Y ≤ y).

    Classes give one row. Where y has several columns, each is placed among simulated draws.
    """
    below, up_to = _limits(declaration, y, eta, constants, rng)
    return ndtri(np.clip(below + (up_to - below) * rng.random(below.shape), 1e-15, 1 - 1e-15))


def _limits(
    declaration: Declaration, y: Floats, eta: Floats, constants: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    support = declaration.supports[0]
    if support.kind == "classes":
        mass = distribution.mean(declaration, eta, constants)
        up_to = (mass.cumsum(axis=0) * y).sum(axis=0, keepdims=True)
        return up_to - (mass * y).sum(axis=0), up_to
    if len(y) == 1:
        up_to = np.reshape(distribution.cdf(declaration, y, eta, constants), y.shape)
        if not support.discrete:
            return up_to, up_to
        mass = np.exp(distribution.logpdf(declaration, y, eta, constants))
        return up_to - mass, up_to
    below, up_to = np.zeros_like(y), np.ones_like(y)
    for _ in range(_DRAWS):
        draw = distribution.sample(declaration, eta, constants, rng)
        below, up_to = below + (draw < y), up_to + (draw <= y)
    return below / (_DRAWS + 1), up_to / (_DRAWS + 1)
