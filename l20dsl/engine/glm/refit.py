"""The exact fit of a problem on one support."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.coefficients import (
    Columns,
    Neighbour,
    fit_coefficients,
    penalised_loss,
)
from l20dsl.engine.glm.dispersion import fit_dispersion
from l20dsl.engine.glm.joint import fit_constants
from l20dsl.engine.glm.separation import hold_separated, temper
from l20dsl.engine.glm.starts import escape, first_guess, has_run_off, is_benign, reconsider
from l20dsl.engine.problem import Block, Penalty, Problem, Subset
from l20dsl.engine.solution import Estimate, Solution
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import DataError

INFEASIBLE = (
    "no coefficients put every row inside the family's domain; "
    "add an intercept, check the offset, or use a link such as log"
)
_MARGIN_WEIGHT = 1e-3  # the share of the weak ridge's cost that counts in `Solution.merit`
_RANKABLE = 1e7  # a magnification of rounding that leaves nine digits of a sum of squares
_CONSTANTS_GAIN = 2.0  # what re-estimating a response's constants may recover after a near tie


class Refitter:
    """Fits supports of a working set's problem, under a penalty.

    `null` is the fit on the fixed columns alone. `origin`, where searches start, is the same unless
    η needs a column to reach the domain.
    """

    def __init__(self, working: WorkingSet, penalty: Penalty) -> None:
        self.working, self.penalty, blocks = working, penalty, working.problem.blocks
        self.profiles = any(block.unknown and not block.dispersion_only for block in blocks)
        if any(b.correlated and (penalty.ridge or penalty.bounds is not None) for b in blocks):
            raise ValueError("an estimated covariance cannot be fitted with a ridge or with bounds")
        if penalty.bounds is not None and any(len(block.null_space) for block in blocks):
            raise ValueError(
                "bounds mean nothing for coefficients that are known only up to a constant"
            )
        columns = self._columns(())
        self._starts = [first_guess(block, columns, penalty.ridge) for block in blocks]
        estimates = [
            self._fit_block(block, columns, start, start, None)
            for block, start in zip(blocks, self._starts, strict=True)
        ]
        self.null = self._profiled((), columns, estimates)
        for start, estimate in zip(self._starts, self.null.estimates, strict=True):
            start.largest_scale = estimate.largest_scale
            start.coef = np.where(estimate.status[:, None, None], start.coef, estimate.coef)
        self.origin = self.null if self.null.merit < math.inf else self._feasible_origin()

    @property
    def problem(self) -> Problem:
        return self.working.problem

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
        if all(block.constant_curvature for block in problem.blocks):
            leaving = ()
        before = self.working.matrix(support + leaving)
        columns = self._columns(
            support, before[: len(before) - len(problem.groups.columns_of(leaving))]
        )
        for block, start, old in zip(problem.blocks, self._starts, near.estimates, strict=True):
            neighbour = None
            if not block.constant_curvature and near is not self.null:
                neighbour = Neighbour(
                    before, self._spread(old.coef, near.support, support + leaving)
                )
                unusable = old.status >= newton.BOUNDARY
                if unusable.any():
                    neighbour.coef[unusable] = 0
                    neighbour.coef[unusable, :, : problem.fixed] = start.coef[unusable]
            estimates.append(self._fit_block(block, columns, start, old, neighbour))
        if columns.limits is not None and support != (used := self._in_use(support, estimates)):
            return self.fit(used, near, rival)
        if self.profiles:
            held = self._solution(support, estimates)
            if held.merit > rival + _CONSTANTS_GAIN:
                return replace(held, profiled=False)
        return self._profiled(support, columns, estimates)

    def finish(self, solution: Solution) -> Solution:
        """Return a solution to report: with constants of its own, and other starts tried."""
        blocks = self.problem.blocks
        if (
            solution.profiled
            and all(map(is_benign, blocks))
            and not any(e.status.any() for e in solution.estimates)
        ):
            return solution
        estimates = [estimate.copy() for estimate in solution.estimates]
        columns = self._columns(solution.support)
        if not solution.profiled:
            self._profiled(solution.support, columns, estimates)
        for block, estimate, start in zip(blocks, estimates, self._starts, strict=True):
            reconsider(block, columns, estimate, start)
        return self._solution(solution.support, estimates)

    def is_global(self, solution: Solution, inflation: float) -> bool:
        """Return whether every refit is its support's optimum, and a Gram matrix can rank them.

        `inflation` is the largest variance inflation among the columns of any support, or 0 if
        refits ranked them all.
        """
        if solution.held or self.profiles:
            return False
        for block, null, fit in zip(
            self.problem.blocks, self.origin.estimates, solution.estimates, strict=True
        ):
            resolved = not inflation or (inflation * null.loss < _RANKABLE * fit.loss).all()
            if not (block.kernel.convex and resolved) or (
                block.dispersion_only and self.penalty.ridge
            ):
                return False
        return True

    def informative(self, solution: Solution, A: Floats) -> Solution:
        """Return a point to expand about: the solution, with what has run off back at its start."""
        estimates = list(solution.estimates)
        for b, (block, start) in enumerate(zip(self.problem.blocks, self._starts, strict=True)):
            for r in estimates[b].status.nonzero()[0].tolist():
                if has_run_off(block, A, estimates[b], r):
                    estimates[b] = replace(estimates[b], coef=estimates[b].coef.copy())
                    estimates[b].coef[r] = 0
                    estimates[b].coef[r, :, : self.problem.fixed] = start.coef[r]
        return replace(solution, estimates=tuple(estimates))

    def tempered(self, solution: Solution) -> Solution:
        """Return the solution with a prior on the directions in which it diverges, if any."""
        if not solution.held:
            return solution
        estimates, columns = [e.copy() for e in solution.estimates], self._columns(solution.support)
        for block, estimate in zip(self.problem.blocks, estimates, strict=True):
            temper(block, columns, estimate)
        return replace(self._solution(solution.support, estimates), merit=solution.merit)

    def _columns(self, support: Subset, A: Floats | None = None) -> Columns:
        A, problem = self.working.matrix(support) if A is None else A, self.problem
        if self.penalty.bounds is None:
            return Columns(A, problem.intercept)
        return Columns(A, problem.intercept, self.penalty.limits(problem, problem.columns(support)))

    def _in_use(self, support: Subset, estimates: list[Estimate]) -> Subset:
        """Return the groups that bounds have not held at zero for every response."""
        sizes = sum(np.abs(e.coef[:, :, self.problem.fixed :]).sum(axis=(0, 1)) for e in estimates)
        owners = np.repeat(support, self.problem.groups.sizes[list(support)])
        return tuple(dict.fromkeys(owners[np.asarray(sizes) > 0].tolist()))

    def _feasible_origin(self) -> Solution:
        """Try the columns that are most nearly constant."""
        predictors, groups = self.problem.predictors, self.problem.groups
        level = groups.total(predictors.correlate(np.ones((1, predictors.n)))[0] ** 2)
        for group in np.argsort(-level, kind="stable")[:20].tolist():
            solution = self.fit((group,))
            if solution.merit < math.inf:
                return solution
        raise DataError(INFEASIBLE)

    def _fit_block(
        self,
        block: Block,
        columns: Columns,
        start: Estimate,
        old: Estimate,
        neighbour: Neighbour | None,
    ) -> Estimate:
        """Fit the coefficients, at the constants of `old`, and any dispersion."""
        q, m, fixed = start.coef.shape
        cold = np.zeros((q, m, len(columns.A)))
        cold[:, :, :fixed] = start.coef
        held = start if block.dispersion_only else old
        estimate = Estimate(
            coef=cold.copy(),
            constants=held.constants,
            terms=held.terms,
            loss=np.empty(q),
            base=held.base.copy(),
            scale=start.scale.copy(),
            largest_scale=start.largest_scale,
            ridge=start.ridge.copy(),
            status=np.empty(q, np.int64),
            slack=np.zeros(q),
            edge=held.edge.copy(),
            correlation=start.correlation,
        )
        if block.dispersion_only:
            fit_dispersion(block, columns, estimate)
        else:
            fit_coefficients(block, columns, estimate, neighbour)
            if not block.constant_curvature and estimate.status.any():
                escape(block, columns, estimate, cold, fixed)
                hold_separated(block, columns, estimate, cold)
        return estimate

    def _spread(self, coef: Floats, old: Subset, new: Subset) -> Floats:
        """Lay the coefficients on `old` out over the columns of `new`, which includes it."""
        groups, fixed = self.problem.groups, self.problem.fixed
        place = {j: i for i, j in enumerate(groups.columns_of(new).tolist(), fixed)}
        out = np.zeros((*coef.shape[:2], fixed + len(place)))
        out[:, :, [*range(fixed), *(place[j] for j in groups.columns_of(old).tolist())]] = coef
        return out

    def _profiled(self, support: Subset, columns: Columns, estimates: list[Estimate]) -> Solution:
        for block, estimate in zip(self.problem.blocks, estimates, strict=True):
            if block.unknown and not block.dispersion_only:
                fit_constants(block, columns, estimate)
        return self._solution(support, estimates)

    def _solution(self, support: Subset, estimates: list[Estimate]) -> Solution:
        ridge, intercept = self.penalty.ridge, self.problem.intercept
        loglik = penalty = margin = 0.0
        for e in estimates:
            loss = float(e.scale @ e.loss)
            loglik -= loss + float(e.base.sum())
            if ridge or e.status.any():
                penalty += ridge / 2 * float(np.square(e.coef[:, :, int(intercept) :]).sum())
                if loss < math.inf:
                    above = penalised_loss(e, intercept) - (1 - _MARGIN_WEIGHT) * e.slack
                    margin += float(above.sum()) - loss
        return Solution(support, tuple(estimates), loglik, penalty - loglik, margin - loglik)
