"""The smooth part of the objective on a working set, with the families' constants held."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.holdout import stacked
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.linear import products
from l20dsl.engine.problem import Penalty, Subset
from l20dsl.engine.solution import Solution
from l20dsl.engine.working_set import WorkingSet


def in_cone(values: Floats, limits: Floats | None) -> Floats:
    """Zero the entries of `values`, (d, w), whose sign the `limits`, (2, w), forbid."""
    if limits is None:
        return values
    return values * np.where(values > 0, limits[1] > 0, limits[0] < 0)


class SmoothPart:
    """l(B) = −loglik + (ridge/2)·‖B‖² − `base`, at the constants and ridges of a solution.

    Coefficients are (d, w): a row for each column of η, block after block, and a column for each of
    the working set's, whose groups ascend. `enters` says which of them exist, and `limits`, (2, w),
    holds any bounds. `ridge`, (d, w), is the weak one for a separated response.

    `scale`, (d,), is the factor that an estimated dispersion puts on each response's loss, and 1
    for other families. `metric` weights the rows in the norms of a step: by `scale` if `unit_free`.
    """

    def __init__(
        self, working: WorkingSet, penalty: Penalty, solution: Solution, unit_free: bool
    ) -> None:
        self.working, self.penalty, self.solution = working, penalty, solution
        problem, w = working.problem, len(working.values)
        self.parts = list(zip(problem.blocks, solution.estimates, strict=True))
        self.enters = np.concatenate([np.tile(b.entering(w), (b.q, 1)) for b in problem.blocks])
        self.scale = np.concatenate([e.scale.repeat(b.m) for b, e in self.parts])
        self.metric = self.scale if unit_free else np.ones(len(self.scale))
        ridges = np.concatenate([e.ridge.repeat(b.m) for b, e in self.parts])
        self.ridge = ridges[:, None] * (np.arange(w) >= problem.intercept)
        self.base = sum(float(e.base.sum()) for e in solution.estimates)
        self.limits = None
        if penalty.bounds is not None:
            self.limits = penalty.limits(problem, problem.columns(tuple(working.groups.tolist())))

    def start(self) -> Point:
        """Evaluate at the solution's own coefficients."""
        coef, own = np.zeros(self.enters.shape), self.working.rows(self.solution.support)
        coef[:, own] = stacked(self.solution)
        return self.at(self.clip(coef))

    def at(self, coef: Floats) -> Point:
        """Evaluate at coefficients (d, w). The value is +inf outside the domain."""
        scores, losses = [], []
        value, curvature, top = float(np.vdot(self.ridge * coef, coef)) / 2, 0.0, 0
        for block, estimate in self.parts:
            rows = slice(top, top := top + block.q * block.m)
            score = block.etas(coef[rows], self.working.values)
            loss, traces = evaluate_block(block, estimate.terms, score)
            scores.append(score.reshape(-1, score.shape[2]))
            losses.append(block.sums(loss))
            value, curvature = value + float(losses[-1] @ estimate.scale), curvature + traces
        squares = self.working.total(np.square(coef).sum(axis=0))
        return Point(self, coef, value, squares, np.concatenate(scores), losses, curvature)

    def clip(self, coef: Floats) -> Floats:
        """Return the nearest coefficients within the bounds."""
        return coef if self.limits is None else coef.clip(*self.limits)

    def squares(self, coef: Floats) -> Floats:
        """Return each group's squared norm in the metric."""
        return self.working.total(self.metric @ np.square(coef))

    def products(self, rows: Floats) -> Floats:
        """Return the weighted sums of products of `rows`, (r, n), with every column, (r, w)."""
        return products(rows, self.working.problem.predictors.weights, self.working.values)

    def correlations(self, columns: Ints) -> Floats:
        """Return the weighted mean products of these columns with every column."""
        return self.products(self.working.values[columns]) / self.working.problem.predictors.total

    @cached_property
    def squared_norm(self) -> float:
        """‖A‖₂² under the weights, which is at most that of X with its intercept."""
        return float(np.linalg.eigvalsh(self.products(self.working.values))[-1])


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients, and the smooth part there."""

    smooth: SmoothPart
    coef: Floats  # (d, w)
    value: float
    squares: Floats  # ‖bⱼ‖² of each group
    score: Floats  # (d, n): each observation's gradient in η, before `scale`
    losses: list[Floats]  # of each block's responses, before `scale`
    curvature: float  # the weighted sum of the curvature's absolute traces, before `scale`

    @property
    def working(self) -> WorkingSet:
        return self.smooth.working

    @cached_property
    def active(self) -> Bools:
        """Which of the working set's groups are in use."""
        return self.squares > 0

    @cached_property
    def support(self) -> Subset:
        """The problem's numbers for those groups."""
        return tuple(self.working.groups[self.active].tolist())

    @cached_property
    def columns(self) -> Ints:
        """The places of the fixed columns and of those groups' columns."""
        return self.working.each(self.active, True).nonzero()[0]

    @cached_property
    def membership(self) -> Floats:
        """1 where one of `columns` belongs to one of the active groups, (s, k)."""
        owners = self.working.each(np.arange(len(self.active)), -1)
        return 1.0 * (owners[self.columns, None] == self.active.nonzero()[0])

    @cached_property
    def gradient(self) -> Floats:
        """∇l, (d, w)."""
        smooth = self.smooth
        loss = smooth.products(self.score) * smooth.scale[:, None]
        return (loss + smooth.ridge * self.coef) * smooth.enters

    @cached_property
    def long_step(self) -> float:
        """1/(the mean curvature along one standardised column): right for one row alone."""
        smooth, blocks = self.smooth, self.working.problem.blocks
        free = sum(block.q * (block.m - len(block.null_space)) for block in blocks)
        curvature = self.curvature / max(free, 1) * float((smooth.scale / smooth.metric).max())
        return 1 / (curvature + float((smooth.ridge.T / smooth.metric).max(initial=0)) + 1e-100)

    def solution(self) -> Solution:
        """Return this point as the engine's fit on its active groups."""
        estimates, top, coef = [], 0, self.coef.take(self.columns, axis=1)
        for (block, estimate), loss in zip(self.smooth.parts, self.losses, strict=True):
            rows = slice(top, top := top + block.q * block.m)
            own = coef[rows].reshape(block.q, block.m, coef.shape[1])
            estimates.append(replace(estimate, coef=own, loss=loss))
        loglik = sum(float(estimate.logliks.sum()) for estimate in estimates)
        squares = float(np.square(coef[:, int(self.working.problem.intercept) :]).sum())
        objective = self.smooth.penalty.ridge / 2 * squares - loglik
        return Solution(self.support, tuple(estimates), loglik, objective, objective)
