"""The default solver: the best k groups by additions, drops and swaps.

The quadratic model proposes supports from a working set and an exact refit confirms them. Passes
over X bring in the groups that could compete. Where near substitutes make local optima likely,
random kicks look further; other problems never pay for them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from l20dsl.engine.clock import Clock
from l20dsl.engine.coefficients import COLLINEAR
from l20dsl.engine.linear import orthonormalise
from l20dsl.engine.local_search import COLLINEARITY, CONTESTED, EXPLAINED, RECOVERED, WEAKEST, Board
from l20dsl.engine.problem import Problem, Solution, Support
from l20dsl.engine.proposals import Proposer
from l20dsl.engine.refit import Refitter
from l20dsl.engine.screening import priorities
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import DataError

_FEW_GROUPS = 200
_PATIENT, _IMPATIENT = 300, 10  # failed kicks in a row
_RESTARTS = 12
_KICK_BUDGET = 2e8  # multiply-adds that a run of failed kicks may cost
_LARGE = 0.03  # of the loss
_CHEAP_REFIT = 2e5  # multiply-adds of a Hessian, below which refits are made freely
_COMPETITIVE = 0.5  # of the weakest active group's worth, which earns a place in the working set


class Swap:
    """A search on one problem. It keeps its working set, so later sizes cost less."""

    def __init__(self, problem: Problem, clock: Clock, seed: int) -> None:
        self.problem, self.clock, self._seed = problem, clock, seed
        self.working = WorkingSet(problem)
        self.refitter = Refitter(problem, self.working.matrix)
        if problem.predictors.rows is not None and self.working.whole:
            problem.predictors.measure()  # the rows of weight zero are checked too
        self.origin = self.refitter.null
        if self.origin.merit == math.inf:
            self.origin = self._feasible_origin()
        self.proposer = Proposer(self.working, self.origin, seed)
        self._merits: dict[Support, float] = {}
        self._screened: Solution | None = None
        self._state = np.zeros(6)
        self._explained = 0.0  # the mean R² of X's columns on the active ones, at the last pass

    def best(self, k: int, start: Solution | None = None, screen: bool = True) -> Solution:
        """Return the best fit found on at most k groups.

        Without `screen`, no pass over X is made, unless it is the first or columns are collinear.
        """
        if k < len(self.origin.support):
            raise DataError(_INFEASIBLE)
        if not self.problem.ridge:
            k = min(k, max(self.problem.predictors.n - self.problem.intercept, 0))
        current = start or self.origin
        if self._screened is None:
            self.screen(current, k)
        if k == len(self.origin.support) == 0:
            return self.origin
        current, board = self._descend(current, k)
        kicked = None
        while not self.clock.expired():
            if (screen or self._tangled) and self.screen(current, k, board.state[WEAKEST]):
                before, (current, board) = current, self._descend(current, k)
                if current is not before:
                    continue
            if current is kicked:
                break
            kicked = self._kick(current, k, board)
            if kicked is current:
                break
            current, board = self._descend(kicked, k)
        return current

    def sizes(self, k_max: int) -> Iterator[Solution]:
        """Yield the best fit on at most k groups, for k = 0, …, k_max."""
        if not self.working.whole:
            self.best(k_max)  # one search gathers the groups that all the sizes compete for
        current = None
        for k in range(k_max + 1):
            current = self.best(k, current, screen=False)
            yield current

    def screen(self, at: Solution, k: int, weakest: float = 0.0) -> bool:
        """Pass over X for groups that could compete with `at`. Returns whether any came in."""
        working, first = self.working, self._screened is None
        if working.whole or at is self._screened:
            return False
        self._screened = at
        score = self.proposer.expansion(at).score
        active = working.matrix(at.support)[int(self.problem.intercept) :]
        priority, self._explained = priorities(self.problem, score, active, self._collinear)
        if self._tangled:
            # Kicks need the whole range of columns: all of them, or else an even sample too.
            room = working.room(k)
            priority[:: 1 + 2 * len(priority) // room] = np.inf
            return working.admit(priority, 0.0, room, at.support, k)
        bar = _COMPETITIVE * weakest if len(at.support) == k else 0.0
        return working.admit(priority, bar, 16 + (2 * k if first else k), at.support, k)

    def runners_up(self, best: Solution, count: int) -> list[Solution]:
        """Return up to `count` other fits of the same size, best first."""
        k = len(best.support)
        if k == 0:
            return []
        self.working.hold(best.support)
        board = self.proposer.descend(best, k, 0, 3 * count + 1, math.inf)
        self._state = board.state.copy()
        self.proposer.kick(board, k, self._patience(best, k), Clock())
        others = (s for s in self.proposer.supports(board) if s != best.support)
        fits = [self.refitter.finish(self.refitter.fit(support, best)) for support in others]
        return sorted((f for f in fits if f.merit < math.inf), key=lambda f: f.merit)[:count]

    @property
    def _collinear(self) -> bool:
        """Whether columns are correlated and an active one has a near substitute."""
        return bool(self._state[COLLINEARITY] > 0.5 and self._state[RECOVERED] > 0.75)

    @property
    def _tangled(self) -> bool:
        """Whether, besides, nearly any column could belong to the best support."""
        if not self._collinear:
            return False
        explained = self._state[EXPLAINED] if self.working.whole else self._explained
        few = len(self.problem.groups) <= _FEW_GROUPS and self._state[COLLINEARITY] > 0.8
        return bool(few or explained > 0.5)

    def _patience(self, current: Solution, k: int) -> int:
        groups = len(self.working.position)
        if not 2 <= k == len(current.support) < groups or self._state[RECOVERED] <= 0.5:
            return 0
        affordable = int(_KICK_BUDGET / self.proposer.kick_work(k))
        if self._tangled:
            return max(_IMPATIENT, min(_PATIENT, affordable, math.comb(groups, k)))
        return _IMPATIENT if self._collinear or affordable > 10 * _PATIENT else 0

    def _second_guess(self, solution: Solution) -> bool:
        """Whether a move in doubt is large enough to mislead the model, and refits are cheap."""
        if self.proposer.exact:
            return False
        predictors = self.problem.predictors
        cells = sum(e.coef.size * e.coef[0].size for e in solution.estimates)
        large = self._state[CONTESTED] > _LARGE * min(solution.loss, predictors.total)
        return (large or bool(self.origin.support)) and predictors.n * cells < _CHEAP_REFIT

    def _descend(self, current: Solution, k: int, hasty: bool = False) -> tuple[Solution, Board]:
        """Resize to k, then accept proposals until none is better. Returns the last board too."""
        proposer = self.proposer
        if not proposer.exact and len(current.support) != k:
            # Far from the point of expansion, only a superset is sure to be better.
            board = proposer.descend(current, k, 0 if current.support else 10 * k)
            current = self._first_better(current, proposer.supports(board), k)
        while True:
            board = proposer.descend(current, k, 10 * k)
            self._state = board.state.copy()
            better = self._first_better(current, proposer.supports(board), k)
            if better is current and not (proposer.exact or hasty):
                # The model errs in proportion to a move's size, so narrow losers are refitted too.
                size, slack = (12, math.inf) if self._second_guess(current) else (4, 0.1)
                if (
                    slack > 1
                    or self._state[RECOVERED] > 1 - slack
                    or next(proposer.supports(board)) != current.support
                ):
                    board = proposer.descend(current, k, 0, size, slack)
                    better = self._first_better(current, proposer.supports(board), k)
            if better is current or proposer.exact or self.clock.expired():
                return better, board
            current = better

    def _kick(self, current: Solution, k: int, board: Board) -> Solution:
        """Look for a better local optimum: in the model, and then by restarts of the model."""
        patience = self._patience(current, k)
        if not patience:
            return current
        self.proposer.kick(board, k, patience, self.clock)
        better = self._first_better(current, self.proposer.supports(board), k)
        if better is current and self._second_guess(current):
            return self._restart(current, k)
        return better

    def _restart(self, current: Solution, k: int) -> Solution:
        """Kick with true refits, since a model says little about supports far from its own."""
        rng, state = np.random.default_rng([self._seed, *current.support]), self._state
        others = [group for group in self.working.position if group not in current.support]
        bar = current.merit + self.charge(current.support) - 1e-12 * current.loss
        for entering in rng.permutation(others)[:_RESTARTS].tolist():
            staying = rng.permutation(current.support)[: rng.integers(k - 1)].tolist()
            trial = self.refitter.fit(tuple(sorted((*staying, entering))), current, -math.inf)
            if trial.merit < math.inf:
                trial, _ = self._descend(trial, k, hasty=True)
                if (
                    trial.support != current.support
                    and trial.merit + self.charge(trial.support) < bar
                ):
                    return trial
            if self.clock.expired():
                break
        self._state = state
        return current

    def _first_better(self, current: Solution, supports: Iterable[Support], k: int) -> Solution:
        """Refit the supports in turn, and return the first that beats `current`, or `current`."""
        bar = math.inf
        if len(current.support) <= k:
            bar = current.merit + self.charge(current.support) - 1e-12 * current.loss
        for support in supports:
            rival = bar - self.charge(support) if len(support) <= len(current.support) else bar
            if support != current.support and self._merits.get(support, -math.inf) < rival:
                trial = self.refitter.fit(support, current, rival)
                if trial.held and (independent := self._independent(support, current)) != support:
                    trial = self.refitter.fit(independent, current, rival)
                self._merits[support] = trial.merit
                if trial.merit < rival:
                    return trial
                if self.clock.expired():
                    break
        return current

    def _independent(self, support: Support, current: Solution) -> Support:
        """Drop the groups that only the weak ridge of a separated fit makes estimable."""
        order = tuple(sorted(support, key=lambda group: group not in current.support))
        A, factor = self.working.matrix(order), np.empty((len(self.working.rows(order)),) * 2)
        orthonormalise(A, self.problem.predictors.weights, factor, COLLINEAR)
        owners = np.repeat(order, self.problem.groups.sizes[list(order)])
        return tuple(np.unique(owners[factor.diagonal()[self.problem.fixed :] > 0]).tolist())

    def charge(self, support: Support) -> float:
        """Return the summed price of these groups, where the proposer has prices."""
        price = self.proposer.price
        return 0.0 if price is None else float(price[list(support)].sum())

    def _feasible_origin(self) -> Solution:
        """Without an intercept, η may need a column to reach the domain: try the flattest."""
        predictors, groups = self.problem.predictors, self.problem.groups
        level = groups.total(predictors.correlate(np.ones((1, predictors.n)))[0] ** 2)
        for group in np.argsort(-level, kind="stable")[:20].tolist():
            solution = self.refitter.fit((group,))
            if solution.merit < math.inf:
                return solution
        raise DataError(_INFEASIBLE)


_INFEASIBLE = (
    "no coefficients put every row inside the family's domain; "
    "add an intercept, check the offset, or use a link such as log"
)
