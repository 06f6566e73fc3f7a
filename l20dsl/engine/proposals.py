"""Supports that the quadratic model proposes, for an exact refit to confirm."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from l20dsl.engine import local_search, tableau
from l20dsl.engine.clock import Clock
from l20dsl.engine.expansion import Expansion, expand, is_exact
from l20dsl.engine.local_search import FAILURES, OVERSHOOT, Board
from l20dsl.engine.problem import Solution, Support
from l20dsl.engine.threads import interruptible
from l20dsl.engine.working_set import WorkingSet
from l20dsl.kernels.interface import Floats


class Proposer:
    """Keeps the model at the latest solution, on the current working set, and searches it.

    `price`, if set, charges each group for being active.
    """

    def __init__(self, working: WorkingSet, null: Solution, seed: int) -> None:
        self.working, self.problem = working, working.problem
        self.exact = is_exact(self.problem)
        self.price: Floats | None = None
        self._null, self._seed = null, seed % 2**31 << 32
        self._expanded: list[tuple[Solution, Expansion]] = []
        self._loaded: tuple[Solution, int, int, tableau.Tableau] | None = None

    def expansion(self, solution: Solution) -> Expansion:
        """Return the model at a solution."""
        for known, expansion in self._expanded:
            if known is solution:
                return expansion
        # An exact model stays at the null solution, so that one is kept.
        self._expanded = [e for e in self._expanded if self.exact and e[0] is self._null]
        expansion = expand(self.problem, solution, self.working.matrix(solution.support))
        self._expanded.append((solution, expansion))
        return expansion

    def descend(self, at: Solution, k: int, swaps: int, size: int = 1, slack: float = 0.0) -> Board:
        """Resize a support to k and make up to `swaps` swaps. The board holds `size` supports."""
        self.working.hold(at.support)
        t, board = (
            self._tableau(at, max(k, len(at.support))),
            local_search.board(size, k + len(at.support), self._seed),
        )
        start = np.array([self.working.position[group] for group in at.support], np.int64)
        work = k * t.values.size * len(t.weights) + self.kick_work(k)
        interruptible(work, local_search.search, t, board, start, k, swaps, slack, 0, 0)
        return board

    def kick(self, board: Board, k: int, patience: int, clock: Clock) -> None:
        """Go on from the latest descent, until `patience` kicks in a row have failed."""
        assert self._loaded is not None
        t, nothing = self._loaded[-1], np.empty(0, np.int64)
        batch = 1 + int(2e8 / (self.kick_work(k) + t.values.size))
        while board.state[FAILURES] < patience and not clock.expired():
            local_search.search(t, board, nothing, k, 10 * k, 0.0, batch, patience)

    def kick_work(self, k: int) -> float:
        """Estimate the multiply-adds of one kick on the latest tableau."""
        assert self._loaded is not None
        t = self._loaded[-1]
        work = len(t.values) * k * (2 * k * len(t.weights) + 8 * len(t.score) + 30)
        return work if self.working.widest == 1 else work * 10 * self.working.widest

    def supports(self, board: Board) -> Iterator[Support]:
        """Yield a board's supports, best first."""
        group_at = self.working.group_at
        for value, firsts in zip(board.values.tolist(), board.supports.tolist(), strict=False):
            if value < np.inf:
                yield tuple(sorted(group_at[first] for first in firsts if first >= 0))

    def _tableau(self, at: Solution, k: int) -> tableau.Tableau:
        working, problem = self.working, self.problem
        at = self._null if self.exact else at
        loaded = self._loaded
        if not (loaded and loaded[0] is at and loaded[1] == working.version and loaded[2] >= k):
            self._loaded = None
            k = 2 * k + 4 if self.exact else k + 1
            capacity = min(len(working.values), problem.fixed + (k + OVERSHOOT) * working.widest)
            half_n = problem.predictors.total / 2 * (self.exact and problem.blocks[0].scaled)
            e, active = self.expansion(at), np.array(working.rows(at.support), np.int64)
            t = tableau.allocate(working.values, working.width, working.widest, e, capacity, half_n)
            given = (
                problem.predictors.weights,
                e.score,
                e.coef,
                active,
                e.uses,
                int(problem.intercept),
            )
            work = t.values.size * (len(e.score) + len(active) * len(e.weights))
            interruptible(work, tableau.load, t, *given)
            loaded = self._loaded = (at, working.version, k, t)
        if self.price is not None:
            firsts, groups = list(working.group_at), list(working.position)
            loaded[-1].lines[tableau.PRICE, firsts] = self.price[groups]
        return loaded[-1]
