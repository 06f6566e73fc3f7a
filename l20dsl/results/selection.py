"""What a fit says about its choice of rows, which all of a model's responses share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from l20dsl.results.deferred import Deferred

PROVEN = 1e-7  # a gap this small, relative to the objective, is rounding


class RunnerUp(NamedTuple):
    """Another subset of the same size, and how much higher its objective is."""

    selected: tuple[str, ...]
    support: tuple[int, ...]
    behind: float


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen groups, how they were chosen, and how sure that is."""

    chosen: tuple[str, ...]  # the groups' names
    candidates: int  # how many groups there were
    n: float  # the summed weights
    solver: str
    rule: str  # how the size was chosen, in words
    objective: float
    gap: float
    stopped: str | None  # why the search ended early
    history: tuple[float, ...]
    notes: dict[str, str]
    worth: Deferred[tuple[float, ...]]  # the log-likelihood lost without each chosen group
    runners_up: Deferred[tuple[RunnerUp, ...]]
    step: float | None = None  # at which a proximal solver's fixed-point test passed


class Selected:
    """The properties that a result takes from its `selection`."""

    selection: Selection

    @property
    def separated(self) -> bool:
        """Whether the likelihood has no finite maximiser, so that a weak ridge holds the fit."""
        raise NotImplementedError

    @property
    def k(self) -> int:
        """The number of selected rows, a group counting once and kept columns not at all."""
        return len(self.selection.chosen)

    @property
    def objective(self) -> float:
        """−loglik + (ridge/2)·‖B‖² + the penalty, with B on standardised columns."""
        return self.selection.objective

    @property
    def gap(self) -> float:
        """How much lower the objective could still be on another subset; inf if unknown."""
        return self.selection.gap

    @property
    def optimal(self) -> bool:
        """Whether the subset is proven best."""
        return self.gap <= PROVEN * max(abs(self.objective), 1) and not self.separated

    @property
    def history(self) -> tuple[float, ...]:
        """The objective at each iteration of "pg", "iiht" or "l21"; empty for other solvers."""
        return self.selection.history

    @property
    def step(self) -> float | None:
        """The step t at which the fit is a fixed point of "pg", "iiht" or "l21"; otherwise None."""
        return self.selection.step

    @property
    def runners_up(self) -> tuple[RunnerUp, ...]:
        """The next best subsets of this size that a local search finds, best first."""
        return self.selection.runners_up.get()
