"""Run a search from a good solution, and say what it has proven.

The search deals only in lower bounds. Any subset that it cannot rule out is refitted as every other
solver's would be, so the answer never rests on the search's own arithmetic.
"""

from __future__ import annotations

import math

from l20dsl.engine.exact.choice import choose, obstacle
from l20dsl.engine.exact.framework.goal import Goal, Proposal, Search
from l20dsl.engine.problem import Subset
from l20dsl.engine.solution import SEPARATED, STALLED, Answer, Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.progress import progress

_UNPROVABLE_WORK = 2e9  # multiply-adds spent on a search that can prove nothing
_REFIT_WORK = 2e7  # what a refit counts for
_SHORTFALL = 1e-7  # of the objective: a refit that is further above its bound has missed something
_TIE = 1e-10  # of the objective: a subset that is no further below the best ties with it
_SATURATED = "none: this subset separates the responses completely, and others may do so too"
_UNSETTLED = "none: some subsets did not converge, were nearly dependent, or were too large to hold"


class _Incumbent:
    """The best solution so far. `value` is its merit plus the penalty."""

    def __init__(self, goal: Goal, start: Solution) -> None:
        self.solution, self._refitter, self._penalty = start, goal.refitter, goal.penalty
        self.unsettled = math.inf  # a lower bound on the subsets whose refits are in doubt

    @property
    def value(self) -> float:
        return self.solution.merit + self._penalty * len(self.solution.support)

    @property
    def tie(self) -> float:
        return _TIE * max(abs(self.value), 1.0)

    @property
    def saturated(self) -> bool:
        """Whether no subset can have a lower infimum."""
        return self.solution.saturated and not self._penalty

    def offer(self, proposal: Proposal) -> None:
        """Refit a subset, and keep it if it is better."""
        support, bound = proposal
        if bound >= self.value - self.tie:
            return
        trial = self.solution if support == self.solution.support else self._fit(support)
        value = trial.merit + self._penalty * len(support)
        if value < self.value - self.tie:
            self.solution = trial
            self._shed()
        # A refit leaves out directions that may be rounding in X, which the bound counts.
        short = value - bound > _SHORTFALL * max(abs(value), 1.0) + self.solution.held
        faint = short and self._refitter.working.is_ill_conditioned(support)
        if faint or _any_ended(trial, STALLED):
            self.unsettled = min(self.unsettled, bound)

    def _fit(self, support: Subset) -> Solution:
        return self._refitter.finish(self._refitter.fit(support, self.solution))

    def _shed(self) -> None:
        """Drop the groups that add nothing, such as copies of others, which only fill up k."""
        for group in self.solution.support:
            trial = self._fit(tuple(g for g in self.solution.support if g != group))
            if trial.merit <= self.solution.merit + self.tie:
                self.solution = trial


def prove(search: Swap, start: Solution, k: int | None, penalty: float) -> Answer:
    """Find the best subset of at most k groups or, if k is None, the best under the penalty."""
    clock, count = search.clock, len(search.problem.groups)
    goal = Goal.of(search.refitter, clock, start, count if k is None else min(k, count), penalty)
    best, unprovable = _Incumbent(goal, start), obstacle(goal, start)

    def answer(lower: float, **notes: str) -> Answer:
        solution = best.solution
        # Under separation the objective is held above the merit, which is the infimum.
        held = solution.objective - solution.merit if _any_ended(solution, SEPARATED) else 0
        gap = max(held, 0.0) + max(best.value - lower, 0.0)
        return Answer(solution, penalty * len(solution.support), clock.reason, gap, notes=notes)

    if goal.k == 0 or not goal.searched(start):
        return answer(best.value)
    if best.saturated:
        return answer(goal.constant, proof=_SATURATED)
    tree = choose(goal, start)
    if isinstance(tree, str):
        return answer(-math.inf, proof=f"none: {tree}")

    def lower_bound() -> float:
        lowest = min(tree.lower_bound(), best.unsettled)
        return -math.inf if unprovable else lowest if lowest < best.value - best.tie else math.inf

    subsets = 2**count if k is None else math.comb(count, goal.k)
    allowed = _UNPROVABLE_WORK if unprovable else math.inf
    with progress("branch and bound") as report:
        while tree.work < allowed:
            for proposal in tree.advance(best.value - best.tie, allowed - tree.work):
                best.offer(proposal)
                allowed -= _REFIT_WORK
            if tree.finished or best.saturated or clock.expired():
                break
            gap = max(best.value - lower_bound(), 0.0)
            report(f"objective {best.value:.8g}, gap {gap:.3g}, visited {_visited(tree, subsets)}")

    visited = _visited(tree, subsets)
    if unprovable:
        return answer(-math.inf, proof=f"none: {unprovable}", visited=visited)
    if best.saturated:
        return answer(goal.constant, proof=_SATURATED, visited=visited)
    if tree.finished and lower_bound() < math.inf:
        return answer(lower_bound(), proof=_UNSETTLED, visited=visited)
    return answer(lower_bound(), visited=visited)


def _any_ended(solution: Solution, status: int) -> bool:
    return any((e.status == status).any() for e in solution.estimates)


def _visited(tree: Search, subsets: int) -> str:
    """Say how many subsets and relaxations were fitted."""
    digits = math.log10(subsets)
    total = f"{subsets:,}" if digits < 12 else f"{10 ** (digits % 1):.2f}e+{int(digits)}"
    return f"{tree.fits:,} fits for {total} subsets ({100 * tree.fits / subsets:.3g}%)"
