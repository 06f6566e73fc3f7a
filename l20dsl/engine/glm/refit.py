"""The exact fit of a problem on one support."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.coefficients import (
    Columns,
    Neighbour,
    fit_coefficients,
    hold_separated,
    penalised_loss,
)
from l20dsl.engine.glm.constants import fit_dispersion, profile_constants
from l20dsl.engine.problem import Block, Estimate, Problem, Solution, Subset

_MARGIN_WEIGHT = 1e-3  # the share of the weak ridge's cost that counts in `Solution.merit`
_ROUGH, _FINE = 1e-4, 1e-11  # how closely constants are profiled in a search, and at its end
_CONSTANTS_GAIN = 2.0  # what re-estimating a response's constants may recover after a near tie


class Refitter:
    """Fits supports of one problem. `null` is the fit on the fixed columns alone."""

    def __init__(self, problem: Problem, matrix: Callable[[Subset], Floats] | None = None) -> None:
        """`matrix` supplies a support's columns, as `Problem.matrix` does, but perhaps faster."""
        self.problem = problem
        self.matrix = matrix or problem.matrix
        self.profiles = any(block.unknown and not block.scaled for block in problem.blocks)
        columns = self._columns(self.matrix(()))
        self._origins = [self._origin(block) for block in problem.blocks]
        estimates = [
            self._fit_block(block, columns, origin, origin, None)
            for block, origin in zip(problem.blocks, self._origins, strict=True)
        ]
        self.null = self._profiled((), columns, estimates, _ROUGH)
        for origin, estimate in zip(self._origins, self.null.estimates, strict=True):
            origin.largest_scale = estimate.largest_scale
            guess, origin.coef = origin.coef, estimate.coef.copy()
            for r in estimate.status.nonzero()[0]:
                origin.coef[r] = guess[r]

    def fit(
        self, support: Subset, near: Solution | None = None, rival: float = math.inf
    ) -> Solution:
        """Fit a support, starting from the solution `near`.

        If the result cannot come near the merit `rival`, its constants are left as they are.
        """
        near = near or self.null
        staying = set(support)
        leaving = tuple(group for group in near.support if group not in staying)
        problem, estimates = self.problem, []
        if all(block.steady for block in problem.blocks):
            leaving = ()
        before = self.matrix(support + leaving)
        columns = self._columns(before[: len(before) - len(problem.groups.columns_of(leaving))])
        for block, origin, old in zip(problem.blocks, self._origins, near.estimates, strict=True):
            neighbour = None
            if not block.steady and near is not self.null:
                neighbour = Neighbour(
                    before, self._spread(old.coef, near.support, support + leaving)
                )
                unusable = old.status >= newton.BOUNDARY
                if unusable.any():
                    neighbour.coef[unusable] = 0
                    neighbour.coef[unusable, :, : problem.fixed] = origin.coef[unusable]
            estimates.append(self._fit_block(block, columns, origin, old, neighbour))
        if self.profiles:
            held = self._solution(support, estimates)
            if held.merit > rival + _CONSTANTS_GAIN:
                return held
        return self._profiled(support, columns, estimates, _ROUGH)

    def finish(self, solution: Solution) -> Solution:
        """Return the solution with its constants estimated to full precision."""
        if not self.profiles:
            return solution
        estimates = [estimate.copy() for estimate in solution.estimates]
        columns = self._columns(self.matrix(solution.support))
        return self._profiled(solution.support, columns, estimates, _FINE)

    def _columns(self, A: Floats) -> Columns:
        return Columns(A, self.problem.predictors.weights, self.problem.intercept)

    def _origin(self, block: Block) -> Estimate:
        """Return the point from which the block's fits start, unless a neighbour is better."""
        problem, weights = self.problem, self.problem.predictors.weights
        origin = Estimate.at_zero(block, weights, problem.fixed, problem.ridge)
        if problem.intercept:
            origin.coef[:, :, 0] = block.kernel.start(block.y, block.constants, weights)
            if block.offset.shape[2]:
                origin.coef[:, :, 0] -= np.average(block.offset, 2, weights)
        return origin

    def _fit_block(
        self,
        block: Block,
        columns: Columns,
        origin: Estimate,
        old: Estimate,
        neighbour: Neighbour | None,
    ) -> Estimate:
        """Fit the coefficients, at the constants of `old`, and any dispersion."""
        q, m, fixed = origin.coef.shape
        cold = np.zeros((q, m, len(columns.A)))
        cold[:, :, :fixed] = origin.coef
        held = origin if block.scaled else old
        estimate = Estimate(
            coef=cold.copy(),
            constants=held.constants,
            terms=held.terms,
            loss=np.empty(q),
            base=held.base.copy(),
            scale=origin.scale.copy(),
            largest_scale=origin.largest_scale,
            ridge=origin.ridge.copy(),
            status=np.empty(q, np.int64),
            slack=np.zeros(q),
            edge=held.edge.copy(),
        )
        if block.scaled:
            fit_dispersion(block, columns, estimate, self.problem.predictors.total)
        else:
            fit_coefficients(block, columns, estimate, neighbour)
            if not block.steady and estimate.status.any():
                hold_separated(block, columns, estimate, cold)
        return estimate

    def _spread(self, coef: Floats, old: Subset, new: Subset) -> Floats:
        """Lay the coefficients on `old` out over the columns of `new`, which includes it."""
        groups, fixed = self.problem.groups, self.problem.fixed
        place = {j: i for i, j in enumerate(groups.columns_of(new).tolist(), fixed)}
        out = np.zeros((*coef.shape[:2], fixed + len(place)))
        out[:, :, [*range(fixed), *(place[j] for j in groups.columns_of(old).tolist())]] = coef
        return out

    def _profiled(
        self, support: Subset, columns: Columns, estimates: list[Estimate], precision: float
    ) -> Solution:
        for block, estimate in zip(self.problem.blocks, estimates, strict=True):
            if self.profiles and block.unknown and not block.scaled:
                profile_constants(block, columns, estimate, precision)
        return self._solution(support, estimates)

    def _solution(self, support: Subset, estimates: list[Estimate]) -> Solution:
        problem = self.problem
        loglik = penalty = margin = 0.0
        for e in estimates:
            loss = sum((e.scale * e.loss).tolist())
            loglik -= loss + sum(e.base.tolist())
            if problem.ridge or np.count_nonzero(e.status):
                slopes = e.coef[:, :, int(problem.intercept) :]
                penalty += problem.ridge / 2 * float(np.square(slopes).sum())
                if loss < math.inf:
                    above = penalised_loss(e, problem.intercept) - (1 - _MARGIN_WEIGHT) * e.slack
                    margin += float(above.sum()) - loss
        return Solution(support, tuple(estimates), loglik, penalty - loglik, margin - loglik)
