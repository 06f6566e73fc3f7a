"""Additions that the quadratic model cannot resolve, found from a fit's own residuals.

Gram matrices hold about twelve digits of a sum of squares. So they miss the last column of a nearly
exact fit, and a column that matters although the others nearly span it.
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


def grow_on_residuals(refitter: Refitter, current: Solution, k: int) -> Solution:
    """Add groups of the working set, up to k in all, while one evidently improves the fit."""
    working, problem = refitter.working, refitter.problem
    while len(current.support) < min(k, len(working.groups)) and not current.held:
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
            break
        entering = int(working.groups[gains.argmax()])
        trial = refitter.fit(tuple(sorted((*current.support, entering))), current)
        if not (trial.merit < current.merit and _is_evident(refitter, current, trial)):
            break
        current = trial
    return current


def _is_evident(refitter: Refitter, before: Solution, after: Solution) -> bool:
    """Whether the gain is more than the best of the working set would get from rounding error."""
    gain = -math.log(len(refitter.working.groups))
    fits = refitter.origin.estimates, before.estimates, after.estimates
    for block, null, old, new in zip(refitter.problem.blocks, *fits, strict=True):
        floor = VARIANCE_FLOOR * null.loss if block.kernel.quadratic else -np.inf
        gain += evidence(block, np.maximum(old.loss, floor), np.maximum(new.loss, floor)) - block.q
    return gain > EVIDENT
