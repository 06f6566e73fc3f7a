"""The estimators that a study can name, each with its own way to set the size."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.results.fit import Fit
from l20dsl.selection.arrays import cross_validate, fit, path
from l20dsl.selection.options import SHRINKING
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

    d, declaration = len(draw.intercept), draw.family.declaration
    m = d if declaration.shape is Shape.ANY_LENGTH else declaration.width
    free = d - d // m * len(draw.family.kernel.null_space(m))
    return fit(draw.X, draw.Y, family, penalty=chdtri(free, 1 / draw.X.size) / 2, solver="pg")


def _cross_validated(solver: str, draw: Draw, family: Family) -> Fit:
    return cross_validate(draw.X, draw.Y, family, solver=solver).best()


def _refitted(solver: str, draw: Draw, family: Family) -> Fit:
    """A shrinking penalty's refit, at a penalty that selects k rows or, failing that, fewer."""
    k = len(draw.support)
    fits = path(draw.X, draw.Y, family, k_max=k, solver=solver, refit=True)
    assert fits.penalties
    best, hi, lo = fits[-1], fits.penalties[-1], fits.penalties[-1] / 2
    for _ in range(_BISECTIONS):
        if best.k == k:
            break
        penalty = math.sqrt(lo * hi)
        trial = fit(draw.X, draw.Y, family, penalty=penalty, solver=solver, refit=True)
        best, lo, hi = (trial, lo, penalty) if trial.k <= k else (best, penalty, hi)
    return best


def linear_model(estimator: Any, draw: Draw) -> tuple[Floats, Floats]:
    """Fit a scikit-learn linear model, and return its B, p × d, and its η, n × d."""
    from sklearn.base import clone
    from sklearn.utils import get_tags

    if draw.family.declaration.supports[0].kind == "classes":
        targets = [draw.Y.argmax(axis=1)]
    else:
        targets = [draw.Y] if get_tags(estimator).target_tags.multi_output else list(draw.Y.T)
    models = [clone(estimator).fit(draw.X, y) for y in targets]
    coef = np.vstack([model.coef_ for model in models]).T
    intercept = np.hstack([model.intercept_ for model in models])
    if (coef.shape[1], draw.coef.shape[1]) == (1, 2):  # the log odds of 2 classes
        coef, intercept = coef * [-0.5, 0.5], intercept * [-0.5, 0.5]
    if coef.shape != draw.coef.shape:
        raise ValueError(f"{estimator!r} gives coefficients {coef.shape}, not {draw.coef.shape}")
    return coef, draw.X @ coef + intercept


METHODS: dict[str, Estimator] = {
    "swap": partial(_told_k, "swap"),
    "exact": partial(_told_k, "exact"),
    "iiht": partial(_told_k, "iiht"),
    "pg": _penalised,
    "default": lambda draw, family: fit(draw.X, draw.Y, family),
    **{name: partial(_cross_validated, name) for name in SHRINKING},
    **{f"{name}-refit": partial(_refitted, name) for name in SHRINKING},
    "oracle": lambda draw, family: oracle(draw.X, draw.Y, family, draw.support.tolist()),
}
