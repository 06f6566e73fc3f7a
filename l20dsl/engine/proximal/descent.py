"""The loop that ℓ2,0-PG, ℓ2,0-IIHT and the ℓ2,1 baseline share.

Steps are taken on a working set: the active groups and those of steepest slope. A pass over X then
chooses that set afresh, and the run ends when the first step on it moves nothing. No group
outside could have entered before those inside, so that point is a fixed point on all of X.

On given rows, gradient steps approach their limit at a rate set by the columns' condition number,
which is 10¹² for spectra. So once the rows stop changing, Newton's method goes to that limit.
Every move lowers the objective, and a run ends only at a fixed point of the plain step.
"""

from __future__ import annotations

import math

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Answer, Solution, Subset
from l20dsl.engine.proximal import shrunken
from l20dsl.engine.proximal.rules import KeepLargest, Rule, SoftThreshold
from l20dsl.engine.proximal.step import (
    ROUNDING,
    advance,
    long_step,
    metric,
    objective,
    steepness,
    threshold,
)
from l20dsl.engine.proximal.surface import Point, Surface
from l20dsl.engine.working_set import WorkingSet

ITERATIONS = 20_000
_FEW_CELLS, _FEW_GROUPS = 1 << 16, 128  # of an X that is its own working set
_SPARE = 24  # groups in a working set beyond twice the active ones
_NEGLIGIBLE = 1e-11  # a gain this small, for each observation, is rounding
_LEAP = 3  # rows let in on trial at a fixed point
_SHORTEST = 1e-8  # of the first long step; a shorter one moves nothing wherever it is tried


class Descent:
    """Runs of proximal gradient on one problem, each from where the last one ended.

    `bound` is at least λmax(∇²φ) everywhere, or inf. `origin` is an exact fit to start from.
    """

    def __init__(self, refitter: Refitter, origin: Solution, bound: float, clock: Clock) -> None:
        self.refitter, self.problem = refitter, refitter.problem
        self.bound, self.clock = bound, clock
        predictors, count = self.problem.predictors, len(self.problem.groups)
        self._negligible = _NEGLIGIBLE * predictors.total
        self._whole = predictors.n * predictors.p <= _FEW_CELLS and count <= _FEW_GROUPS
        groups = np.arange(count) if self._whole else np.array(origin.support, int)
        self.point = self._origin = self._on(self._gather(groups), refitter.finish(origin))
        self._pulled: tuple[Point | None, Floats] = None, np.empty(0)
        self._aliased: set[int] = set()
        self._history: list[float] = []
        self._stopped: str | None = None
        self._iterations = self._streak = self._unpolished = 0
        self._exact = True  # whether the point is the best fit on its rows
        self.t = math.inf

    def run(self, rule: Rule) -> Answer:
        """Iterate to a fixed point of the rule."""
        self._history, self._stopped, self._iterations = [], None, 0
        self._exact = not isinstance(rule, SoftThreshold)
        self._record(rule)
        while not self._stopped:
            if not self._whole:
                self._renew(rule)
            start = self.point
            self._iterate(rule)
            if self._whole or self.point is start:
                break
        if isinstance(rule, SoftThreshold):
            self.point = shrunken.without_copies(self.point)
            solution = shrunken.with_constants(self.point)
            if any(block.unknown for block in self.problem.blocks):
                last = solution.objective + rule.charge(self.point.squares)
                self._history.append(min(last, self._history[-1]))
        else:
            if not self._exact:
                self._refit(rule)
            solution = self.point.surface.solution
        return Answer(
            solution,
            rule.charge(self.point.squares),
            self._stopped,
            history=tuple(self._history),
            step=self.t,
            shrunken=isinstance(rule, SoftThreshold),
        )

    def unshrunken(self) -> Solution:
        """Return the exact fit on the rows where the last run ended, less any aliased ones."""
        return self._fitted(
            self._independent(self.point.active), self.refitter.null
        ).surface.solution

    def pulls(self, rule: Rule) -> Floats:
        """Return ‖∇ⱼl‖² for every group that may enter, and 0 for the others."""
        point, problem = self.point, self.problem
        surface = point.surface
        if self._whole:
            pulls = steepness(surface, rule, point.slope)
        else:
            if self._pulled[0] is not point:
                rows = np.concatenate([np.tile(b.enters[:, -1], b.q) for b in problem.blocks])
                squares = np.square(problem.predictors.correlate(point.score[rows]))
                units = (surface.scale**2 / metric(surface, rule))[rows]
                self._pulled = point, problem.groups.total(np.einsum("d,dp->p", units, squares))
            pulls = self._pulled[1].copy()
        pulls[[*point.support, *self._aliased]] = 0
        return pulls

    def _iterate(self, rule: Rule) -> None:
        """Step until the point is fixed on its working set.

        Each step leaves from `anchor`, which is the point itself unless FISTA extrapolates it.
        """
        anchor, self.t = self.point, self._first_step(rule)
        while not self._out_of_budget():
            before = self.point
            slope = self._entering_slope(rule) if self._exact else anchor.slope
            trial, self.t = advance(anchor, slope, rule, self.t, self.bound)
            if trial is not None and (anchor is before or self._below(trial, before, rule)):
                self.point, self._exact = trial, False
                self._record(rule)
            still = trial is None and anchor is before
            if isinstance(rule, SoftThreshold):
                if self.t < _SHORTEST * long_step(self._origin, rule):
                    self._stopped = "the steps were halted by the edge of the family's domain"
                if still:
                    return
                anchor = self._accelerate(before, rule)
                continue
            if still and self._exact:
                if not self._leap(rule):
                    return
            elif (self.point.active == before.active).all():
                self._refit(rule)
            anchor, self.t = self.point, self._first_step(rule) if self._exact else self.t

    def _first_step(self, rule: Rule) -> float:
        """A swap must outweigh the row that it displaces, so that rule tries a longer step."""
        return long_step(self.point, rule) * (1.5 if isinstance(rule, KeepLargest) else 1.0)

    def _entering_slope(self, rule: Rule) -> Floats:
        """Return the slope at an exact fit, where it is zero on the columns in use."""
        point, working = self.point, self.point.surface.working
        gains = self.t / 2 * steepness(point.surface, rule, point.slope)
        open_ = ~point.active & (gains > self._negligible)
        if self._aliased:
            open_ &= ~np.isin(working.groups, list(self._aliased))
        return point.slope * working.each(open_, False)

    def _accelerate(self, before: Point, rule: SoftThreshold) -> Point:
        """Return FISTA's next anchor, B + j/(j + 3)·(B − B_before), after j steps that descended.

        Once the steps have cost as much as one of Newton's would, it has its turn instead.
        """
        point = self.point
        self._streak, self._unpolished = self._streak + 1, self._unpolished + 1
        if self._unpolished % 8 == 0 and self._unpolished > shrunken.newton_cost(point):
            self._polish(rule)
            self._unpolished = 0
        elif point is not before:
            momentum = self._streak / (self._streak + 3)
            ahead = point.surface.at(point.coef + momentum * (point.coef - before.coef))
            if ahead.value < math.inf:
                return ahead
        self._streak = 0
        return self.point

    def _refit(self, rule: Rule) -> None:
        """Move to the exact fit on the active rows, constants included, less any aliased rows."""
        point = self.point
        support, last = self._independent(point.active), point.surface.solution
        if not set(last.support) <= set(support):
            self._aliased.clear()
        self._aliased.update(set(point.support) - set(support))
        near = last if all(block.steady for block in self.problem.blocks) else point.solution()
        self.point, self._exact = self._fitted(support, near), True
        self._record(rule)

    def _leap(self, rule: Rule) -> bool:
        """Refit with the steepest rows let in, threshold that fit, and move there if it is lower.

        No step leaves a point where a correlated neighbour stands in for a row, or where every
        direction crosses the domain's edge. A refit can.
        """
        point, working, near = self.point, self.point.surface.working, self.point.surface.solution
        on_edge = any((e.status == newton.BOUNDARY).any() for e in near.estimates)
        pulls = steepness(point.surface, rule, self._entering_slope(rule))
        if not (pulls.any() and (near.support or on_edge)):
            return False
        # At the edge the curvature can be unbounded, and the threshold then drops no useless row.
        wider = point.active.copy()
        steepest = np.argsort(-pulls, kind="stable")[: 1 if on_edge else _LEAP]
        wider[steepest[pulls[steepest] > 0]] = True
        trial = self._fitted(self._independent(wider), near)
        kept = threshold(trial, trial.coef, rule, long_step(trial, rule)) > 0
        if (kept == point.active).all():
            return False
        if (kept != trial.active).any():
            trial = self._fitted(tuple(working.groups[kept].tolist()), trial.surface.solution)
        if not self._level(trial, rule) < self._level(point, rule) - self._negligible:
            return False
        self.point = trial
        self._aliased.clear()
        self._record(rule)
        return True

    def _independent(self, active: Bools) -> Subset:
        """Return these groups, less any aliased ones. Under a ridge those still count, and stay."""
        working = self.point.surface.working
        support = tuple(working.groups[active].tolist())
        return support if self.refitter.penalty.ridge else working.independent(support)

    def _fitted(self, support: Subset, near: Solution) -> Point:
        return self._on(self.point.surface.working, self.refitter.fit(support, near))

    @staticmethod
    def _level(point: Point, rule: Rule) -> float:
        """The objective in full, which can be compared across changes of the constants."""
        return objective(point, rule) + point.surface.base

    def _polish(self, rule: SoftThreshold) -> None:
        """Take Newton steps on the active rows while they gain."""
        for _ in range(8 + np.count_nonzero(self.point.active)):
            before, trial = self.point, shrunken.newton_step(self.point, rule)
            if trial is None or self._out_of_budget():
                return
            self.point = trial
            self._record(rule)
            if self._below(before, trial, rule) and (trial.active == before.active).all():
                return

    @staticmethod
    def _below(one: Point, other: Point, rule: Rule) -> bool:
        """Whether the first objective is no higher than the second, to within rounding."""
        bar = objective(other, rule)
        return objective(one, rule) <= bar + ROUNDING * abs(bar)

    def _record(self, rule: Rule) -> None:
        """Add the point's objective to the history, without the rises that are rounding."""
        value = self._level(self.point, rule)
        if self._history and value > self._history[-1]:
            if value - self._history[-1] <= 1e-9 * (abs(value) + abs(self.point.value)):
                value = self._history[-1]
            elif self.point.surface.ridge.max(initial=0) > self.refitter.penalty.ridge:
                self._history.clear()  # the weak ridge has come in: this is another objective
        self._history.append(value)

    def _out_of_budget(self) -> bool:
        self._iterations += 1
        if self.clock.expired():
            self._stopped = self.clock.reason
        elif self._iterations > ITERATIONS:
            self._stopped = f"no fixed point was reached in {ITERATIONS} iterations"
        return self._stopped is not None

    def _renew(self, rule: Rule) -> None:
        """Pass over X, and gather the active groups with those that pull hardest."""
        point, pulls = self.point, self.pulls(rule)
        solution = point.solution() if isinstance(rule, SoftThreshold) else point.surface.solution
        count = _SPARE + (rule.k if isinstance(rule, KeepLargest) else len(solution.support))
        steepest = np.argsort(-pulls, kind="stable")[:count]
        groups = np.union1d(steepest, np.array(solution.support, int))
        self.point = self._on(self._gather(groups), solution)
        self._pulled = self.point, self._pulled[1]

    def _gather(self, groups: Ints) -> WorkingSet:
        return WorkingSet(self.problem, groups, self.refitter.working)

    def _on(self, working: WorkingSet, solution: Solution) -> Point:
        return Surface(working, self.refitter.penalty, solution).start()
