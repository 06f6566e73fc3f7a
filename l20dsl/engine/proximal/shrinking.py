"""The penalties that shrink: accelerated steps, with the constants held at the empty fit's."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.joint import constants_at
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.proximal.descent import Descent
from l20dsl.engine.proximal.newton import newton_cost, newton_step
from l20dsl.engine.proximal.rules import GroupLasso
from l20dsl.engine.proximal.smooth import Point
from l20dsl.engine.proximal.step import advance, no_higher
from l20dsl.engine.solution import Solution

_SHORTEST = 1e-8  # of the first long step; a shorter one moves nothing wherever it is tried


class ShrinkingDescent(Descent[GroupLasso]):
    """FISTA with restarts. `curvature` is the loss's along one column, at the empty fit."""

    unit_free = False  # these penalties are defined by plain norms

    def __init__(self, refitter: Refitter, bound: float, clock: Clock) -> None:
        super().__init__(refitter, bound, clock)
        self.curvature = 1 / self.point.long_step
        self._streak = self._unpolished = 0

    def _iterate(self, rule: GroupLasso) -> None:
        anchor, self.t = self.point, self.point.long_step
        while not self._out_of_budget():
            before = self.point
            trial, self.t = advance(anchor, anchor.gradient, rule, self.t, self.bound)
            if trial is not None and (anchor is before or no_higher(trial, before, rule)):
                self._move(trial, rule)
            if self.t * self.curvature < _SHORTEST:
                self._stopped = "the steps were halted by the edge of the family's domain"
            if trial is None and anchor is before:
                return
            anchor = self._accelerate(before, rule)

    def _accelerate(self, before: Point, rule: GroupLasso) -> Point:
        """Return the next step's start, B + j/(j + 3)·(B − B_before), after j that descended.

        Once the steps have cost as much as one of Newton's would, it has its turn instead.
        """
        point = self.point
        self._streak, self._unpolished = self._streak + 1, self._unpolished + 1
        if self._unpolished % 8 == 0 and self._unpolished > newton_cost(point):
            self._polish(rule)
            self._unpolished = 0
        elif point is not before:
            momentum = self._streak / (self._streak + 3)
            ahead = point.smooth.at(point.coef + momentum * (point.coef - before.coef))
            if ahead.value < math.inf:
                return ahead
        self._streak = 0
        return self.point

    def _polish(self, rule: GroupLasso) -> None:
        """Take Newton steps on the active rows while they gain."""
        for _ in range(8 + np.count_nonzero(self.point.coef)):
            before, trial = self.point, newton_step(self.point, rule)
            if trial is None or self._out_of_budget():
                return
            self._move(trial, rule)
            if no_higher(before, trial, rule) and trial.support == before.support:
                return

    def _renew(self, rule: GroupLasso) -> None:
        self._regather(self.point.solution(), len(self.point.support), self.steepness(rule.dual))

    def _escape(self, rule: GroupLasso) -> bool:
        """Where the rows that a concave penalty no longer holds separate y, add the prior."""
        point = self.point
        unheld = point.active & (rule.curve(rule.norms(point))[1] == 0)
        if (
            self._stopped
            or not unheld.any()
            or all(b.constant_curvature for b in self.problem.blocks)
        ):
            return False
        held = self.refitter.tempered(self.refitter.fit(self._independent(unheld)))
        pairs = zip(held.estimates, point.smooth.solution.estimates, strict=True)
        if not any((new.ridge > old.ridge).any() for new, old in pairs):
            return False
        self._history.clear()
        self._move(self._on(point.working, held), rule)
        return True

    def _conclude(self, rule: GroupLasso) -> Solution:
        """Return the point as a fit, with the unknown constants estimated at its coefficients."""
        self.point = point = _without_copies(self.point)
        solution, A = point.solution(), point.working.values[point.columns]
        if not any(block.unknown for block in self.problem.blocks):
            return solution
        estimates = tuple(
            constants_at(block, old, block.etas(old.coef, A)) if block.unknown else old
            for block, old in zip(self.problem.blocks, solution.estimates, strict=True)
        )
        loglik = sum(float(estimate.logliks.sum()) for estimate in estimates)
        value = solution.objective + solution.loglik - loglik
        self._history.append(min(value + rule.charge(point), self._history[-1]))
        return replace(solution, estimates=estimates, loglik=loglik, objective=value, merit=value)


def _without_copies(point: Point) -> Point:
    """Give the first of several identical columns all their coefficients, if that is as good.

    They can share a row in any proportion, unless a ridge or bounds prefer equal shares.
    """
    working = point.working
    single = point.active & (working.problem.groups.sizes[working.groups] == 1)
    columns = working.each(single, False).nonzero()[0]
    correlations = np.tril(point.smooth.correlations(columns)[:, columns], -1)
    copies = np.argwhere(np.square(correlations) > 1 - COLLINEAR)[::-1]
    if not len(copies) or point.smooth.penalty.ridge:
        return point
    coef = point.coef.copy()
    for later, earlier in copies:
        coef[:, columns[earlier]] += np.sign(correlations[later, earlier]) * coef[:, columns[later]]
        coef[:, columns[later]] = 0
    return point.smooth.at(coef) if (point.smooth.clip(coef) == coef).all() else point
