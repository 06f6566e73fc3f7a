"""The loop that ℓ2,0-PG, ℓ2,0-IIHT and the ℓ2,1 baseline share.

Steps are taken on a window of X: the active groups and those of steepest slope. A pass over X then
chooses the window afresh, and the run ends when the first step on it moves nothing. No group
outside could have entered before those inside, so that point is a fixed point on all of X.

On given rows, gradient steps approach their limit at a rate set by the columns' condition number,
which is 10¹² for spectra. So once the rows stop changing, Newton's method goes to that limit.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from l20dsl.engine.clock import Clock
from l20dsl.engine.problem import Answer, Solution
from l20dsl.engine.proximal import shrunken
from l20dsl.engine.proximal.rules import KeepLargest, Rule, SoftThreshold
from l20dsl.engine.proximal.step import ROUNDING, advance, long_step, metric, objective
from l20dsl.engine.proximal.surface import Point, Surface
from l20dsl.engine.proximal.window import Window
from l20dsl.engine.refit import Refitter
from l20dsl.kernels.interface import Floats, Ints

ITERATIONS = 20_000
_WHOLE = 1 << 16  # cells of an X that is its own window
_SPARE = 24  # groups in a window beyond twice the active ones
_TOLERANCE = 1e-8  # on the ℓ2,1 optimality conditions, relative to the penalty
_NEGLIGIBLE = 1e-11  # a gain this small, for each observation, is rounding
_SHORTEST = 1e-10  # of the long step; a shorter one moves nothing wherever it is tried


class Descent:
    """Runs of proximal gradient on one problem, each from where the last one ended.

    `bound` is at least λmax(∇²φ) everywhere, or inf. `origin` is an exact fit to start from.
    """

    def __init__(self, refitter: Refitter, origin: Solution, bound: float, clock: Clock) -> None:
        self.refitter, self.problem, self.bound, self.clock = (
            refitter,
            refitter.problem,
            bound,
            clock,
        )
        predictors = self.problem.predictors
        self._whole = predictors.n * predictors.p <= _WHOLE
        groups = (
            np.arange(len(self.problem.groups)) if self._whole else np.array(origin.support, int)
        )
        self.point = self._on(self._window(groups), refitter.finish(origin))
        self._pulled: tuple[Point | None, Floats] = None, np.empty(0)
        self._aliased: set[int] = set()
        self._history: list[float] = []
        self._stopped: str | None = None
        self._iterations = 0
        self.t = math.inf

    def run(self, rule: Rule) -> Answer:
        """Iterate to a fixed point of the rule."""
        self._history, self._stopped, self._iterations = [], None, 0
        self._record(rule)
        while True:
            if not self._whole:
                self._move_window(rule)
            if not self._iterate(rule) or self._whole or self._stopped:
                break
        if isinstance(rule, SoftThreshold):
            self.point = shrunken.without_copies(self.point)
            solution = self.point.solution()
            if any(block.unknown for block in self.problem.blocks):
                window = self.point.surface.window
                A = window.A[window.columns(self.point.active)]
                solution = shrunken.with_constants(self.problem, solution, A)
                last = solution.objective + rule.charge(self.point.squares)
                self._history.append(min(last, self._history[-1]))
        else:
            solution = self.point.surface.solution
        return Answer(
            solution,
            rule.charge(self.point.squares),
            self._stopped,
            history=tuple(self._history),
            step=self.t,
            shrunken=isinstance(rule, SoftThreshold),
        )

    def pulls(self, rule: Rule) -> Floats:
        """Return ‖∇ⱼl‖² for every group that may enter, and 0 for the others."""
        point, problem = self.point, self.problem
        surface, window = point.surface, point.surface.window
        if self._whole:
            pulls = window.total(1 / metric(surface, rule) @ np.square(point.slope))
        else:
            if self._pulled[0] is not point:
                rows = np.concatenate([np.tile(b.enters[:, -1], b.q) for b in problem.blocks])
                squares = np.square(problem.predictors.correlate(point.score[rows]))
                units = (surface.scale**2 / metric(surface, rule))[rows]
                self._pulled = point, problem.groups.total(np.einsum("d,dp->p", units, squares))
            pulls = self._pulled[1].copy()
        pulls[[*window.support(point.active), *self._aliased]] = 0
        return pulls

    def _iterate(self, rule: Rule) -> bool:
        """Step until the point is fixed on its window. Returns whether it moved.

        The soft rule steps from a point extrapolated as in FISTA, and starts that afresh whenever
        the objective would rise.
        """
        soft = isinstance(rule, SoftThreshold)
        start = anchor = self.point
        self.t, exact, run = self._first_step(rule), not soft, 0
        longest, unpolished = self.t, 0
        while not self._out_of_budget():
            before = self.point
            slope = self._entering_slope(rule) if exact else anchor.slope
            trial, self.t = advance(anchor, slope, rule, self.t, self.bound, self._tolerance(rule))
            if anchor is before and (exact or soft):
                if soft and self.t < _SHORTEST * longest:
                    self._stopped = "no step stays inside the family's domain"
                if trial is None or self._stopped:
                    break
            if trial is not None and (anchor is before or self._below(trial, before, rule)):
                self.point, exact, run = trial, False, run + 1
                self._record(rule)
            unpolished += 1
            if isinstance(rule, SoftThreshold):
                if unpolished % 8 == 0 and unpolished > 4 * shrunken.newton_cost(self.point):
                    self._polish(rule)
                    before, unpolished = self.point, 0
                anchor, run = self._extrapolate(before, run)
                continue
            if (self.point.active == before.active).all():
                self._refit(rule)
                self.t, exact = self._first_step(rule), True
            anchor = self.point
        if not (exact or soft):
            self._refit(rule)
        return self.point is not start

    def _first_step(self, rule: Rule) -> float:
        """A swap must outweigh the row that it displaces, so that rule tries a longer step."""
        return long_step(self.point, rule) * (1.5 if isinstance(rule, KeepLargest) else 1.0)

    def _tolerance(self, rule: Rule) -> float:
        """Return the largest entry of (B⁺ − B)/t that counts as no movement."""
        if not isinstance(rule, SoftThreshold):
            return 0.0
        rounding = 4e-15 * np.abs(self.point.coef).max(initial=0) / long_step(self.point, rule)
        return _TOLERANCE * rule.penalty + float(rounding)

    def _entering_slope(self, rule: Rule) -> Floats:
        """Return the slope at an exact fit, where it is zero on the columns in use."""
        point, window = self.point, self.point.surface.window
        gains = self.t / 2 * window.total(1 / metric(point.surface, rule) @ np.square(point.slope))
        open_ = ~point.active & (gains > _NEGLIGIBLE * self.problem.predictors.total)
        if self._aliased:
            open_ &= ~np.isin(window.groups, list(self._aliased))
        return point.slope * window.each(open_, False)

    def _extrapolate(self, before: Point, run: int) -> tuple[Point, int]:
        """Return B + run/(run + 3)·(B − B_before), or B and a new run if that is no use."""
        point = self.point
        if point is not before:
            ahead = point.surface.at(point.coef + run / (run + 3) * (point.coef - before.coef))
            if ahead.value < math.inf:
                return ahead, run
        return point, 0

    def _refit(self, rule: Rule) -> None:
        """Move to the exact fit on the active rows, constants included, less any aliased rows."""
        point, window = self.point, self.point.surface.window
        active = point.active if self.problem.ridge else window.independent(point.active)
        support, last = window.support(active), point.surface.solution
        if not set(last.support) <= set(support):
            self._aliased.clear()
        self._aliased.update(window.support(point.active & ~active))
        near = last if all(block.steady for block in self.problem.blocks) else point.solution()
        self.point = self._on(window, self.refitter.finish(self.refitter.fit(support, near)))
        self._record(rule)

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
        value = objective(self.point, rule) + self.point.surface.base
        if self._history and value > self._history[-1]:
            if value - self._history[-1] <= 1e-9 * (abs(value) + abs(self.point.value)):
                value = self._history[-1]
            elif self.point.surface.ridge.max(initial=0) > self.problem.ridge:
                self._history.clear()  # the weak ridge has come in: this is another objective
        self._history.append(value)

    def _out_of_budget(self) -> bool:
        self._iterations += 1
        if self.clock.expired():
            self._stopped = self.clock.reason
        elif self._iterations > ITERATIONS:
            self._stopped = f"no fixed point was reached in {ITERATIONS} iterations"
        return self._stopped is not None

    def _move_window(self, rule: Rule) -> None:
        """Pass over X, and gather the active groups with those that pull hardest."""
        point, pulls = self.point, self.pulls(rule)
        solution = point.solution() if isinstance(rule, SoftThreshold) else point.surface.solution
        count = _SPARE + (rule.k if isinstance(rule, KeepLargest) else len(solution.support))
        steepest = np.argsort(-pulls, kind="stable")[:count]
        groups = np.union1d(steepest, np.array(solution.support, int))
        self.point = self._on(self._window(groups), solution)
        self._pulled = self.point, self._pulled[1]

    def _window(self, groups: Ints) -> Window:
        return Window(self.problem, groups, self.refitter.matrix(tuple(groups.tolist())))

    @staticmethod
    def _on(window: Window, solution: Solution) -> Point:
        return Surface(window, solution).at(window.place(solution))


def unshrunken(descent: Descent, answer: Answer) -> Answer:
    """Return the exact fit on the rows of the ℓ2,1 run that has just ended, less aliased ones."""
    point, refitter = descent.point, descent.refitter
    window = point.surface.window
    active = point.active if descent.problem.ridge else window.independent(point.active)
    solution = refitter.finish(refitter.fit(window.support(active)))
    return replace(answer, solution=solution, charge=0.0, shrunken=False)
