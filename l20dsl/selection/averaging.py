"""One fit whose linear predictor is the mean of several folds' fits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.holdout import row_losses, stacked, with_estimates
from l20dsl.engine.problem import Block, Problem, Subset
from l20dsl.engine.solution import Estimate, Solution
from l20dsl.engine.working_set import WorkingSet


class Coefficients(NamedTuple):
    """A fit in X's own units, which is the same in every fold."""

    support: Subset
    rows: Floats  # (columns, d), in the order of `Problem.columns`
    intercept: Floats  # (d,)

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> Coefficients:
        columns = problem.columns(solution.support)
        raw = problem.predictors.in_own_units(columns, stacked(solution), np.arange(len(columns)))
        return cls(solution.support, *raw)


def averaged(
    working: WorkingSet, fits: Sequence[Coefficients], calibrated: Sequence[Block]
) -> Solution:
    """Return the fits' mean on a working set's problem, at the constants of `calibrated` blocks."""
    problem, support = working.problem, tuple(sorted({g for fit in fits for g in fit.support}))
    A, columns = working.matrix(support), problem.columns(support)
    place = {column: i for i, column in enumerate(columns.tolist())}
    rows = np.zeros((len(columns), len(fits[0].intercept)))
    for fit in fits:
        rows[[place[j] for j in problem.columns(fit.support).tolist()]] += fit.rows / len(fits)
    coef = rows.T * np.nan_to_num(problem.predictors.scale[columns], posinf=0.0)
    if problem.intercept:
        level = np.mean([fit.intercept for fit in fits], axis=0)
        coef = np.column_stack((level + problem.predictors.centre[columns] @ rows, coef))
    estimates, top = [], 0
    for block, other in zip(problem.blocks, calibrated, strict=True):
        block = replace(with_estimates(block, other.constants), correlation=other.correlation)
        estimate = Estimate.at_zero(block, len(A), 0.0)
        estimate.coef.flat[:] = coef[top : (top := top + block.q * block.m)]
        estimate.coef *= block.entering(len(A))
        estimate.loss = block.sums(row_losses(block, block.etas(estimate.coef, A))) - estimate.base
        if other.correlation is not None:
            estimate.correlation = other.correlation
        estimates.append(estimate)
    loglik = sum(float(estimate.logliks.sum()) for estimate in estimates)
    return Solution(support, tuple(estimates), loglik, -loglik, -loglik)
