"""Supports that the quadratic model proposes, for an exact refit to confirm."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Subset
from l20dsl.engine.solution import Estimate, Solution
from l20dsl.engine.swap import gram, local_search
from l20dsl.engine.swap.condensing import Basis, basis, condenses
from l20dsl.engine.swap.expansion import Expansion, expand
from l20dsl.engine.swap.local_search import FAILURES, OVERSHOOT, ElitePool, elite_pool
from l20dsl.engine.threads import interruptible

_FINALISTS = 3  # of an enumeration, since the model's rounding can reorder near ties
_NEAR = 0.01  # log-likelihood for each observation: η moves a seventh of its standard error
_SIMILAR = 0.02  # the relative error that a rough model allows in a Gram matrix


class _Loaded(NamedTuple):
    """A swept model, and what it was loaded from."""

    at: Solution
    version: int  # of the working set
    k: int  # the most groups that it has room for
    t: gram.Swept
    basis: Basis
    borrowed: bool  # whether its Gram matrices are those of an earlier solution


class Proposer:
    """Keeps the model at the latest solution, on the current working set, and searches it.

    `penalties`, if set, charge each group for being active.
    """

    def __init__(self, refitter: Refitter, seed: int) -> None:
        self.working, self.problem = refitter.working, refitter.problem
        self.exact = self.problem.is_quadratic(refitter.penalty) and not condenses(self.problem)
        self.refitter = refitter
        self.penalties: Floats | None = None
        self._null, self._seed = refitter.origin, seed % 2**31 << 32
        block, *others = self.problem.blocks
        self._readable = (
            self.exact and block.constant_curvature and not (others or refitter.penalty.ridge)
        )
        self._expanded: tuple[Solution, Expansion] | None = None
        self._model: _Loaded | None = None

    def expansion(self, solution: Solution) -> Expansion:
        """Return the model at a solution."""
        if self._expanded is None or self._expanded[0] is not solution:
            self._expanded = None  # to free its memory first
            A = self.working.matrix(solution.support)
            self._expanded = (
                solution,
                expand(self.problem, self.refitter.informative(solution, A), A),
            )
        return self._expanded[1]

    def nearby(self, solution: Solution) -> Expansion:
        """Return the model at a solution, or one at hand that roughly `serves` it."""
        at_hand = self._expanded and self._model and self._expanded[0] is self._model.at
        rough = at_hand and not self.exact and self.serves(solution, roughly=True)
        return self.expansion(self._loaded.at if rough else solution)

    def descend(
        self,
        at: Solution,
        k: int,
        swaps: int,
        size: int = 1,
        slack: float = 0.0,
        roughly: bool = False,
    ) -> ElitePool:
        """Resize a support to k and make up to `swaps` swaps. The pool holds `size` supports."""
        self.working.hold(at.support)
        longest = max(k, len(at.support))
        t, pool = self._swept(at, longest, roughly), elite_pool(size, longest, self._seed)
        position = self._loaded.basis.position
        start = np.array([position[group] for group in at.support], np.int64)
        work = k * t.values.size * len(t.weights) + self.perturbation_work(k)
        interruptible(work, local_search.search, t, pool, start, k, swaps, slack, 0, 0)
        return pool

    def serves(self, at: Solution, roughly: bool) -> bool:
        """Return whether the latest model is that of a solution or, `roughly`, of one near it."""
        model = self._loaded
        if self.exact or model.at is at:
            return self.exact or roughly or not model.borrowed
        near = abs(model.at.merit - at.merit) < _NEAR * self.problem.predictors.total
        return roughly and near and not (at.held or model.at.held)

    def read(self, support: Subset) -> Solution | None:
        """Return the fit on a support if an exact model holds it to full precision."""
        model = self._model
        if not (self._readable and model and model.version == self.working.version):
            return None
        t, at, rows = model.t, model.at.estimates[0], np.array(self.working.rows(support), np.int64)
        fit = Estimate(*vars(at).values())
        fit.coef, fit.loss = np.empty((len(at.loss), 1, len(rows))), np.empty(len(at.loss))
        if not gram.read(
            t, rows, model.basis.expansion.unit, at.coef, at.scale, fit.coef, fit.loss
        ):
            return None
        if t.half_n:
            fit.scale = np.minimum(t.half_n / fit.loss, at.largest_scale)
            fit.base = at.base - t.half_n * np.log(fit.scale / at.scale)
        objective = sum((fit.scale * fit.loss + fit.base).tolist())
        return Solution(support, (fit,), -objective, objective, objective)

    def perturb(self, pool: ElitePool, k: int, patience: int, clock: Clock) -> None:
        """Go on from the latest descent, until `patience` perturbations in a row have failed."""
        t, nothing = self._loaded.t, np.empty(0, np.int64)
        batch = 1 + int(2e8 / (self.perturbation_work(k) + t.values.size))
        while pool.state[FAILURES] < patience and not clock.expired():
            local_search.search(t, pool, nothing, k, 10 * k, 0.0, batch, patience)

    def enumerate(self, at: Solution, k: int) -> tuple[list[Subset], float]:
        """Return the model's best few sets of k groups, and the largest variance inflation met."""
        t, pool = self._swept(at, k, roughly=False), elite_pool(_FINALISTS, k, 0)
        firsts = np.array(list(self._loaded.basis.position.values()))
        inflation = local_search.enumerate_subsets(t, pool, np.empty(k - 1, np.int64), firsts)
        t.counts[gram.INFLATION] = gram.SOUND  # the next descent starts afresh
        return self.supports(pool), inflation

    def gains(self, at: Solution) -> dict[int, float]:
        """Return what the model expects each inactive group of the working set to add to a fit."""
        self.descend(at, len(at.support), 0)
        gains, position = self._loaded.t.lines[gram.GAIN].tolist(), self._loaded.basis.position
        return {g: gains[row] for g, row in position.items() if g not in at.support}

    def perturbation_work(self, k: int) -> float:
        """Estimate the multiply-adds of one perturbation on the latest swept model."""
        t, widest = self._loaded.t, self._loaded.basis.widest
        work = len(t.values) * k * (2 * k * len(t.weights) + 8 * len(t.score) + 30)
        return work if widest == 1 else work * 10 * widest

    def supports(self, pool: ElitePool) -> list[Subset]:
        """Return a pool's supports, best first."""
        group_at = self._loaded.basis.group_at
        return [
            tuple(sorted([group_at[first] for first in firsts if first >= 0]))
            for value, firsts in zip(pool.values.tolist(), pool.supports.tolist(), strict=False)
            if value < np.inf
        ]

    @property
    def _loaded(self) -> _Loaded:
        assert self._model is not None
        return self._model

    def _swept(self, at: Solution, k: int, roughly: bool) -> gram.Swept:
        """Return a swept model with room for k groups, on a model that serves `at`."""
        model, working = self._model, self.working
        if model and model.version != working.version:
            model = self._model = None
        if model and model.k < k:
            t = gram.enlarged(model.t, _capacity(model.basis, 2 * k))
            model = self._model = model._replace(k=2 * k, t=t)
        if not (model and self.serves(at, roughly)):
            model = self._load(self._null if self.exact else at, k, roughly)
        if self.penalties is not None:
            gram.set_penalties(model.t, list(model.basis.group_at), self.penalties[working.groups])
        return model.t

    def _load(self, at: Solution, k: int, roughly: bool) -> _Loaded:
        working, problem, model = self.working, self.problem, self._model
        columns = basis(working, at.support, self.expansion(at))
        e = columns.expansion
        if roughly and model and model.t.values is columns.values and _similar(model.t, e):
            model = model._replace(at=at, borrowed=True)
        else:
            self._model = model = None  # to free its memory first
            estimated = self.exact and problem.blocks[0].dispersion_only
            half_n = problem.predictors.total / 2 * estimated
            t = gram.allocate(columns, _capacity(columns, k + 8), half_n)
            model = _Loaded(at, working.version, k + 8, t, columns, borrowed=False)
        work = columns.values.size * (len(e.score) + len(columns.active) * len(e.weights))
        given = e.score, e.coef, e.ridge, columns.active, e.uses, int(problem.intercept)
        interruptible(work, gram.load, model.t, problem.predictors.weights, *given)
        self._model = model
        return model


def _capacity(columns: Basis, k: int) -> int:
    """Return the most columns that can be active in a search for k groups."""
    return columns.expansion.uses.shape[1] + int(np.sort(columns.width)[-k - OVERSHOOT :].sum())


def _similar(t: gram.Swept, e: Expansion) -> bool:
    """Return whether a swept model's Gram matrices are within a few percent of an expansion's.

    A column that is unrelated to the change in weights averages it out over the observations.
    """
    if not np.array_equal(t.first, e.first):
        return False
    change = np.square(e.weights - t.weights).sum(axis=1)
    return bool((change <= (_SIMILAR * e.weights.sum(axis=1)) ** 2).all())
