"""The loop that all the proximal solvers share.

Steps are taken on a working set: the active groups and those of steepest gradient. A pass over X
then chooses that set afresh, and the run ends when the first step on it moves nothing. No group
outside could have entered before those inside, so that point is a fixed point on all of X.

On given rows, gradient steps approach their limit at a rate set by the columns' condition number,
which is 10¹² for spectra. So once the rows stop changing, Newton's method goes to that limit.
Every move lowers the objective, and a run ends only at a fixed point of the plain step.
"""

from __future__ import annotations

import math
from typing import ClassVar, Generic, TypeVar

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Subset
from l20dsl.engine.proximal.rules import Rule
from l20dsl.engine.proximal.smooth import Point, SmoothPart, in_cone
from l20dsl.engine.proximal.step import objective
from l20dsl.engine.solution import Answer, Solution
from l20dsl.engine.working_set import WorkingSet

R = TypeVar("R", bound=Rule)

ITERATIONS = 20_000
_FEW_CELLS, _FEW_GROUPS = 1 << 16, 128  # of an X that is its own working set
_SPARE = 24  # groups in a working set beyond twice the active ones


class Descent(Generic[R]):
    """Runs of proximal gradient on one problem, each from where the last one ended.

    `bound` is at least λmax(∇²φ) everywhere, or inf. `t` is the length of the latest step.
    """

    unit_free: ClassVar[bool]  # whether responses are measured in units of their dispersions

    def __init__(self, refitter: Refitter, bound: float, clock: Clock) -> None:
        self.refitter, self.problem = refitter, refitter.problem
        self.bound, self.clock, self.t = bound, clock, math.inf
        predictors, count = self.problem.predictors, len(self.problem.groups)
        self._whole = predictors.n * predictors.p <= _FEW_CELLS and count <= _FEW_GROUPS
        groups = np.arange(count) if self._whole else np.array(refitter.origin.support, int)
        self.point = self._on(self._gather(groups), refitter.finish(refitter.origin))
        self._steepness: Floats | None = None  # at the point, until it moves
        self._history: list[float] = []
        self._stopped: str | None = None
        self._iterations = self._known = 0  # the latter counts the columns known to be unbounded

    def run(self, rule: R) -> Answer:
        """Iterate to a fixed point of the rule, without any columns that leave it no bound."""
        start = self.point
        while True:
            self._known = len(self.refitter.unbounded)
            answer = self._run(rule)
            self.refitter.blame(answer.solution)
            if len(self.refitter.unbounded) == self._known:
                return answer
            self.refitter, self._steepness = self.refitter.avoiding(), None
            self.point = self._on(start.working, self.refitter.fit(start.support, start.solution()))

    def _run(self, rule: R) -> Answer:
        self._history, self._stopped, self._iterations = [], None, 0
        self._record(rule)
        while not self._stopped:
            if not self._whole:
                self._renew(rule)
            start = self.point
            self._iterate(rule)
            if (self._whole or self.point is start) and not self._escape(rule):
                break
        solution = self._conclude(rule)
        history = tuple(self._history)
        return Answer(
            solution, rule.charge(self.point), self._stopped, history=history, step=self.t
        )

    def unshrunken(self) -> Solution:
        """Return the exact fit on the rows where the last run ended, less any aliased ones."""
        return self.refitter.finish(self.refitter.fit(self._independent(self.point.active)))

    def steepness(self, dual: int) -> Floats:
        """Return the `dual` norm of each inactive group's gradient, within the bounds; else 0."""
        if self._steepness is None:
            self._steepness, _ = self._scan(dual, self.point.score[:0])
        return self._steepness

    def _scan(self, dual: int, others: Floats) -> tuple[Floats, Floats]:
        """Return `steepness`, and from the same pass the products of `others`, (r, n), with X."""
        point, problem, smooth = self.point, self.problem, self.point.smooth
        if self._whole:
            downhill, products = in_cone(-point.gradient, smooth.limits), smooth.products(others)
            total, units = point.working.total, 1 / np.sqrt(smooth.metric)
        else:
            rows = np.concatenate([np.tile(b.enters[:, -1], b.q) for b in problem.blocks])
            both = problem.predictors.correlate(-point.score[rows], others)
            downhill, products = np.split(both, [np.count_nonzero(rows)])
            downhill = in_cone(downhill, smooth.penalty.bounds)
            total, units = problem.groups.total, (smooth.scale / np.sqrt(smooth.metric))[rows]
        steepness = total(units**dual @ np.abs(downhill) ** dual) ** (1 / dual)
        steepness[list(point.support)] = 0
        return steepness, products

    def _iterate(self, rule: R) -> None:
        """Step until the point is fixed on its working set."""
        raise NotImplementedError

    def _escape(self, rule: R) -> bool:
        """At a fixed point on all of X, look further. Returns whether the run must go on."""
        raise NotImplementedError

    def _conclude(self, rule: R) -> Solution:
        """Return the fit to report."""
        raise NotImplementedError

    def _move(self, point: Point, rule: R) -> None:
        self.point, self._steepness = point, None
        self._record(rule)

    def _record(self, rule: R) -> None:
        """Add the point's objective to the history, without the rises that are rounding."""
        value = objective(self.point, rule) + self.point.smooth.base
        if self._history and value > self._history[-1]:
            if value - self._history[-1] <= 1e-9 * (abs(value) + abs(self.point.value)):
                value = self._history[-1]
            elif self.point.smooth.ridge.max(initial=0) > self.refitter.penalty.ridge:
                self._history.clear()  # the weak ridge has come in: this is another objective
        self._history.append(value)

    def _out_of_budget(self) -> bool:
        self._iterations += 1
        if self.clock.expired():
            self._stopped = self.clock.reason
        elif len(self.refitter.unbounded) > self._known:
            self._stopped = "the likelihood has no bound"
        elif self._iterations > ITERATIONS:
            self._stopped = f"no fixed point was reached in {ITERATIONS} iterations"
        return self._stopped is not None

    def _renew(self, rule: R) -> None:
        """Pass over X, and gather the active groups with the steepest of the others."""
        raise NotImplementedError

    def _regather(self, solution: Solution, size: int, *priorities: Floats) -> None:
        """Hold the point, which is this solution, and enough others by each priority for `size`."""
        others = [np.argsort(-priority, kind="stable")[: size + _SPARE] for priority in priorities]
        groups = np.union1d(np.concatenate(others), np.array(solution.support, int))
        self.point = self._on(self._gather(groups), solution)

    def _independent(self, active: Bools) -> Subset:
        """Return these groups, less any aliased ones. Under a ridge those still count, and stay."""
        support = tuple(self.point.working.groups[active].tolist())
        return support if self.refitter.penalty.ridge else self.point.working.independent(support)

    def _gather(self, groups: Ints) -> WorkingSet:
        return WorkingSet(self.problem, groups, self.refitter.working)

    def _on(self, working: WorkingSet, solution: Solution) -> Point:
        return SmoothPart(working, self.refitter.penalty, solution, self.unit_free).start()
