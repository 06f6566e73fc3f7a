"""ℓ2,0-PG and ℓ2,0-IIHT: hard thresholds, with exact fits on the rows that they leave."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.problem import Subset
from l20dsl.engine.proximal.descent import Descent
from l20dsl.engine.proximal.rules import Hard, KeepLargest
from l20dsl.engine.proximal.smooth import Point, in_cone
from l20dsl.engine.proximal.step import advance, objective
from l20dsl.engine.solution import BOUNDARY, Solution

_NEGLIGIBLE = 1e-11  # a gain this small, for each observation, is rounding
_TRIALS = 3  # exchanges that are refitted at a fixed point, and rows that are let in on trial
_MODEL_ERROR = 0.1  # of a row's drop-one loss, where the curvature varies
_SUBSTITUTE = 0.6  # a squared partial correlation at which a row can stand in for another
_SUMS = 3  # of the active columns, which stand in for them all in a pass
_ALIKE = 0.01  # the least 1 − R that such sums can tell


class HardDescent(Descent[Hard]):
    """Steps alternate with exact fits, which estimate the constants too."""

    unit_free = True

    def __init__(self, refitter: Refitter, bound: float, clock: Clock) -> None:
        super().__init__(refitter, bound, clock)
        self._negligible = _NEGLIGIBLE * self.problem.predictors.total
        self._constant_curvature = all(block.constant_curvature for block in self.problem.blocks)
        self._exact = True  # whether the point is the best fit on its rows
        self._aliased: set[int] = set()
        self._collinear = False  # whether a row has been seen to have a substitute
        self._substitutes: list[Floats] = []  # each group's promise as one, once that is sought

    def steepness(self, dual: int) -> Floats:
        steepness = super().steepness(dual).copy()
        steepness[list(self._aliased)] = 0
        return steepness

    def _iterate(self, rule: Hard) -> None:
        # A swap must outweigh the row that it displaces, so that rule tries a longer step.
        stretch = 1.5 if isinstance(rule, KeepLargest) else 1.0
        while not self._out_of_budget():
            before, gradient = self.point, self.point.gradient
            if self._exact:
                self.t, gradient = stretch * before.long_step, self._entering_gradient()
            trial, self.t = advance(before, gradient, rule, self.t, self.bound)
            if trial is not None:
                self._move(trial, rule)
                self._exact = False
            if self._exact:
                if not self._exchange(rule):
                    return
            elif self.point.support == before.support:
                self._refit(rule)

    def _entering_gradient(self) -> Floats:
        """Return the gradient at an exact fit, which can move only the rows that are out."""
        point, smooth = self.point, self.point.smooth
        gradient = -in_cone(-point.gradient, smooth.limits)
        gains = point.long_step / 2 * smooth.squares(gradient / smooth.metric[:, None])
        free = ~point.active & (gains > self._negligible)
        if self._aliased:
            free &= ~np.isin(point.working.groups, list(self._aliased))
        return gradient * point.working.each(free, False)

    def _refit(self, rule: Hard) -> None:
        """Move to the exact fit on the active rows, less any aliased ones."""
        point = self.point
        support, last = self._independent(point.active), point.smooth.solution
        if not set(last.support) <= set(support):
            self._aliased.clear()
        self._aliased.update(set(point.support) - set(support))
        self._move(
            self._fitted(support, last if self._constant_curvature else point.solution()), rule
        )
        self._exact = True

    def _fitted(self, support: Subset, near: Solution) -> Point:
        """Return the exact fit on these groups, without any that bounds hold at zero."""
        point = self._on(self.point.working, self.refitter.fit(support, near))
        return point if point.support == support else self._fitted(point.support, near)

    def _exchange(self, rule: Hard) -> bool:
        """Refit on a few other sets of rows, and move to the first that is lower.

        No step leaves a point where a correlated neighbour stands in for a row, or where every
        direction crosses the domain's edge. A refit can.
        """
        point = self.point
        bar = objective(point, rule) + point.smooth.base - self._negligible
        for trial in self._trials(rule):
            if objective(trial, rule) + trial.smooth.base < bar:
                self._aliased.clear()
                self._move(trial, rule)
                return True
        return False

    def _trials(self, rule: Hard) -> Iterator[Point]:
        """Yield the fits after promising exchanges, and then that with the steepest rows let in."""
        point, near = self.point, self.point.smooth.solution
        on_edge = any((e.status == BOUNDARY).any() for e in near.estimates)
        if not (near.support or on_edge):
            return
        entering = self._entering_gradient()
        for active in self._exchanges(rule, entering):
            yield self._fitted(self._independent(active), near)
        # At the edge the curvature can be unbounded, and the threshold then drops no useless row.
        squares = point.smooth.squares(entering / point.smooth.metric[:, None])
        steepest = np.argsort(-squares, kind="stable")[: 1 if on_edge else _TRIALS]
        if squares.any():
            wider = point.active.copy()
            wider[steepest[squares[steepest] > 0]] = True
            trial = self._fitted(self._independent(wider), near)
            kept = point.smooth.squares(rule.prox(trial.coef, trial, trial.long_step)) > 0
            if (kept == trial.active).all():
                yield trial
            elif (kept != point.active).any():
                yield self._fitted(self._independent(kept), trial.smooth.solution)

    def _exchanges(self, rule: Hard, entering: Floats) -> Iterator[Bools]:
        """Yield the active rows with one let in, left out, or both, where the model sees a gain."""
        point, k = self.point, len(self.point.support)
        lost, gained, likeness = _exchange_model(point, entering)
        self._collinear |= likeness > _SUBSTITUTE
        leaving, joining = (np.append(m.nonzero()[0], -1) for m in (point.active, ~point.active))
        prices = np.array([rule.price(k + more) - rule.price(k) for more in (-1, 0, 1)])
        change = (1 - _MODEL_ERROR * (not self._constant_curvature)) * lost[:, None] - gained[
            :, joining
        ]
        change += prices[1 + (joining >= 0) - (leaving >= 0)[:, None]]
        hopeful = change < -self._negligible
        for i, j in np.argwhere(hopeful)[change[hopeful].argsort(kind="stable")[:_TRIALS]]:
            active = np.append(point.active, False)
            active[leaving[i]], active[joining[j]] = False, True
            yield active[:-1]

    def _renew(self, rule: Hard) -> None:
        """Among collinear columns, gather the active rows' substitutes too.

        A substitute has a small gradient, since its likeness is in the fit. Its multiple
        correlation R with the active columns is estimated from a few sums of them.
        """
        point, problem, solution = self.point, self.problem, self.point.smooth.solution
        if self._collinear and self._steepness is None:
            active = point.working.values[point.columns[problem.fixed :]]
            sums = np.array([active[i::_SUMS].sum(axis=0) for i in range(_SUMS)])
            self._steepness, products = self._scan(rule.dual, sums)
            R = problem.groups.total(np.abs(products).max(axis=0)) / problem.groups.sizes
            self._substitutes = [
                self._steepness / np.maximum(1 - R / problem.predictors.total, _ALIKE)
            ]
        size = rule.k if isinstance(rule, KeepLargest) else len(solution.support)
        self._regather(solution, size, self.steepness(rule.dual), *self._substitutes)

    def _escape(self, rule: Hard) -> bool:
        """Try the likelihood's other starts, and substitutes if none have been sought."""
        solution = self.point.smooth.solution
        if self._stopped:
            return False
        finished = self.refitter.finish(solution)
        if not finished.held and finished.objective < solution.objective - self._negligible:
            self._move(self._on(self.point.working, finished), rule)
            return True
        if unsought := self._collinear and not (self._whole or self._substitutes):
            self._steepness = None
        return unsought

    def _conclude(self, rule: Hard) -> Solution:
        if not self._exact:
            self._refit(rule)
        return self.refitter.finish(self.point.smooth.solution)


def _exchange_model(point: Point, entering: Floats) -> tuple[Floats, Floats, float]:
    """Rate exchanges at an exact fit, as if the Hessian were G/t for the columns' correlations G.

    With V the inverse of G on the active columns and C = V·G, dropping column i loses
    ‖bᵢ‖²/(2t·Vᵢᵢ). Column j then gains ‖t·∇ⱼ − Cᵢⱼ·bᵢ/Vᵢᵢ‖²/(2t·(1 − Rⱼ² + Cᵢⱼ²/Vᵢᵢ)). A group's
    figures are its columns' sums.

    Returns each active group's loss; the gain of each of the working set's groups in its place;
    and the largest squared partial correlation of two such columns. The last entry along each
    axis stands for no group.
    """
    smooth, own, t = point.smooth, point.columns, point.long_step
    ridge = t * float((smooth.ridge.T / smooth.metric).max(initial=0))
    G = (1 - ridge) * smooth.correlations(own)
    V = np.linalg.inv(G[:, own] + (ridge + COLLINEAR / 100) * np.eye(len(own)))
    C, variances = V @ G, np.abs(V.diagonal()[:, None])
    unexplained = np.maximum(1 - (C * G).sum(axis=0), COLLINEAR)
    root, shared = np.sqrt(smooth.metric)[:, None], C**2 / variances
    b, step = point.coef[:, own] * root, t * entering / root
    lost, pull = np.square(b).sum(axis=0)[:, None] / variances, np.square(step).sum(axis=0)
    alone = pull / unexplained
    instead = (pull - 2 * C / variances * (b.T @ step) + shared * lost) / (unexplained + shared)
    members = np.column_stack((point.membership, np.zeros(len(own)))).T
    gained = [np.append(point.working.total(row), 0) for row in alone + members @ (instead - alone)]
    likeness = (shared / (unexplained + shared))[point.working.problem.fixed :]
    likeness[:, own] = 0
    return members @ lost[:, 0] / (2 * t), np.array(gained) / (2 * t), likeness.max(initial=0)
