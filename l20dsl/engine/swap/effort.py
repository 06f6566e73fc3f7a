"""How much search a problem deserves beyond a plain descent, judged by what the descent saw.

Local optima need near substitutes, and a quadratic model misleads only where a few observations
carry a column. Problems that show neither pay for no more search. Work is counted in multiply-adds,
never in seconds, so that an answer does not depend on the machine. `benchmarks/quality.py` shows
what each stage buys.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.jit import compiled
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.local_search import COLLINEARITY, EXPLAINED, RECOVERED, STATE
from l20dsl.engine.swap.proposals import Proposer
from l20dsl.engine.working_set import FEW_CELLS

BUDGET = 4e8  # what a stage may spend without finding anything: about a tenth of a second
SUBSTITUTE = 0.7  # the share of a group's worth that another must recover, to be a near substitute
FEWEST_CANDIDATES = 8  # for one addition by the real loss
_CALL = 5e5  # Python's part of one refit, which also sets the scale of what nobody notices
_CORRELATED = 0.8  # the R² at which columns stand in for one another
_KURTOSIS = 12.0  # of a column under the curvature: four times a normal column's
_KURTOSIS_OF_ANY = 16.0  # the same for the thinnest of many columns
_ENOUGH = 40  # observations behind a column, which excuse twice that kurtosis
_BY_CHANCE = 4  # observations for each unit of log p, below which noise can explain half of y
_FEW_GROUPS = 200


@compiled
def _carriers(A: Floats, weights: Floats) -> float:
    """Return the least (Σ w·x²)²/Σ (w·x²)², over the rows x of A and w of `weights`."""
    least = math.inf
    for pair in range(len(A) * len(weights)):
        x, w, second, fourth = A[pair // len(weights)], weights[pair % len(weights)], 0.0, 0.0
        for i in range(len(x)):
            share = w[i] * x[i] * x[i]
            second, fourth = second + share, fourth + share * share
        least = min(least, second * second / fourth) if fourth > 0 else least
    return least


class Effort:
    """`scale` multiplies the budget. `state` is the pool's after the latest descent.

    `explained` is the mean R² of X's columns on the active ones, at the latest pass. `tested` is
    the latest fit at which the model agreed with refits.
    """

    def __init__(self, proposer: Proposer) -> None:
        self._proposer, self._working, self._problem = proposer, proposer.working, proposer.problem
        self.scale, self.state, self.explained = 1.0, np.zeros(STATE), 0.0
        self.tested: Solution | None = None

    @contextmanager
    def times(self, factor: float) -> Iterator[None]:
        """Scale the effort for a while."""
        before, self.scale = self.scale, factor * self.scale
        try:
            yield
        finally:
            self.scale = before

    @property
    def budget(self) -> float:
        return self.scale * BUDGET

    @property
    def small(self) -> bool:
        """Whether X has few groups or few cells, all at hand, so that care costs little."""
        few = len(self._problem.groups) <= _FEW_GROUPS or self._working.values.size <= FEW_CELLS
        return few and self._working.whole

    @property
    def correlated(self) -> bool:
        """Whether an active group has a near substitute, and some column is nearly spanned."""
        return bool(self.state[RECOVERED] > SUBSTITUTE and self.state[COLLINEARITY] > _CORRELATED)

    @property
    def collinear(self) -> bool:
        """Whether most columns are, so that nearly any could belong to the best support."""
        return self.correlated and self._inflation > 1 / (1 - _CORRELATED)

    def refit_work(self, solution: Solution) -> float:
        """Return what one refit near this solution costs."""
        cells = sum(
            e.coef.size * (e.coef[0].size + 30) + 200 * len(e.coef) for e in solution.estimates
        )
        return _CALL + self._problem.predictors.n * cells

    def patience(self, current: Solution, k: int) -> int:
        """Return how many perturbations in a row may fail.

        They may cost a pass over X, and more as the columns are more collinear or the rows few.
        """
        full = 2 <= k == len(current.support) < len(self._working.groups)
        if not (
            full and (self.state[RECOVERED] > SUBSTITUTE or self.state[COLLINEARITY] > _CORRELATED)
        ):
            return 0
        predictors, inflation = self._problem.predictors, self._inflation
        work = min(max(4 * predictors.n * predictors.p, 2 * _CALL) * inflation**2, BUDGET / 2)
        useful = 20 * inflation**2
        if predictors.n < _BY_CHANCE * math.log(predictors.p):
            work, useful = max(work, BUDGET / 12), math.inf
        useful = min(useful, 70 * k, 3 * len(self._working.groups), 300)
        count = int(self.scale * min(useful, work / self._proposer.perturbation_work(k)))
        return count if count > 2 else 0  # so few would almost never succeed

    def near_ties(self, current: Solution) -> int:
        """Return how many of an inexact model's narrowly losing swaps to refit."""
        if self._proposer.exact or self.state[RECOVERED] <= SUBSTITUTE:
            return 0
        return math.ceil(self.scale * max(4, 16 * _CALL / self.refit_work(current)))

    def can_enumerate(self, current: Solution, k: int) -> bool:
        """Return whether trying every subset costs about as much as the search would."""
        groups, w = len(self._problem.groups), len(self._working.values)
        if not (self.scale and self._working.whole and k <= min(groups, _FEW_GROUPS)):
            return False
        if not self._proposer.exact or k == groups:
            return math.comb(groups, k) * self.refit_work(current) <= self.budget / 4
        perturbation = self._proposer.perturbation_work(k)
        work = math.comb(groups, k - 1) * perturbation / k * (1 + 40 / w)
        searching = 4 * self.patience(current, k) * perturbation
        gram = 0 if searching or k == 1 else w * w * self._problem.predictors.n
        return work + gram <= max(searching, 10 * _CALL * self.scale)

    def distrusts(self, solution: Solution) -> bool:
        """Return whether a better support could hide from the quadratic model.

        That needs a rival to some group, and a model that may be far from the loss: under bounds,
        near an edge or separation, or where a few observations carry a column. Among many groups
        some column is always thin, so there only the active ones count.
        """
        proposer, refitter = self._proposer, self._proposer.refitter
        if proposer.exact or self.budget < 2 * FEWEST_CANDIDATES * self.refit_work(solution):
            return False
        if refitter.penalty.bounds is not None or refitter.unbounded:
            return True
        if self._is_near_tested(solution):
            return False
        if self._is_wild(solution) and self.carriers(solution) < 2 * _ENOUGH:
            return True
        if self.state[RECOVERED] <= SUBSTITUTE / 2:
            return False
        if self.collinear or refitter.origin.support or solution.held:
            return True
        n, few = self._problem.predictors.n, len(self._problem.groups) <= _FEW_GROUPS
        carriers = self.carriers(solution, held=few)
        if few:
            return carriers < max(n / _KURTOSIS_OF_ANY, _ENOUGH / 4)
        return carriers < n / _KURTOSIS and (carriers < _ENOUGH or carriers < n / (2 * _KURTOSIS))

    def carriers(self, solution: Solution, held: bool = False) -> float:
        """Return the effective number of observations behind the thinnest active or held column."""
        A = self._working.values if held else self._working.matrix(solution.support)
        return _carriers(A[self._problem.fixed :], self._proposer.nearby(solution).weights)

    def _is_wild(self, solution: Solution) -> bool:
        """Whether a few observations hold most of the scores, and so drown every rival."""
        score = self._proposer.nearby(solution).score
        squares = np.einsum("rn,rn->n", score, score)
        few = min(_ENOUGH, len(squares) / (2 * _KURTOSIS))
        return bool(squares.sum() ** 2 < few * (squares @ squares))

    def _is_near_tested(self, solution: Solution) -> bool:
        """Whether this is the `tested` fit with more groups, which gain what noise would."""
        tested = self.tested
        if tested is None or solution.held or not {*tested.support} < {*solution.support}:
            return False
        chance = math.log(len(self._problem.groups)) + sum(
            e.coef[..., 0].size for e in tested.estimates
        )
        return tested.merit - solution.merit < chance * (
            len(solution.support) - len(tested.support)
        )

    @property
    def _inflation(self) -> float:
        """The variance inflation of a typical column, given the active ones."""
        explained = self.state[EXPLAINED] if self._working.whole else self.explained
        return 1 / max(1 - float(explained), 1e-6)
