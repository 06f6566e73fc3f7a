"""Run the tree search from a good solution, and say what it has proven.

The tree deals only in lower bounds. Any subset that it cannot rule out is refitted as every other
solver's would be, so the answer never rests on the tree's own arithmetic.
"""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from l20dsl.engine.exact import model
from l20dsl.engine.exact.qr import factors, relaxation, tree
from l20dsl.engine.glm import newton
from l20dsl.engine.linear import independent, rebase
from l20dsl.engine.problem import Answer, Problem, Solution, Subset
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.threads import interruptible
from l20dsl.progress import progress

MOST_CELLS = 1 << 25  # of X, which is gathered whole, and likewise of the stack of factors
MOST_NODE_WORK = 1 << 30  # multiply-adds of one node's factorisation
_BATCH = 2e8  # multiply-adds between looks at the clock
_UNPROVABLE_WORK = 2e9  # multiply-adds spent on a search that can prove nothing
_REFIT_WORK = 2e7  # what a refit counts for in that
_SHORTFALL = 1e-7  # of the objective: a refit that is further above its bound has missed something
_TIE = 1e-10  # of the objective: a subset that is no further below the best ties with it


class _Incumbent:
    """The best solution so far. `value` is its merit plus the penalty."""

    def __init__(self, search: Swap, start: Solution, penalty: float) -> None:
        self.solution, self._refitter, self._penalty = start, search.refitter, penalty

    @property
    def value(self) -> float:
        return self.solution.merit + self._penalty * len(self.solution.support)

    @property
    def tie(self) -> float:
        return _TIE * max(abs(self.value), 1.0)

    def offer(self, support: Subset) -> tuple[float, bool]:
        """Refit a support, and keep it if better. Returns its merit, and whether it stalled."""
        trial = self.solution if support == self.solution.support else self._fit(support)
        if trial.merit + self._penalty * len(support) < self.value - self.tie:
            self.solution = trial
            self._shed()
        return trial.merit, any((e.status == newton.STALLED).any() for e in trial.estimates)

    def _fit(self, support: Subset) -> Solution:
        return self._refitter.finish(self._refitter.fit(support, self.solution))

    def _shed(self) -> None:
        """Drop the groups that add nothing, such as copies of others, which only fill up k."""
        for group in self.solution.support:
            trial = self._fit(tuple(g for g in self.solution.support if g != group))
            if trial.merit <= self.solution.merit + self.tie:
                self.solution = trial


def prove(search: Swap, start: Solution, k: int | None, penalty: float) -> Answer:
    """Find the best subset of at most k groups or, if k is None, the best under the penalty."""
    problem, clock = search.problem, search.clock
    count = len(problem.groups)
    k = count if k is None else min(k, count)
    best = _Incumbent(search, start, penalty)

    def answer(lower: float, **notes: str) -> Answer:
        solution = best.solution
        charge = penalty * len(solution.support)
        # Under separation the objective is held above the merit, which is the infimum.
        held = max(solution.objective - solution.merit, 0.0) if _separated(solution) else 0.0
        gap = held + max(best.value - lower, 0.0)
        return Answer(solution, charge, clock.reason, gap, notes=notes)

    if k == 0 or not model.searched(problem, start):
        return answer(best.value)
    if start.saturated and not penalty:
        return answer(model.settled(problem, start), proof=_SATURATED)
    stack = _prepare(search, start, k, penalty)
    if isinstance(stack, str):
        return answer(-math.inf, proof=f"none: {stack}")

    (t, _, fits), obstacle = stack, _obstacle(problem, start)
    subsets = 2**count if penalty else math.comb(count, k)
    # One slow fit can outlast a batch many times over.
    longest = 10 * relaxation.cost(fits, len(fits.A)) if fits else 0.0
    with progress("branch and bound") as report:
        while True:
            size = interruptible(longest, tree.advance, *stack, best.value - best.tie, _BATCH)
            if size >= 0:
                merit, stalled = best.offer(tuple(sorted(t.chosen[:size].tolist())))
                bound = max(t.totals[tree.PROPOSED], t.proven[size])
                # A refit leaves out directions that may be rounding in X, which the bound counts.
                short = merit - bound > _SHORTFALL * max(abs(merit), 1.0) + best.solution.held
                if stalled or (short and _is_ill_conditioned(search, t.chosen[:size].tolist())):
                    unsettled = bound + penalty * size
                    t.totals[tree.UNSETTLED] = min(t.totals[tree.UNSETTLED], unsettled)
            t.totals[tree.WORK] += _REFIT_WORK * (size >= 0)
            if t.counts[tree.LEVEL] < 0 or (best.solution.saturated and not penalty):
                break
            if (obstacle and t.totals[tree.WORK] > _UNPROVABLE_WORK) or clock.expired():
                break
            gap = math.inf if obstacle else max(best.value - tree.lower_bound(t), 0.0)
            report(f"objective {best.value:.8g}, gap {gap:.3g}, visited {_visited(t, subsets)}")

    visited = _visited(t, subsets)
    if obstacle:
        return answer(-math.inf, proof=f"none: {obstacle}", visited=visited)
    if best.solution.saturated and not penalty:
        return answer(model.settled(problem, start), proof=_SATURATED, visited=visited)
    if t.totals[tree.UNSETTLED] < best.value:
        return answer(tree.lower_bound(t), proof=_UNSETTLED, visited=visited)
    return answer(tree.lower_bound(t), visited=visited)


def _is_ill_conditioned(search: Swap, groups: list[int]) -> bool:
    """Whether a subset's columns span a direction that their Gram matrix does not."""
    A, weights = search.working.matrix(tuple(groups)), search.problem.predictors.weights
    seen, spanned = independent(A, weights), np.ones((1, len(A)), bool)
    rebase(A, weights, spanned, np.empty((len(A), len(A))))
    return bool(spanned.sum() > seen.sum())


def _separated(solution: Solution) -> bool:
    return any((e.status == newton.SEPARATED).any() for e in solution.estimates)


def _obstacle(problem: Problem, solution: Solution) -> str | None:
    """Return why a fit on many groups need not bound the fits on their subsets, if it need not."""
    for block, _ in model.searched(problem, solution):
        if not block.kernel.convex:
            return "the loss is not proven convex, so the bounds hold only locally"
        if block.correlated or (block.unknown and not block.scaled):
            return "the bounds hold only at the estimated constants; fix them with .given"
    return None


def _prepare(
    search: Swap, start: Solution, k: int, penalty: float
) -> tuple[tree.Tree, factors.Factors, relaxation.Relaxation | None] | str:
    """Return the arguments of `tree.advance`, or why there can be no search."""
    problem, groups, ridge = search.problem, search.problem.groups, search.refitter.penalty.ridge
    w, n = problem.fixed + len(groups.columns), problem.predictors.n
    if w * n > MOST_CELLS:
        return f"the search holds X in memory, and {n:,} × {w:,} is over {MOST_CELLS:,} cells"
    parts = list(model.layers(problem, ridge, start, search.working.matrix(start.support)))
    rows, targets = model.rows(parts, w), sum(len(part.targets) for part in parts)
    cells = (len(parts) * w + targets) * rows + (targets + 2 * len(parts) + 3) * w
    if cells * rows > MOST_NODE_WORK or 3 * cells > MOST_CELLS:
        return f"{w:,} columns are too many to factor at each node of the search"

    values = problem.matrix(tuple(range(len(groups))))
    root = model.compress(problem, parts, values, model.settled(problem, start), search.clock)
    if root is None:
        return "time ran out before the search began"
    levels = min(k + 1, MOST_CELLS // cells - 1)
    exact = all(part.exact for part in parts)
    fits = None
    if not exact or (ridge and root.floor.any()):
        least = (
            np.concatenate([np.full(len(part.targets), part.exact) for part in parts]) * root.tail
        )
        fits = relaxation.allocate(search.refitter, start, values, least[root.floor > 0])
    return (
        tree.plant(len(groups), groups.single, exact, k, float(penalty), levels),
        factors.allocate(root, groups.starts, levels),
        fits,
    )


def _visited(t: tree.Tree, subsets: int) -> str:
    """Say how many sets of groups were fitted, as subsets or as Newton bounds."""
    fitted = int(t.counts[tree.FITS])
    total = f"{subsets:,}" if subsets < 10**12 else f"{Decimal(subsets):.2e}"
    return f"{fitted:,} fits for {total} subsets ({100 * fitted / subsets:.3g}%)"


_SATURATED = "none: this subset separates the responses completely, and others may do so too"
_UNSETTLED = "none: some subsets did not converge, were nearly dependent, or were too large to hold"
