"""How much search a problem deserves beyond a plain descent, judged by what the descent saw.

Local optima need near substitutes, and a quadratic model misleads only about large moves. Problems
that show neither pay for no more search.
"""

from __future__ import annotations

import math

import numpy as np

from l20dsl.engine.problem import Solution
from l20dsl.engine.swap.local_search import (
    COLLINEARITY,
    CONTESTED,
    CORRELATED,
    EXPLAINED,
    RECOVERED,
    STATE,
    SUBSTITUTE,
)
from l20dsl.engine.swap.proposals import Proposer

_FEW_GROUPS = 200
_PATIENT, _STEADY, _IMPATIENT = 300, 40, 10  # failed kicks in a row
_RESTARTS = 12
_KICK_BUDGET = 2e8  # multiply-adds that a run of failed kicks may cost
_FREE = 2e6  # multiply-adds that nobody notices
_CHEAP_REFIT = 2e5  # multiply-adds of a Hessian, below which refits are made freely


class Effort:
    """`state` is the board's after the latest descent.

    `explained` is the mean R² of X's columns on the active ones, at the latest pass.
    """

    def __init__(self, proposer: Proposer, constrained: bool) -> None:
        """`constrained` says that the fixed columns alone cannot reach the domain."""
        self._proposer, self._working, self._constrained = proposer, proposer.working, constrained
        self._few = len(proposer.problem.groups) <= _FEW_GROUPS
        self.state, self.explained = np.zeros(STATE), 0.0

    @property
    def small(self) -> bool:
        """Whether there are few groups, all at hand, so that care costs little."""
        return self._few and self._working.whole

    @property
    def collinear(self) -> bool:
        """Whether columns are correlated and an active one has a near substitute."""
        return bool(self.state[COLLINEARITY] > CORRELATED and self.state[RECOVERED] > SUBSTITUTE)

    @property
    def severe(self) -> bool:
        """Whether, besides, some column is nearly a combination of the active ones."""
        return self.collinear and bool(self.state[COLLINEARITY] > 0.8)

    @property
    def tangled(self) -> bool:
        """Whether nearly any column could belong to the best support."""
        explained = self.state[EXPLAINED] if self._working.whole else self.explained
        if self._few:
            return self.severe or (self.collinear and bool(explained > 0.5))
        return self.severe and bool(explained > 0.8)

    def distrusts(self, solution: Solution) -> bool:
        """Whether a move in doubt is large enough to mislead the model, and refits are cheap."""
        return self._doubtful(solution, 0.03 if self._careful else 0.5)

    def restarts(self, solution: Solution) -> int:
        """Return how often to start afresh, if a better support may be too far for the model."""
        if (
            self._careful
            and self.state[COLLINEARITY] > CORRELATED
            and self._doubtful(solution, 0.03)
        ):
            return 2 * _RESTARTS
        return _RESTARTS * self._doubtful(solution, 0.5)

    def doubts(self, solution: Solution) -> tuple[int, float] | None:
        """Return how many of the model's best supports to refit, if any is in doubt, and a slack.

        The model errs in proportion to a move's size, so a swap that loses less than that share
        of what it drops may yet win.
        """
        if self._proposer.exact:
            return None
        if self._doubtful(solution, 2.0):
            return 48, math.inf  # as near separation, where the model means little
        count, slack = (10, 0.3) if self._cheap(solution) else (4, 0.1)
        if self.distrusts(solution):
            count, slack = 12, 1.0 if self.restarts(solution) else 0.45
        return (count, slack) if self.state[RECOVERED] > 1 - slack else None

    def patience(self, current: Solution, k: int, alone: bool = True) -> int:
        """Return how many kicks in a row may fail. `alone` says that no other size is wanted."""
        groups = len(self._working.position)
        if not 2 <= k == len(current.support) < groups or self.state[RECOVERED] <= 0.55:
            return 0
        work, predictors = self._proposer.kick_work(k), self._working.problem.predictors
        if self.tangled:
            useful = min(_PATIENT, 70 * k, math.comb(groups, k))
            return max(_IMPATIENT, min(useful, int(_KICK_BUDGET / work)))
        if self.small and self.collinear:
            return min(_STEADY, int(_KICK_BUDGET / work), math.comb(groups, k))
        if (
            self.collinear
            or self.distrusts(current)
            or (self.state[RECOVERED] > SUBSTITUTE and alone)
        ):
            # These are a long shot, so they may cost about as much as one pass over X.
            return min(_IMPATIENT, int(max(4 * predictors.n * predictors.p, _FREE) / work))
        return 0

    @property
    def _careful(self) -> bool:
        return self.small or self.tangled

    def _doubtful(self, solution: Solution, share: float) -> bool:
        """Whether refits are cheap, and a group with a rival is worth this share of the loss."""
        if self._proposer.exact:
            return False
        size = min(solution.loss, self._working.problem.predictors.total)
        large = self.state[CONTESTED] > share * size
        return bool(large or self._constrained) and self._cheap(solution)

    def _cheap(self, solution: Solution) -> bool:
        cells = sum(e.coef.size * e.coef[0].size for e in solution.estimates)
        return self._working.problem.predictors.n * cells < _CHEAP_REFIT * (1 + 4 * self.small)
