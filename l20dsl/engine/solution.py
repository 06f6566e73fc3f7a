"""What the engine answers. Only an `Estimate` is ever changed."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.problem import Block, Subset

# How a response's fit ends.
CONVERGED = 0
SINGULAR = 1  # converged, but with a direction in which the curvature vanishes
SEPARATED = 2  # the loss falls for ever along some direction
BOUNDARY = 3  # the loss falls towards the edge of the domain
STALLED = 4
INFEASIBLE = 5


@dataclass(eq=False)
class Estimate:
    """A block's fit on one support. Each array runs over its q responses first.

    −loglik is scale·loss + base. `scale` is 1 unless the block is `dispersion_only`; then
    `constants` and `terms` stay at a dispersion of 1, and `scale` is the factor that the estimate
    puts on the loss.
    """

    coef: Floats  # (q, m, s)
    constants: Floats  # (q, c, n or 1)
    terms: Floats  # (q, t, n)
    loss: Floats
    base: Floats
    scale: Floats
    largest_scale: Floats  # that of the smallest dispersion allowed
    ridge: Floats  # the problem's, or the weak one that holds a separated response
    status: Ints  # one of those above
    slack: Floats  # how far the weak ridge holds a separated response above its infimum
    edge: Bools  # whether an estimated constant lies at the end of its range
    correlation: Floats  # (q, q) if the block is `correlated`, and otherwise (q, 0)

    @classmethod
    def at_zero(cls, block: Block, s: int, ridge: float) -> Estimate:
        """Return s zero coefficients, at the block's own constants. The loss is yet to be found."""
        q, (terms, base) = block.q, block.kernel.prepare(block.y, block.constants)
        return cls(
            coef=np.zeros((q, block.m, s)),
            constants=block.constants,
            terms=terms,
            loss=np.zeros(q),
            base=block.sums(base),
            scale=np.ones(q),
            largest_scale=np.full(q, np.inf),
            ridge=np.full(q, ridge),
            status=np.zeros(q, np.int64),
            slack=np.zeros(q),
            edge=np.zeros(q, bool),
            correlation=np.eye(q, q * block.correlated),
        )

    @property
    def logliks(self) -> Floats:
        """Each response's log-likelihood."""
        return -(self.scale * self.loss + self.base)

    @property
    def troubled(self) -> bool:
        """Whether some response's fit ended other than at a regular optimum."""
        return any(self.status.tolist())

    def fitted_constants(self, block: Block) -> Floats:
        """Return `constants` with the estimate of a dispersion in its place."""
        constants = self.constants.copy()
        if block.dispersion_only and block.kernel.dispersion:
            place, power = block.kernel.dispersion
            constants[:, place] *= self.scale[:, None] ** (-1 / power)
        return constants

    def take_over(self, at: slice | Ints | Bools, other: Estimate) -> None:
        """Replace some responses by those of `other`, which has just as many."""
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[at] = theirs

    def copy(self) -> Estimate:
        """Return an estimate that shares no array with this one."""
        return Estimate(*(values.copy() for values in vars(self).values()))

    def part(self, at: slice | Ints | Bools) -> Estimate:
        """Return some of the responses: a view for a slice, and otherwise a copy."""
        return Estimate(*(values[at] for values in vars(self).values()))


@dataclass(eq=False)
class Solution:
    """The fit on one support.

    `objective` is −loglik plus the problem's ridge term. Supports are ranked by `merit`, which is
    the same unless a response is separated. It is then the infimum of the objective, plus a little
    of the weak ridge's cost, which prefers the wider margin among supports that tie.
    """

    support: Subset
    estimates: tuple[Estimate, ...]
    loglik: float
    objective: float
    merit: float
    profiled: bool = True  # whether the unknown constants are this support's own
    pinned: tuple[int, ...] = ()  # X's columns that are held at 0, to keep the likelihood bounded

    @cached_property
    def loss(self) -> float:
        """The size of the loss, without the terms that η does not enter: a scale for tolerances."""
        return sum([abs(float(e.scale.dot(e.loss))) for e in self.estimates])

    @cached_property
    def held(self) -> float:
        """How far the weak ridge holds separated responses above their infimum; 0 if none is."""
        return sum([sum(e.slack.tolist()) for e in self.estimates])

    @cached_property
    def troubled(self) -> bool:
        """Whether some block's estimate is."""
        return any(e.troubled for e in self.estimates)

    @property
    def stalled(self) -> bool:
        """Whether Newton's method gave up on some response, or found no point in its domain."""
        return self.troubled and any((e.status >= STALLED).any() for e in self.estimates)

    @property
    def saturated(self) -> bool:
        """Whether separation takes the whole loss to zero, which leaves nothing to explain."""
        held = self.held
        return (
            held > 0
            and abs(self.merit - sum(e.base.sum() for e in self.estimates)) < 1e-4 + held / 500
        )


@dataclass(eq=False)
class Answer:
    """A solver's result, and what it can say about it."""

    solution: Solution
    charge: float = 0.0  # what the penalty adds to the solution's objective
    stopped: str | None = None  # why the solver ended before its optimality test passed
    gap: float = np.inf  # how much lower the objective could be on another support
    history: tuple[float, ...] = ()  # the objective at each iteration, if the solver iterates
    notes: dict[str, str] = field(default_factory=dict)  # lines for the summary, by label
    step: float | None = None  # the length of gradient step that leaves the solution where it is
    shrunken: bool = False  # whether the coefficients fall short of the best on their support
