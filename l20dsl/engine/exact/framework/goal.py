"""What is to be proven, and what a search offers to prove it."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.coefficients import penalised_loss
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Block, Problem, Subset
from l20dsl.engine.solution import Estimate, Solution

MOST_CELLS = 1 << 25  # of the columns that a search holds, and likewise of its factors


class Goal(NamedTuple):
    """The least objective of a refit on at most k groups, plus `penalty` for each."""

    refitter: Refitter
    clock: Clock
    k: int
    penalty: float
    constant: float  # the part of the objective that no choice of groups changes

    @classmethod
    def of(cls, refitter: Refitter, clock: Clock, start: Solution, k: int, penalty: float) -> Goal:
        """Take the constants from `start`."""
        problem, constant = refitter.problem, 0.0
        for block, estimate in zip(problem.blocks, start.estimates, strict=True):
            constant += estimate.base.sum()
            if not block.enters[:, -1].any():
                constant += (penalised_loss(estimate, problem.intercept) - estimate.slack).sum()
        return cls(refitter, clock, k, float(penalty), float(constant))

    @property
    def problem(self) -> Problem:
        return self.refitter.problem

    @property
    def ridge(self) -> float:
        return float(self.refitter.penalty.ridge)

    @property
    def limited(self) -> bool:
        """Whether the coefficients have limits."""
        return self.refitter.penalty.bounds is not None

    def limits(self, columns: Ints) -> Floats:
        """Return the limits on these columns' standardised coefficients, (2, len(columns))."""
        if self.limited:
            self.problem.predictors.measure()
        return self.refitter.penalty.limits(self.problem, columns)[:, int(self.problem.intercept) :]

    def searched(self, solution: Solution) -> list[tuple[Block, Estimate]]:
        """Return the blocks that the groups enter, with their estimates."""
        pairs = zip(self.problem.blocks, solution.estimates, strict=True)
        return [(block, estimate) for block, estimate in pairs if block.enters[:, -1].any()]


class Proposal(NamedTuple):
    """A subset that no bound rules out."""

    support: Subset
    bound: float  # on its objective, with the penalty


class Search(Protocol):
    """A search that can stop and resume. In the end every subset is ruled out or proposed."""

    @property
    def finished(self) -> bool: ...

    @property
    def work(self) -> float:
        """The multiply-adds so far."""

    @property
    def fits(self) -> int:
        """How many subsets and relaxations have been fitted."""

    def advance(self, bar: float, work: float) -> list[Proposal]:
        """Rule out subsets whose objective is at least `bar`, for a moment or about `work`."""

    def lower_bound(self) -> float:
        """Return a lower bound on the subsets that are neither proposed nor ruled out."""
