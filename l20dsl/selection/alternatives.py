"""How a fit compares with its neighbours: itself without each group, and the next best subsets.

Each neighbour is refitted if that costs little. Otherwise a quadratic model of the loss stands in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from l20dsl.data.tables import Names
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.problem import Block, Subset
from l20dsl.engine.solution import BOUNDARY, Estimate, Solution
from l20dsl.engine.swap.local_search import WEAKEST
from l20dsl.engine.swap.search import Swap
from l20dsl.results.bread import on_limits
from l20dsl.results.selection import DROP_ONE, RunnerUp

_RUNNERS_UP = 5
_BUDGET = 5e9  # multiply-adds for each kind of neighbour: about a seventh of a second
_BUDGET_IF_EXACT = 4e8  # where the model is the loss, and refits only guard against rounding
_NEAR = 0.5  # of the weakest group's worth: the model's error would swamp a smaller difference
_SLIGHT = 0.05  # a loss for each observation, of which constants would win back about a twentieth
_NULL = 1e-11  # of a group's largest variance: that of a direction with no effect is rounding


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The neighbours of a solution, in a working set that cannot reach X."""

    search: Callable[[], Swap]
    solution: Solution
    refits: int  # how many of each kind are affordable
    exact: bool  # whether the quadratic model is the loss

    @classmethod
    def of(cls, search: Swap, solution: Solution) -> Alternatives:
        """Return those of a solution whose groups the search holds."""
        exact = search.proposer.exact
        refits = (_BUDGET_IF_EXACT if exact else _BUDGET) // search.effort.refit_work(solution)
        return cls(search.detached(), solution, int(refits), exact)

    def notes(self, runners_up: bool) -> dict[str, str]:
        """Return the lines of the summary that say what is not exact."""
        k, notes = len(self.solution.support), {}
        if k > self.refits and not self.exact:
            notes[DROP_ONE] = "by one Newton step, which overstates the loss a little"
        modelled = self.refits < _RUNNERS_UP and not (self.exact or self.solution.held)
        if k and runners_up and modelled:
            notes["runners-up"] = "by a quadratic model, but for near ties, which are refitted"
        return notes

    def drop_one(self, inverses: Sequence[Callable[[], Floats]]) -> tuple[float, ...]:
        """Return the log-likelihood that is lost without each of the groups.

        `inverses` give each block's inverse information, as `_after_one_step` takes it.
        """
        support, refitter = self.solution.support, self.search().refitter
        lost, problem = np.full(len(support), np.nan), refitter.problem
        if len(support) > self.refits:
            ends = problem.fixed + problem.groups.sizes[list(support)].cumsum()
            groups = np.split(np.arange(ends[-1]), [problem.fixed, *ends[:-1]])[1:]
            A, lost[:] = refitter.working.matrix(support), 0
            columns = Columns(A, problem.intercept, refitter.limits(support, self.solution.pinned))
            for b, inverse in enumerate(inverses):
                given = problem.blocks[b], self.solution.estimates[b], columns, inverse()
                lost += [_after_one_step(*given, group) for group in groups]
        if unknown := np.flatnonzero(~np.isfinite(lost)).tolist():
            full = refitter.finish(refitter.fit(support, self.solution))
            without = (refitter.fit(support[:i] + support[i + 1 :], full) for i in unknown)
            lost[unknown] = [full.loglik - refitter.finish(other).loglik for other in without]
        return tuple(lost.tolist())

    def runners_up(self, names: Callable[[Subset], Names]) -> tuple[RunnerUp, ...]:
        """Return the next best subsets of the same size, best first."""
        search, best, k = self.search(), self.solution, len(self.solution.support)
        if not k:
            return ()
        proposer, refitter = search.proposer, search.refitter
        pool = proposer.descend(best, k, 0, 3 * _RUNNERS_UP + 1, math.inf)
        search.effort.state = pool.state.copy()
        own, near = pool.values[0], _NEAR * pool.state[WEAKEST]
        modelled = self.refits < _RUNNERS_UP and not best.held
        modelled &= proposer.supports(pool)[0] == best.support
        proposer.perturb(pool, k, search.effort.patience(best, k), Clock())
        rises = zip(proposer.supports(pool), (pool.values - own).tolist(), strict=False)
        others = [pair for pair in rises if pair[0] != best.support]
        behind = {}
        for support, rise in others[: max(self.refits, _RUNNERS_UP)]:
            if not (modelled and rise > near):
                rise = refitter.finish(refitter.fit(support, best)).merit - best.merit
            if rise < math.inf:
                behind[support] = rise
        return tuple(
            RunnerUp(names(s), tuple(sorted(search.problem.columns(s).tolist())), behind[s])
            for s in sorted(behind, key=behind.__getitem__)[:_RUNNERS_UP]
        )


def _after_one_step(
    block: Block, estimate: Estimate, columns: Columns, inverse: Floats, group: Ints
) -> float:
    """Return the fall in loglik after the Newton step that takes a group's coefficients β to 0.

    With V the `inverse` information, (q, P, P), the step is −V[:, β]·V[β, β]⁻¹·β. The loss there is
    far nearer a refit's than Wald's βᵀ·V[β, β]⁻¹·β/2 is, unless it is quadratic and both are exact.
    The result is not finite if β diverges, if the fit or the step meets an edge, or if correlations
    or other constants would move much.
    """
    (q, m, s), (A, _, limits) = estimate.coef.shape, columns
    at = np.add.outer(s * np.arange(m), group).ravel()
    beta, rows = estimate.coef.reshape(q, -1)[:, None, at], inverse[:, at, : m * s]
    if block.correlated or (estimate.status >= BOUNDARY).any() or np.isnan(rows).any():
        return math.nan
    pulls = beta @ np.linalg.pinv(rows[..., at], _NULL, hermitian=True)
    coef = estimate.coef - (pulls @ rows).reshape(q, m, s)
    coef[..., group] = 0
    held = on_limits(estimate.coef, limits) & (coef != estimate.coef)
    if limits is not None and (held | (coef < limits[0]) | (coef > limits[1])).any():
        return math.nan
    if block.kernel.quadratic and not estimate.ridge.any():
        lost = (pulls * beta).sum(axis=(1, 2)) / 2
    else:
        losses = evaluate_block(block, estimate.terms, block.etas(coef, A))[0]
        lost = estimate.scale * (block.sums(losses) - estimate.loss)
    if block.dispersion_only:
        lost = block.totals / 2 * np.log1p(2 * lost / block.totals)
    elif block.unknown and (lost > _SLIGHT * block.totals).any():
        return math.nan
    return float(lost.sum())
