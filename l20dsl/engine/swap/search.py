"""The default solver: the best k groups by additions, drops and swaps.

The quadratic model proposes supports from a working set and an exact refit confirms them. Passes
over X bring in the groups that could compete. Where a descent has met near substitutes, or a poor
model, further stages look further; other problems never pay for them.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations

import numpy as np

from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.refit import INFEASIBLE, Refitter
from l20dsl.engine.problem import Penalty, Subset
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.effort import SUBSTITUTE, Effort
from l20dsl.engine.swap.local_search import WEAKEST, ElitePool
from l20dsl.engine.swap.proposals import Proposer
from l20dsl.engine.swap.residuals import grow_on_residuals
from l20dsl.engine.swap.screening import prospects
from l20dsl.engine.swap.stepwise import Stepwise
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import DataError

TIE = 1e-12  # of the loss
_COMPETITIVE = 0.5  # of the weakest active group's worth, which earns a place in the working set


class Swap:
    """A search on one problem. It keeps its working set, so later sizes cost less."""

    def __init__(
        self, working: WorkingSet, clock: Clock, seed: int, refitter: Refitter | None = None
    ) -> None:
        self.working, self.problem, self.clock, self._seed = working, working.problem, clock, seed
        self.refitter = refitter or Refitter(working, Penalty())
        self.origin = self.refitter.origin
        self.proposer = Proposer(self.refitter, seed)
        self.effort = Effort(self.proposer)
        self._merits: dict[Subset, float] = {}
        self._proven: dict[int, Subset] = {}
        self._screened: Subset | None = None
        self._perturbed: Subset | None = None

    def detached(self) -> Callable[[], Swap]:
        """Return a maker of fresh searches on the working set as it is, which cannot reach X."""
        refitter = copy.copy(self.refitter)
        refitter.working = self.working.detached()
        return partial(Swap, refitter.working, Clock(), self._seed, refitter)

    def glance(self, k: int, start: Solution | None = None) -> Solution:
        """Return a fit on at most k groups from one descent in the working set, if that will do.

        It is for one size among many. On collinear columns or under bounds, it is the `best`.
        """
        current, k = self._begin(start, k)
        if k:
            current = self._descend(current, k, roughly=True)
        bounded = self.refitter.penalty.bounds is not None
        return self._improve(current, k) if k and (self.effort.collinear or bounded) else current

    def stride(self, k: int, start: Solution | None = None) -> Solution:
        """Return the fit on the rough model's best k groups, or `start` if that is no better."""
        current, k = self._begin(start, k)
        if not k:
            return current
        pool = self.proposer.descend(current, k, 10 * k, roughly=True)
        self.effort.state = pool.state
        return self._first_better(current, pool, k) or current

    def best(self, k: int, start: Solution | None = None) -> Solution:
        """Return the best fit on at most k groups that the quadratic model leads to."""
        current, k = self._begin(start, k)
        return self._improve(self._descend(current, k), k) if k else current

    def solve(self, k: int, start: Solution | None = None) -> Solution:
        """Return the best fit found on at most k groups, by every means that the budget allows."""
        current, k = self._begin(start, k)
        if not k:
            return current
        current = self._descend(current, k)
        if self.effort.can_enumerate(current, k):
            return self._enumerate(current, k)
        current = self._improve(current, k)
        return self.verified(current, k) if self.refitter.penalty.bounds is None else current

    def verified(self, current: Solution, k: int) -> Solution:
        """Search on by the real loss, if the latest descent gives cause to distrust the model."""
        if not self.effort.distrusts(current):
            return current
        state = self.effort.state
        descend = partial(self._descend, k=k)
        found = Stepwise(self.proposer, self.effort, self.clock, descend, self._seed).improve(
            current, k
        )
        self.effort.state = state
        return found

    def weakest(self, start: Solution, k: int) -> float:
        """Return the least worth of a group in the rough model, once `start` is resized to k."""
        return float(self.proposer.descend(start, k, 0, roughly=True).state[WEAKEST])

    def is_proven(self, solution: Solution, k: int) -> bool:
        """Return whether no subset of at most k groups beats this solution, as is known by now."""
        return self._proven.get(k) == solution.support

    def screen(self, at: Solution, k: int, weakest: float = 0.0) -> bool:
        """Pass over X for groups that could compete with `at`. Returns whether any came in."""
        working, effort, first = self.working, self.effort, self._screened is None
        if working.whole or at.support == self._screened:
            return False
        self._screened = at.support
        score = self.proposer.expansion(at).score
        active = working.matrix(at.support)[int(self.problem.intercept) :]
        rated = prospects(
            self.problem, score, active, effort.correlated, self.refitter.penalty.bounds
        )
        effort.explained = rated.explained
        if effort.collinear:
            # Perturbations need the whole range of columns: all of them, or an even sample too.
            room = working.room(k)
            rated.reach[:: 1 + 2 * len(rated.reach) // room] = np.inf
            return working.admit(rated.reach, 0.0, room, at.support, k)
        count = 16 + 2 * k if first else (16 + k) * (1 + effort.correlated)
        if self.proposer.exact and not first:
            count = max(count, len(rated.gain) // 48)  # one model makes a larger set cheap
        count, weakest = min(count, working.room(k)), weakest if len(at.support) == k else 0.0
        priority = rated.priority(weakest, count // 2, effort.correlated)
        return working.admit(priority, _COMPETITIVE * weakest, count, at.support, k)

    def charge(self, support: Subset) -> float:
        """Return the summed penalty of these groups, if the proposer has any."""
        penalties = self.proposer.penalties
        return 0.0 if penalties is None else float(penalties[list(support)].sum())

    def _begin(self, start: Solution | None, k: int) -> tuple[Solution, int]:
        """Return where a search starts, and the size that it can reach."""
        if k < len(self.origin.support):
            raise DataError(INFEASIBLE)
        if not self.refitter.penalty.ridge:
            k = min(k, max(self.problem.predictors.n - self.problem.intercept, 0))
        if self._screened is None:
            self.screen(start or self.origin, k)
        return start if start and k else self.origin, k

    def _improve(self, current: Solution, k: int) -> Solution:
        """Go on from the end of a descent, until nothing that is worth trying helps."""
        while self.effort.scale and not self.clock.expired():
            better = (
                self._rescreen(current, k)
                or self._refit_near_ties(current, k)
                or self._perturb(current, k)
            )
            if better is None:
                break
            current = self._descend(better, k)
        # The model knows nothing of bounds, so no search under them ends without the real loss.
        return current if self.refitter.penalty.bounds is None else self.verified(current, k)

    def _enumerate(self, current: Solution, k: int) -> Solution:
        """Try every subset: in the model if that is exact, and otherwise by refits."""
        problem, refitter, sure = self.problem, self.refitter, True
        supports: Iterable[Subset]
        if self.proposer.exact and k < len(problem.groups):
            supports, inflation = self.proposer.enumerate(current, k)
        else:
            every = tuple(range(len(problem.groups)))
            supports, inflation = combinations(every, k), 0.0
            lone = k == 1 and problem.groups.single and not len(problem.kept)
            sure = lone or not self.working.is_ill_conditioned(every)
        for support in supports:
            bar = current.merit - TIE * current.loss
            trial = current if support == current.support else refitter.fit(support, current, bar)
            sure &= trial.profiled and not trial.stalled
            if trial.merit < bar and (trial := self._reduced(trial, current)).merit < bar:
                current = trial
            if self.clock.expired():
                return current
        if sure and refitter.is_global(current, inflation):
            self._proven[k] = current.support
        return current

    def _descend(self, current: Solution, k: int, roughly: bool = False) -> Solution:
        """Resize to k, then accept proposals until none is better.

        `roughly` lets the model be that of an earlier solution, or borrow its curvature.
        """
        proposer = self.proposer
        # Far from the point of expansion, only a superset is sure to be better, so swaps wait.
        wait = len(current.support) not in (0, k) and not (proposer.exact or roughly)
        while True:
            pool = proposer.descend(current, k, 0 if wait else 10 * k, roughly=roughly)
            self.effort.state = pool.state
            better = self._first_better(current, pool, k)
            if better is None and roughly and len(current.support) < k:
                return self._descend(current, k)
            final = proposer.serves(better, roughly) if better else proposer.exact or not wait
            if final or self.clock.expired():
                return grow_on_residuals(self.refitter, better or current, k)
            current, wait = better or current, False

    def _rescreen(self, current: Solution, k: int) -> Solution | None:
        """Bring in the groups that could compete, and return a better fit if they give one."""
        if not self.screen(current, k, self.effort.state[WEAKEST]):
            return None
        better = self._descend(current, k)
        return None if better is current else better

    def _refit_near_ties(self, current: Solution, k: int) -> Solution | None:
        """Refit the swaps that lose so narrowly in an inexact model that they may yet win."""
        count = self.effort.near_ties(current)
        if not count:
            return None
        return self._first_better(
            current, self.proposer.descend(current, k, 0, count, 1 - SUBSTITUTE), k
        )

    def _perturb(self, current: Solution, k: int) -> Solution | None:
        """Look for a better local optimum of the model."""
        patience = self.effort.patience(current, k)
        if not patience or current.support == self._perturbed:
            return None
        pool = self.proposer.descend(current, k, 0)
        self.proposer.perturb(pool, k, patience, self.clock)
        better = self._first_better(current, pool, k)
        # In an exact model the winner has had its own run of failures.
        self._perturbed = (better if better and self.proposer.exact else current).support
        return better

    def _first_better(self, current: Solution, pool: ElitePool, k: int) -> Solution | None:
        """Refit a pool's supports in turn, and return the first that beats `current`."""
        for support in self.proposer.supports(pool):
            bar = self._bar(current, support, k)
            if support != current.support and self._merits.get(support, -math.inf) < bar:
                trial = self.proposer.read(support) or self.refitter.fit(support, current, bar)
                if trial.held and (independent := self._independent(support, current)) != support:
                    bar = self._bar(current, independent, k)
                    trial = self.refitter.fit(independent, current, bar)
                self._merits[support] = trial.merit
                if trial.merit < bar:
                    return trial
                if self.clock.expired():
                    break
        return None

    def _bar(self, current: Solution, support: Subset, k: int) -> float:
        """Return the merit below which a fit on this support replaces `current`.

        With penalties, size comes first and the charged merit second, so no search can cycle.
        """
        size, bar = len(current.support), current.merit - TIE * current.loss
        if size > k:
            return math.inf
        if self.proposer.penalties is None or len(support) > size:
            return bar
        dearer = self.charge(support) - self.charge(current.support)
        return bar - dearer if len(support) == size else -math.inf

    def _reduced(self, trial: Solution, current: Solution) -> Solution:
        """Return a fit without the groups that others span, unless a ridge or bounds need them."""
        support = self._independent(trial.support, current)
        if support == trial.support:
            return trial
        reduced = self.refitter.fit(support, current)
        return reduced if trial.held or reduced.merit <= trial.merit + TIE * trial.loss else trial

    def _independent(self, support: Subset, current: Solution) -> Subset:
        """Drop the groups that the others span, keeping those of `current` by preference."""
        order = tuple(sorted(support, key=lambda group: group not in current.support))
        return tuple(sorted(self.working.independent(order)))
