"""The smooth part of the objective on a window, with the families' constants held."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.glm.pointwise import Pointwise, curvature_entry, evaluate, pointwise
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import combine, copy, dot, inner
from l20dsl.engine.problem import Solution
from l20dsl.engine.proximal.window import Window


@compiled
def _respond(
    address: int,
    A: Floats,
    weights: Floats,
    terms: Floats,
    offset: Floats,
    coef: Floats,
    at: Pointwise,
    score: Floats,
    losses: Floats,
    traces: Floats,
) -> None:
    """Evaluate a block at `coef`, (q·m, w). `score`, (q·m, n), must arrive as zeros.

    It receives the loss's gradient in η, and each response's weighted sums of the loss and of the
    curvature's trace go to `losses` and `traces`. All of η is formed first, to read A only once.
    """
    m = len(at.eta)
    combine(coef, A, score)
    for r in range(len(terms)):
        eta = score[r * m : (r + 1) * m]
        shift = offset[r if len(offset) > 1 else 0]
        for a in range(m):
            for i in range(shift.shape[1]):
                eta[a, i] += shift[a, i]
        evaluate(address, A[:0], terms[r], eta, coef[:0], at)
        losses[r], traces[r] = dot(at.loss, weights), 0.0
        for a in range(m):
            copy(at.gradient[a], eta[a])
            curvature_entry(at.curvature, a, a, weights, at.loss)
            for i in range(len(weights)):
                traces[r] += at.loss[i]


@compiled
def _pull_back(score: Floats, weights: Floats, A: Floats, out: Floats) -> None:
    inner(score, weights, A, out, False)


class Surface:
    """l(B) = −loglik + (ridge/2)·‖B‖² − `base`, at the constants and ridges of a solution.

    `scale`, (d,), is the factor that an estimated dispersion puts on each response's loss, and 1
    for other families. `ridge`, (d, w), is the weak one for a separated response.
    """

    def __init__(self, window: Window, solution: Solution) -> None:
        self.window, self.solution, problem = window, solution, window.problem
        self.parts = list(zip(problem.blocks, solution.estimates, strict=True))
        self.scale = np.concatenate([e.scale.repeat(b.m) for b, e in self.parts])
        ridges = np.concatenate([e.ridge.repeat(b.m) for b, e in self.parts])
        self.ridge = ridges[:, None] * (np.arange(len(window.A)) >= problem.intercept)
        self.base = sum(float(e.base.sum()) for e in solution.estimates)
        self._buffers = [
            pointwise(b.kernel.rank, b.m, problem.predictors.n) for b in problem.blocks
        ]

    def at(self, coef: Floats) -> Point:
        """Evaluate at coefficients (d, w). The value is +inf outside the domain."""
        A, weights = self.window.A, self.window.problem.predictors.weights
        score, losses = np.zeros((len(coef), len(weights))), []
        value, curvature, top = float(np.vdot(self.ridge * coef, coef)) / 2, 0.0, 0
        for (block, estimate), at in zip(self.parts, self._buffers, strict=True):
            rows, (loss, traces) = slice(top, top + block.q * block.m), np.empty((2, block.q))
            given = block.kernel.address, A, weights, estimate.terms, block.offset, coef[rows]
            _respond(*given, at, score[rows], loss, traces)
            value += float(loss @ estimate.scale)
            curvature += sum(traces.tolist())
            losses.append(loss)
            top = rows.stop
        squares = self.window.total(np.square(coef).sum(axis=0))
        return Point(self, coef, value, squares, score, losses, curvature)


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
        """Which of the window's groups are in use."""
        return self.squares > 0

    @cached_property
    def slope(self) -> Floats:
        """∇l, (d, w)."""
        surface, window, out = self.surface, self.surface.window, np.empty(self.coef.shape)
        _pull_back(self.score, window.problem.predictors.weights, window.A, out)
        return (out * surface.scale[:, None] + surface.ridge * self.coef) * window.enters

    def solution(self) -> Solution:
        """Return this point as the engine's fit on its active groups."""
        window, estimates, top = self.surface.window, [], 0
        coef, loglik = self.coef.take(window.columns(self.active), axis=1), -self.surface.base
        for (block, estimate), loss in zip(self.surface.parts, self.losses, strict=True):
            own = coef[top : top + block.q * block.m].reshape(block.q, block.m, coef.shape[1])
            estimates.append(replace(estimate, coef=own, loss=loss))
            loglik -= float(loss @ estimate.scale)
            top += block.q * block.m
        problem = window.problem
        penalty = problem.ridge / 2 * float(np.square(coef[:, int(problem.intercept) :]).sum())
        objective = penalty - loglik
        return Solution(window.support(self.active), tuple(estimates), loglik, objective, objective)
