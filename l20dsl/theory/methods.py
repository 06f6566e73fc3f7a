"""The estimators that a study can name, each with its own way to set the size."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.results.fit import Fit
from l20dsl.selection.arrays import cross_validate, fit, path
from l20dsl.theory.risk import oracle
from l20dsl.theory.simulation import Draw

Estimator = Callable[[Draw, Family], Fit]

_BISECTIONS = 12


def _told_k(solver: str, draw: Draw, family: Family) -> Fit:
    return fit(draw.X, draw.Y, family, k=len(draw.support), solver=solver)


def _penalised(draw: Draw, family: Family) -> Fit:
    """ℓ2,0-PG at the gain that some useless row exceeds with chance about 1/n.

    At a fixed chance, the share of exact recoveries would level off below 1.
    """
    from scipy.special import chdtri

    d, declaration = len(draw.intercept), family.declaration
    m = d if declaration.shape is Shape.ANY_LENGTH else declaration.width
    free = d - d // m * len(draw.family.kernel.null_space(m))
    return fit(draw.X, draw.Y, family, penalty=chdtri(free, 1 / draw.X.size) / 2, solver="pg")


def _convex_told_k(draw: Draw, family: Family) -> Fit:
    """The refitted ℓ2,1 fit, at a penalty that selects k rows or, failing that, fewer."""
    k = len(draw.support)
    fits = path(draw.X, draw.Y, family, k_max=k, solver="l21", refit=True)
    assert fits.penalties
    best, hi, lo = fits[-1], fits.penalties[-1], fits.penalties[-1] / 2
    for _ in range(_BISECTIONS):
        if best.k == k:
            break
        penalty = math.sqrt(lo * hi)
        trial = fit(draw.X, draw.Y, family, penalty=penalty, solver="l21", refit=True)
        best, lo, hi = (trial, lo, penalty) if trial.k <= k else (best, penalty, hi)
    return best


METHODS: dict[str, Estimator] = {
    "swap": partial(_told_k, "swap"),
    "exact": partial(_told_k, "exact"),
    "iiht": partial(_told_k, "iiht"),
    "pg": _penalised,
    "default": lambda draw, family: fit(draw.X, draw.Y, family),
    "l21": lambda draw, family: cross_validate(draw.X, draw.Y, family, solver="l21").best(),
    "l21-refit": _convex_told_k,
    "oracle": lambda draw, family: oracle(draw.X, draw.Y, family, draw.support.tolist()),
}
