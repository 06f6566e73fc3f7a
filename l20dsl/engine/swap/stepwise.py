"""Stepwise search by the real loss, for problems whose quadratic model is poor.

Where a few observations dominate the score, the model ranks columns by how well they fit those few.
So candidates are screened by robust score tests, and judged only by refits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from l20dsl.engine.clock import Clock
from l20dsl.engine.problem import Subset
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.effort import FEWEST_CANDIDATES, Effort
from l20dsl.engine.swap.local_search import OVERSHOOT, WEAKEST
from l20dsl.engine.swap.proposals import Proposer
from l20dsl.engine.swap.ranking import ranking
from l20dsl.engine.swap.residuals import NEGLIGIBLE

_MOST_CANDIDATES = 64  # of one addition; further down the ranks, refits seldom find anything
_DEEPER = 3  # times as many, for the last addition before a search gives up
_TOLERATED = 0.2  # the model's relative error in a gain, below which its own search is enough
_LONE = 3  # observations that fit a column alone, so that the model is accurate only nearby


class Stepwise:
    """One search, which ends when its moves all fail, or have spent the budget since one won."""

    def __init__(
        self,
        proposer: Proposer,
        effort: Effort,
        clock: Clock,
        descend: Callable[[Solution], Solution],
        seed: int,
    ) -> None:
        """`descend` takes a fit to a local optimum of the model's search, at the size wanted."""
        self._proposer, self._refitter, self._effort = proposer, proposer.refitter, effort
        self._clock, self._descend, self._rng = clock, descend, np.random.default_rng(seed)
        self._refits, self._width = 0.0, 0  # how many are left; the candidates for an addition
        self._gains: dict[int, float] = {}  # what each group has lately added to some fit
        self._fits: dict[Subset, Solution] = {}
        self._error = 0.0  # the model's largest so far

    def improve(self, current: Solution, k: int) -> Solution:
        """Return the best fit found on at most k groups, which is no worse than `current`."""
        effort, allowance = self._effort, self._effort.budget / self._effort.refit_work(current)
        widest = min(allowance / (2 * (k + OVERSHOOT)), _MOST_CANDIDATES * effort.scale)
        self._refits, self._width = allowance, max(int(widest), FEWEST_CANDIDATES)
        restarts = self._restarts(current, k, effort.correlated)
        for trial in self._rivals(current, k):
            current = trial if trial.merit < current.merit - NEGLIGIBLE else current
        if self._is_accurate(current, k):
            effort.tested = current
            return current
        while True:
            moves = chain(self._overshoot(current, k), self._swaps(current), restarts)
            for trial in chain(self._affordable(moves), self._last_resort(current, allowance)):
                if trial.merit < current.merit - NEGLIGIBLE:
                    current, self._refits = trial, allowance
                    break
            else:
                return current

    def _affordable(self, moves: Iterator[Solution]) -> Iterator[Solution]:
        for trial in moves:
            yield trial
            if self._refits <= 0 or self._clock.expired():
                return

    def _last_resort(self, current: Solution, allowance: float) -> Iterator[Solution]:
        """Seek a substitute for the weakest group much further down the ranks."""
        if current.support and not self._clock.expired():
            self._refits = allowance / 4
            yield self._add(self._drops(current)[0], _DEEPER)

    def _is_accurate(self, current: Solution, k: int) -> bool:
        """Test the model against refits: on the cheapest drop, and on candidates to swap in."""
        if len(current.support) < k or self._refitter.penalty.bounds is not None:
            return False
        if self._refitter.unbounded or self._effort.carriers(current) < _LONE:
            return False
        weakest = self._effort.state[WEAKEST]
        self._compare(self._drops(current)[0].merit - current.merit, weakest)
        if self._error >= _TOLERATED:
            return False
        swapped = self._pruned(self._add(current), k)
        return self._error < _TOLERATED and swapped.merit > current.merit - NEGLIGIBLE

    def _compare(self, real: float, expected: float) -> None:
        self._error = max(self._error, abs(real - expected) / (max(real, expected) + 1))

    def _rivals(self, current: Solution, k: int) -> Iterator[Solution]:
        """Yield the fits at the model's other local optima, which it underrates from afar."""
        proposer, patience = self._proposer, 4 * self._effort.patience(current, k)
        if patience:
            affordable = int(self._effort.budget / 16 / proposer.perturbation_work(k))
            pool = proposer.descend(current, k, 0, self._width // 2)
            proposer.perturb(pool, k, min(patience, affordable), self._clock)
            for support in proposer.supports(pool):
                if support != current.support:
                    yield self._fit(support, current, current.merit)

    def _restarts(self, current: Solution, k: int, correlated: bool) -> Iterator[Solution]:
        """Yield fits grown from nothing and then, among correlated columns, from random groups."""
        yield from self._overshoot(self._refitter.origin, k)
        yield from self._overshoot(self._leap(k), k)
        groups = self._proposer.working.groups
        for entering in self._rng.permutation(groups)[: self._width * correlated].tolist():
            staying = self._rng.permutation(current.support)[: self._rng.integers(max(k - 1, 1))]
            start = self._fit(tuple(sorted({*staying.tolist(), entering})), current)
            self._refits -= 2 * k
            yield self._descend(start) if start.merit < math.inf else start

    def _overshoot(self, current: Solution, k: int) -> Iterator[Solution]:
        """Yield the fits on the way to a few more than k groups, each pruned back to k."""
        for _ in range(k + OVERSHOOT - len(current.support)):
            before = current
            current = self._add(current)
            yield self._pruned(current, k)
            if current is before:
                return

    def _leap(self, k: int) -> Solution:
        """Fit the leading groups at once, and prune below k. Their outliers may hide each other."""
        origin = self._refitter.origin
        ranked = ranking(self._refitter, origin, self._proposer.expansion(origin))
        wider = (*origin.support, *ranked[: k + OVERSHOOT].tolist())
        self._proposer.working.hold(wider)
        support = tuple(sorted(self._proposer.working.independent(wider)))
        return self._pruned(self._fit(support, origin), k - 1)

    def _pruned(self, current: Solution, k: int) -> Solution:
        while len(current.support) > k:
            current = self._drops(current)[0]
        return current

    def _swaps(self, current: Solution) -> Iterator[Solution]:
        yield from map(self._add, self._drops(current))

    def _drops(self, current: Solution) -> list[Solution]:
        """Return the fits without each group, best first."""
        support = current.support
        others = (support[:i] + support[i + 1 :] for i in range(len(support)))
        return sorted((self._fit(s, current) for s in others), key=lambda fit: fit.merit)

    def _add(self, current: Solution, depth: int = 1) -> Solution:
        """Return the best fit with one more group, or `current` if no candidate improves on it."""
        if current.merit == math.inf or current.saturated:
            return current
        working, few = self._proposer.working, self._width // FEWEST_CANDIDATES
        ranked = ranking(self._refitter, current, self._proposer.expansion(current))
        ranked = ranked[: depth * self._width - 2 * few].tolist()
        lately = sorted(self._gains, key=self._gains.__getitem__, reverse=True)[: 2 * few]
        working.hold((*ranked, *lately))
        expected = self._proposer.gains(current)
        likely = sorted(expected, key=expected.__getitem__, reverse=True)[:few]
        best = current
        for group in dict.fromkeys(g for g in (*likely, *lately, *ranked) if g in expected):
            trial = self._fit(tuple(sorted((*current.support, group))), current, -math.inf)
            gain = max(current.merit - trial.merit, 0.0)
            self._gains[group] = max(gain, self._gains.get(group, 0.0) / 2)
            self._compare(gain, expected[group])
            wins = gain > current.merit - best.merit + NEGLIGIBLE
            if wins and working.independent(trial.support) == trial.support:
                best = trial
            if self._refits < -self._width or self._clock.expired():
                break
        return best if best.profiled else self._fit(best.support, best)

    def _fit(self, support: Subset, near: Solution, rival: float = math.inf) -> Solution:
        """Refit a support, unless an earlier move has. The moves' paths often cross."""
        if support in self._fits:
            return self._fits[support]
        fit = self._refitter.fit(support, near, rival)
        self._refits -= self._width if fit.stalled else 1
        if fit.profiled and fit.merit < math.inf:
            self._fits[support] = fit
        return fit
