"""The smooth part of the objective on a working set, with the families' constants held."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import gram, inner
from l20dsl.engine.problem import Penalty, Solution, Subset
from l20dsl.engine.working_set import WorkingSet


@compiled
def _pull_back(score: Floats, weights: Floats, A: Floats, out: Floats) -> None:
    inner(score, weights, A, out, False)


class Surface:
    """l(B) = −loglik + (ridge/2)·‖B‖² − `base`, at the constants and ridges of a solution.

    Coefficients are (d, w): a row for each column of η, block after block, and a column for each of
    the working set's, whose groups ascend. `enters` says which of them exist. `scale`, (d,), is the
    factor that an estimated dispersion puts on each response's loss, and 1 for other families.
    `ridge`, (d, w), is the weak one for a separated response.
    """

    def __init__(self, working: WorkingSet, penalty: Penalty, solution: Solution) -> None:
        self.working, self.penalty, self.solution = working, penalty, solution
        problem, w = working.problem, len(working.values)
        self.parts = list(zip(problem.blocks, solution.estimates, strict=True))
        self.enters = np.concatenate([np.tile(b.entering(w), (b.q, 1)) for b in problem.blocks])
        self.scale = np.concatenate([e.scale.repeat(b.m) for b, e in self.parts])
        ridges = np.concatenate([e.ridge.repeat(b.m) for b, e in self.parts])
        self.ridge = ridges[:, None] * (np.arange(w) >= problem.intercept)
        self.base = sum(float(e.base.sum()) for e in solution.estimates)

    def start(self) -> Point:
        """Evaluate at the solution's own coefficients."""
        coef, own = np.zeros(self.enters.shape), self.working.rows(self.solution.support)
        coef[:, own] = np.concatenate([row for e in self.solution.estimates for row in e.coef])
        return self.at(coef)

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

    def correlations(self, columns: Ints) -> Floats:
        """Return the weighted mean products of these columns, on and below the diagonal."""
        predictors, products = self.working.problem.predictors, np.zeros((len(columns),) * 2)
        gram(self.working.values[columns], predictors.weights, products)
        return np.tril(products) / predictors.total

    @cached_property
    def squared_norm(self) -> float:
        """‖A‖₂² under the weights, which is at most that of X with its intercept."""
        largest = np.linalg.eigvalsh(self.correlations(np.arange(len(self.working.values))))[-1]
        return float(largest) * self.working.problem.predictors.total


@dataclass(frozen=True, eq=False)
class Point:
    """Coefficients, and the surface there."""

    surface: Surface
    coef: Floats  # (d, w)
    value: float
    squares: Floats  # ‖bⱼ‖² of each group
    score: Floats  # (d, n): each observation's gradient in η, before `scale`
    losses: list[Floats]  # of each block's responses, before `scale`
    curvature: float  # the weighted sum of the Fisher information's traces, before `scale`

    @cached_property
    def active(self) -> Bools:
        """Which of the working set's groups are in use."""
        return self.squares > 0

    @cached_property
    def support(self) -> Subset:
        """The problem's numbers for those groups."""
        return tuple(self.surface.working.groups[self.active].tolist())

    @cached_property
    def columns(self) -> Ints:
        """The places of the fixed columns and of those groups' columns."""
        return self.surface.working.each(self.active, True).nonzero()[0]

    @cached_property
    def slope(self) -> Floats:
        """∇l, (d, w)."""
        surface, working, out = self.surface, self.surface.working, np.empty(self.coef.shape)
        _pull_back(self.score, working.problem.predictors.weights, working.values, out)
        return (out * surface.scale[:, None] + surface.ridge * self.coef) * surface.enters

    def solution(self) -> Solution:
        """Return this point as the engine's fit on its active groups."""
        working, estimates, top = self.surface.working, [], 0
        coef, loglik = self.coef.take(self.columns, axis=1), -self.surface.base
        for (block, estimate), loss in zip(self.surface.parts, self.losses, strict=True):
            own = coef[top : top + block.q * block.m].reshape(block.q, block.m, coef.shape[1])
            estimates.append(replace(estimate, coef=own, loss=loss))
            loglik -= float(loss @ estimate.scale)
            top += block.q * block.m
        problem = working.problem
        penalty = (
            self.surface.penalty.ridge
            / 2
            * float(np.square(coef[:, int(problem.intercept) :]).sum())
        )
        objective = penalty - loglik
        return Solution(self.support, tuple(estimates), loglik, objective, objective)
