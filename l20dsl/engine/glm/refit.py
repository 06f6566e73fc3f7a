"""The exact fit of a problem on one support."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.coefficients import (
    Columns,
    Neighbour,
)
from l20dsl.engine.glm.estimates import fit_block, laid_out, padded, total
from l20dsl.engine.glm.joint import fit_constants
from l20dsl.engine.glm.separation import hold_separated, overlooked, temper
from l20dsl.engine.glm.starts import first_guess, has_run_off, is_benign, reconsider
from l20dsl.engine.glm.unbounded import culprit, markers, marks_one_row
from l20dsl.engine.problem import Penalty, Problem, Subset
from l20dsl.engine.solution import BOUNDARY, SEPARATED, Estimate, Solution
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import DataError

INFEASIBLE = (
    "no coefficients put every row inside the family's domain; "
    "add an intercept, check the offset, or use a link such as log"
)
_RANKABLE = 1e7  # a magnification of rounding that leaves nine digits of a sum of squares
_CONSTANTS_GAIN = 2.0  # what re-estimating a response's constants may recover after a near tie


class Refitter:
    """Fits supports of a working set's problem, under a penalty.

    `null` is the fit on the fixed columns alone. `origin`, where searches start, is the same unless
    η needs a column to reach the domain.

    Where a likelihood has no bound, the column that is most to blame is pinned at 0, and a group
    of that one column leaves the support. `unbounded` collects such columns, for searches to avoid,
    and says whether each marks one row, and so needs no second trial.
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
        self.unbounded: dict[int, bool] = {}
        self._markers: list[int] | None = None
        self.null = self._fit_null(())
        for start, estimate in zip(self._starts, self.null.estimates, strict=True):
            start.largest_scale = estimate.largest_scale
            start.coef = np.where(estimate.status[:, None, None], start.coef, estimate.coef)
        self.origin = self.null if self.null.merit < math.inf else self._feasible_origin()

    @property
    def problem(self) -> Problem:
        return self.working.problem

    def fit(
        self,
        support: Subset,
        near: Solution | None = None,
        rival: float = math.inf,
        pinned: tuple[int, ...] = (),
    ) -> Solution:
        """Fit a support, starting from the solution `near`.

        If the result cannot come near the merit `rival`, its constants are left as they are.
        """
        near, pinned = near or self.null, pinned or self.null.pinned
        if self.unbounded:
            known = (j for j in self.problem.columns(support).tolist() if self.unbounded.get(j))
            if (column := next((j for j in known if j not in pinned), None)) is not None:
                return self._without(column, support, near, rival, pinned)
        staying = set(support)
        leaving = tuple(group for group in near.support if group not in staying)
        problem, estimates = self.problem, []
        if all(block.constant_curvature for block in problem.blocks):
            leaving = ()
        before = self.working.matrix(support + leaving)
        columns = self._columns(
            support, pinned, before[: len(before) - len(problem.groups.columns_of(leaving))]
        )
        for block, start, old in zip(problem.blocks, self._starts, near.estimates, strict=True):
            neighbour = None
            if not block.constant_curvature and near is not self.null:
                neighbour = Neighbour(
                    before, laid_out(problem, old.coef, near.support, support + leaving)
                )
                if near.troubled:
                    unusable = old.status >= BOUNDARY
                    neighbour.coef[unusable] = 0
                    neighbour.coef[unusable, :, : problem.fixed] = start.coef[unusable]
            estimates.append(fit_block(block, columns, start, old, neighbour))
        if columns.limits is not None and support != (used := self._in_use(support, estimates)):
            return self.fit(used, near, rival, pinned)
        solution = self._solution(support, estimates, pinned)
        if self.profiles and solution.merit > rival + _CONSTANTS_GAIN:
            solution.profiled = False
        elif self.profiles:
            solution = self._profiled(solution, columns)
        if (column := self.blame(solution, columns)) is None:
            return solution
        return self._without(column, support, near, rival, pinned)

    def blame(self, solution: Solution, columns: Columns | None = None) -> int | None:
        """If a fit's likelihood has no bound, add a column of X to `unbounded`, and return it."""
        problem = self.problem
        columns = columns or self._columns(solution.support, solution.pinned)
        for block, estimate in zip(problem.blocks, solution.estimates, strict=True):
            if (place := culprit(block, columns, estimate)) is not None:
                column = int(problem.columns(solution.support)[place - problem.intercept])
                self.unbounded[column] = bool(marks_one_row(columns.A[place, None])[0])
                return column
        return None

    def avoided(self) -> Ints:
        """Return the columns in `unbounded` and, once there are any, all that mark one row."""
        if self.unbounded and self._markers is None:
            self._markers = markers(self.problem).tolist()
        return np.array([*self.unbounded, *(self._markers or ())], np.int64)

    def avoiding(self) -> Refitter:
        """Return a refitter whose bounds hold the `avoided` columns at 0."""
        other, bounds = copy.copy(self), np.empty((2, self.problem.predictors.p))
        bounds[:] = [[-np.inf], [np.inf]] if self.penalty.bounds is None else self.penalty.bounds
        bounds[:, self.avoided()] = 0
        other.penalty = replace(self.penalty, bounds=bounds)
        return other

    def finish(self, solution: Solution) -> Solution:
        """Return a solution to report: with constants of its own, and other starts tried."""
        blocks, support, pinned = self.problem.blocks, solution.support, solution.pinned
        if not solution.profiled:
            return self.finish(self.fit(support, solution, pinned=pinned))
        if all(b.kernel.observed and is_benign(b) for b in blocks) and not solution.troubled:
            return solution
        estimates, columns = [e.copy() for e in solution.estimates], self._columns(support, pinned)
        for block, estimate, start in zip(blocks, estimates, self._starts, strict=True):
            reconsider(block, columns, estimate, start)
            if diverging := overlooked(block, columns, estimate):
                estimate.status[diverging] = SEPARATED
                hold_separated(block, columns, estimate, padded(start.coef, len(columns.A)))
        other = self._solution(support, estimates, pinned)
        return other if self.blame(other, columns) is None else solution

    def is_global(self, solution: Solution, inflation: float) -> bool:
        """Return whether every refit is its support's optimum, and a Gram matrix can rank them.

        `inflation` is the largest variance inflation among the columns of any support, or 0 if
        refits ranked them all.
        """
        if solution.held or self.profiles or self.unbounded:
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
        if not solution.troubled:
            return solution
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
        support, pinned = solution.support, solution.pinned
        estimates, columns = [e.copy() for e in solution.estimates], self._columns(support, pinned)
        for block, estimate in zip(self.problem.blocks, estimates, strict=True):
            temper(block, columns, estimate)
        return replace(self._solution(support, estimates, pinned), merit=solution.merit)

    def limits(self, support: Subset, pinned: tuple[int, ...]) -> Floats | None:
        """Return the bounds, (2, s), on a fit's standardised coefficients, if it has any."""
        if self.penalty.bounds is None and not pinned:
            return None
        columns = self.problem.columns(support)
        limits = self.penalty.limits(self.problem, columns)
        limits[:, self.problem.intercept + np.isin(columns, pinned).nonzero()[0]] = 0
        return limits

    def _without(
        self, column: int, support: Subset, near: Solution, rival: float, pinned: tuple[int, ...]
    ) -> Solution:
        """Fit the support without this column's group, or with the column pinned if it has more."""
        rest = tuple(
            g for g in support if self.problem.groups.columns_of((g,)).tolist() != [column]
        )
        if rest == support:
            return self.fit(support, near, rival, (*pinned, column))
        return near if rest == near.support else self.fit(rest, near, rival, pinned)

    def _columns(
        self, support: Subset, pinned: tuple[int, ...], A: Floats | None = None
    ) -> Columns:
        A = self.working.matrix(support) if A is None else A
        return Columns(A, self.problem.intercept, self.limits(support, pinned))

    def _fit_null(self, pinned: tuple[int, ...]) -> Solution:
        blocks, columns = self.problem.blocks, self._columns((), pinned)
        self._starts = [first_guess(block, columns, self.penalty.ridge) for block in blocks]
        estimates = [
            fit_block(block, columns, start, start, None)
            for block, start in zip(blocks, self._starts, strict=True)
        ]
        null = self._solution((), estimates, pinned)
        null = self._profiled(null, columns) if self.profiles else null
        column = self.blame(null, columns)
        return null if column is None else self._fit_null((*pinned, column))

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

    def _profiled(self, held: Solution, columns: Columns) -> Solution:
        """Fit the constants too. This changes the estimates of `held`."""
        for block, estimate in zip(self.problem.blocks, held.estimates, strict=True):
            if block.unknown and not block.dispersion_only:
                fit_constants(block, columns, estimate)
        return self._solution(held.support, held.estimates, held.pinned)

    def _solution(
        self, support: Subset, estimates: Sequence[Estimate], pinned: tuple[int, ...]
    ) -> Solution:
        return total(support, estimates, pinned, self.penalty.ridge, self.problem.intercept)
