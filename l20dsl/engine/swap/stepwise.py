"""Stepwise search by the real loss, for problems whose quadratic model is poor.

Where a few observations dominate the score, the model ranks columns by how well they fit those few.
So candidates are screened by the ranks of the residuals, and judged only by refits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from l20dsl.dtypes import Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.problem import Solution
from l20dsl.engine.swap.effort import Effort
from l20dsl.engine.swap.local_search import OVERSHOOT
from l20dsl.engine.swap.proposals import Proposer
from l20dsl.engine.swap.screening import prospects

_MOST_CANDIDATES = 64  # of one addition; further down the ranks, refits seldom find anything
_TOLERATED = 0.2  # the model's relative error in a gain, below which its own search is enough
_NEGLIGIBLE = 1e-6  # a gain in log-likelihood


class Stepwise:
    """One search, which ends when its moves all fail, or have spent the budget since one won."""

    def __init__(self, proposer: Proposer, effort: Effort, clock: Clock) -> None:
        self._proposer, self._refitter, self._effort = proposer, proposer.refitter, effort
        self._clock, self._refits, self._width = clock, 0.0, 0
        self._gains: dict[int, float] = {}  # what each group has lately added to some fit
        self._restarted = False
        self._error = 0.0  # the model's largest, in the latest addition

    def improve(self, current: Solution, k: int) -> Solution:
        """Return the best fit found on at most k groups, which is no worse than `current`."""
        allowance = self._effort.budget / self._effort.refit_work(current)
        self._width = int(
            np.clip(allowance / (2 * (k + OVERSHOOT)), 8, _MOST_CANDIDATES * self._effort.scale + 8)
        )
        afresh, self._refits = True, allowance
        while True:
            for trial in self._moves(current, k, afresh):
                if trial.merit < current.merit - _NEGLIGIBLE:
                    current, self._refits = trial, allowance
                    break
                if self._refits <= 0 or self._clock.expired():
                    return current
            else:
                return current
            afresh = afresh and not self._restarted

    def _moves(self, current: Solution, k: int, afresh: bool) -> Iterator[Solution]:
        """Yield the results of growing past k and pruning; of each swap; and of a fresh start."""
        first, self._restarted = not self._gains, False
        for trial in self._overshoot(current, k):
            yield trial
            if first and self._error < _TOLERATED and self._refitter.penalty.bounds is None:
                return
        for reduced in self._drops(current):
            yield self._add(reduced)
        if afresh:
            self._restarted = True
            yield from self._overshoot(self._refitter.origin, k)

    def _overshoot(self, current: Solution, k: int) -> Iterator[Solution]:
        for _ in range(k + OVERSHOOT - len(current.support)):
            before = current
            pruned = current = self._add(current)
            while len(pruned.support) > k:
                pruned = self._drops(pruned)[0]
            yield self._refitter.finish(pruned) if pruned is not current else pruned
            if current is before:
                return

    def _drops(self, current: Solution) -> list[Solution]:
        """Return the fits without each group, best first."""
        support, self._refits = current.support, self._refits - len(current.support)
        others = (support[:i] + support[i + 1 :] for i in range(len(support)))
        return sorted((self._refitter.fit(s, current) for s in others), key=lambda fit: fit.merit)

    def _add(self, current: Solution) -> Solution:
        """Return the best fit with one more group, or `current` if no candidate improves on it."""
        if current.merit == math.inf or current.saturated:
            return current
        working, few = self._proposer.working, self._width // 8
        ranked = self._screened(current)[: self._width - 2 * few].tolist()
        lately = sorted(self._gains, key=self._gains.__getitem__, reverse=True)[: 2 * few]
        working.hold((*ranked, *lately))
        expected = self._proposer.gains(current)
        likely = sorted(expected, key=expected.__getitem__, reverse=True)[:few]
        best, error = current, 0.0
        for group in dict.fromkeys(g for g in (*likely, *lately, *ranked) if g in expected):
            trial = self._refitter.fit(tuple(sorted((*current.support, group))), current, -math.inf)
            gain, self._refits = max(current.merit - trial.merit, 0.0), self._refits - 1
            self._gains[group] = max(gain, self._gains.get(group, 0.0) / 2)
            error = max(error, abs(gain - expected[group]) / (max(gain, expected[group]) + 2))
            if trial.merit < best.merit - _NEGLIGIBLE and len(
                working.independent(trial.support)
            ) == len(trial.support):
                best = trial
            if self._clock.expired():
                break
        self._error = error
        return best if best.profiled else self._refitter.fit(best.support, best)

    def _screened(self, current: Solution) -> Ints:
        """Return the groups, most promising first, from one pass over X."""
        problem, expansion = self._proposer.problem, self._proposer.expansion(current)
        A, score = self._proposer.working.matrix(current.support), expansion.score
        if not all(block.kernel.quadratic for block in problem.blocks):
            curvature = expansion.weights.repeat(np.diff(expansion.first), axis=0)
            pearson = score / np.sqrt(curvature / problem.predictors.weights + 1e-12)
            score = ndtri((pearson.argsort().argsort() + 0.5) / score.shape[1]) * (score != 0)
            root = np.sqrt(problem.predictors.weights)
            basis = np.linalg.qr((A * root).T)[0]
            score = score - score * root @ basis @ basis.T / root
        rated = prospects(
            problem, score, A[int(problem.intercept) :], True, self._refitter.penalty.bounds
        )
        rated.entry[list(current.support)] = -1
        return np.argsort(-rated.entry, kind="stable")
