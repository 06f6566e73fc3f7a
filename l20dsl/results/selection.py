"""What a fit says about its choice of terms, which all of its responses share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from l20dsl.results.deferred import Deferred

DROP_ONE = "drop-one"  # the label of the note that a fit has if `drop_one` is approximate
_PROVEN = 1e-7  # a gap this small, relative to the objective, is rounding


class RunnerUp(NamedTuple):
    """Another subset of the same size, and how much higher its objective is."""

    selected: tuple[str, ...]
    support: tuple[int, ...]
    behind: float


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen groups, the observations and the search that chose them, and how sure that is."""

    chosen: tuple[str, ...]  # the groups' names
    candidates: int  # how many groups there were
    searched: bool  # whether the observations that the estimates come from chose the groups too
    n: float  # the number of observations
    effective: float  # the number of equally weighted ones that would say as much
    clusters: int | None  # how many there were
    penalised: bool  # whether a ridge or the solver shrinks the coefficients
    solver: str
    rule: str  # how the size was chosen, in words
    objective: float
    gap: float
    stopped: str | None  # why the search ended early
    history: tuple[float, ...]
    notes: dict[str, str]
    drop_one: Deferred[tuple[float, ...]]  # the log-likelihood lost without each chosen group
    runners_up: Deferred[tuple[RunnerUp, ...]]
    step: float | None  # at which a proximal solver's fixed-point test passed

    @property
    def closed(self) -> bool:
        """Whether the gap is no more than rounding."""
        return self.gap <= _PROVEN * max(abs(self.objective), 1)

    @property
    def weighted(self) -> bool:
        """Whether the observations' weights differ."""
        return self.effective < self.n * (1 - 1e-12)
