"""Additions that the quadratic model cannot resolve, found from a fit's own residuals.

Gram matrices hold about twelve digits of a sum of squares. So they miss the last column of a nearly
exact fit, and a column that matters although the others nearly span it. Nor does the model
know which columns a refit will turn down, for leaving the likelihood without a bound.
"""

from __future__ import annotations

import math

import numpy as np

from l20dsl.engine.glm.coefficients import EVIDENT, evidence
from l20dsl.engine.glm.dispersion import VARIANCE_FLOOR
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.linear import ROUNDING
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.expansion import expand
from l20dsl.engine.swap.ranking import ranking

NEGLIGIBLE = 1e-6  # a gain in log-likelihood
_ATTEMPTS = 8  # additions in a row that may turn out to have no bound


def grow_on_residuals(refitter: Refitter, current: Solution, k: int) -> Solution:
    """Add groups, up to k in all, while one improves the fit."""
    while len(current.support) < min(k, len(refitter.working.groups)) and not current.held:
        larger = (_add_bounded if refitter.unbounded else _add_faint)(refitter, current)
        if larger is None:
            break
        current = larger
    return current


def _add_bounded(refitter: Refitter, current: Solution) -> Solution | None:
    """Add the most promising group of X that leaves the likelihood bounded."""
    model = expand(refitter.problem, current, refitter.working.matrix(current.support))
    for entering in ranking(refitter, current, model)[:_ATTEMPTS].tolist():
        refitter.working.hold((entering,))
        trial = refitter.fit(tuple(sorted((*current.support, entering))), current)
        if len(trial.support) > len(current.support) and trial.merit < current.merit - NEGLIGIBLE:
            return trial
    return None


def _add_faint(refitter: Refitter, current: Solution) -> Solution | None:
    """Add the best group of the working set, if it evidently improves the fit."""
    working, problem = refitter.working, refitter.problem
    root, A = np.sqrt(problem.predictors.weights), working.matrix(current.support)
    basis, left = np.linalg.qr((A * root).T)[0], working.values * root
    for _ in range(2):
        left -= left @ basis @ basis.T
    variances = np.square(left).sum(axis=1)
    variances[variances <= ROUNDING * problem.predictors.total] = np.inf
    products = expand(problem, current, A).score * root @ left.T
    gains = working.total(np.square(products).sum(axis=0) / variances)
    gains[np.isin(working.groups, current.support)] = 0
    if not gains.any():
        return None
    entering = int(working.groups[gains.argmax()])
    trial = refitter.fit(tuple(sorted((*current.support, entering))), current)
    return trial if trial.merit < current.merit and _is_evident(refitter, current, trial) else None


def _is_evident(refitter: Refitter, before: Solution, after: Solution) -> bool:
    """Whether the gain is more than the best of the working set would get from rounding error."""
    gain = -math.log(len(refitter.working.groups))
    fits = refitter.origin.estimates, before.estimates, after.estimates
    for block, null, old, new in zip(refitter.problem.blocks, *fits, strict=True):
        floor = VARIANCE_FLOOR * null.loss if block.kernel.quadratic else -np.inf
        gain += evidence(block, np.maximum(old.loss, floor), np.maximum(new.loss, floor)) - block.q
    return gain > EVIDENT
