"""Rank the groups that could enter a fit, by score tests that no few observations can dominate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.predictors import Predictors
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.expansion import Expansion
from l20dsl.engine.swap.screening import prospects

_DOMINANT = 6.0  # times the median variance, at which an observation counts half


def ranking(refitter: Refitter, current: Solution, model: Expansion) -> Ints:
    """Return the groups that could enter, by the better of their places in two passes over X.

    In one, an observation's variance is its curvature plus its squared score, and it is weighted
    down as that outgrows the median. That tames the columns' own outliers. The other takes the
    ranks of the Pearson residuals, and so hears rows that lie far out on the flat side of the loss.
    """
    problem, score, weights = refitter.problem, model.score, refitter.problem.predictors.weights
    curvature = model.weights.repeat(np.diff(model.first), axis=0) / weights
    curvature += COLLINEAR * curvature.mean() + 1e-100
    if all(block.kernel.quadratic for block in problem.blocks):
        variance = curvature.mean(axis=0)
        tests = [(score / variance, weights * variance)]
    else:
        variance = (curvature + np.square(score)).mean(axis=0)
        damping = 1 / (1 + variance / (_DOMINANT * np.median(variance)))
        shares = ((score / np.sqrt(curvature)).argsort().argsort() + 0.5) / score.shape[1]
        tests = [
            (score / (variance * np.sqrt(damping)), weights * variance * damping),
            (np.log(shares / (1 - shares)) * (score != 0), weights),
        ]
    places = np.min([_places(refitter, current, *test) for test in tests], axis=0)
    usable = np.ones(problem.predictors.p)
    usable[refitter.avoided()] = usable[problem.columns(current.support)] = 0
    order = np.argsort(places, kind="stable")
    return order[problem.groups.total(usable)[order] > 0]


def _places(refitter: Refitter, current: Solution, targets: Floats, weights: Floats) -> Ints:
    """Return each group's place, by its gain in a weighted regression of the targets, (r, n)."""
    problem, old = refitter.problem, refitter.problem.predictors
    if weights is not old.weights:
        problem = replace(
            problem, predictors=Predictors(old.design, weights, old.rows, old.centred)
        )
    root, A = np.sqrt(weights), refitter.working.matrix(current.support)
    basis = np.linalg.qr((A * root).T)[0]
    residuals = targets - targets * root @ basis @ basis.T / root
    entry = prospects(problem, residuals, A, True, refitter.penalty.bounds).entry
    entry[list(current.support)] = -1
    return np.argsort(-entry, kind="stable").argsort()
