"""Choose the number of groups: by a penalty for each, or by the chance of a false one."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import gram
from l20dsl.engine.problem import Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.selection.options import Options

_LOOK_AHEAD = 3  # sizes tried beyond the best so far
_SPARE_OBSERVATIONS = 3

# What a group of each size must gain to join the second solution, when the first is the best yet.
Tariff = Callable[[Solution, Solution], Callable[[int], float]]


@compiled
def quadratic_form_quantile(eigenvalues: Floats, copies: int, z: float) -> float:
    """Return the quantile of Σ λᵢ·χ²(copies) whose normal score is z.

    This inverts the saddlepoint approximation r* = r + log(v/r)/r, by bisection on
    u = log(1 − 2s·max λ), where s is the saddlepoint of the cumulant function.
    """
    largest = eigenvalues[-1]
    lo, hi, x = -20.0, 21.0, 0.0
    for _ in range(36 if largest > 0 else 0):
        u = (lo + hi) / 2
        s = -math.expm1(u) / (2 * largest)
        cumulant = x = variance = 0.0
        for value in eigenvalues:
            tilted = value / (1 - 2 * s * value)
            cumulant -= copies / 2 * math.log1p(-2 * s * value)
            x, variance = x + copies * tilted, variance + 2 * copies * tilted**2
        r = math.copysign(math.sqrt(2 * abs(s * x - cumulant)), s)
        if r + math.log(s * math.sqrt(variance) / r) / r > z:
            lo = u
        else:
            hi = u
    return x


def by_penalty(search: Swap, penalty: float) -> Solution:
    """Minimise the objective plus `penalty` for each group."""
    return _walk(search, lambda best, last: lambda size: penalty, lambda last: True)


def by_error_rate(search: Swap, sampling: Sampling, options: Options) -> Solution:
    """Choose the size by the options' `alpha`."""
    return by_false_rate(search, options.alpha)


def by_false_rate(search: Swap, alpha: float) -> Solution:
    """Choose the size so that the chance of any false group is about alpha.

    Twice the gain from a useless column is about Σ λᵢ·χ²₁, where the λᵢ are the eigenvalues of the
    scores' covariance against the Fisher information. So overdispersion and correlated responses
    raise the bar. A group must pass the 1 − alpha/groups quantile, times n/(n − m·(j + 1.5)) for
    j columns in the model and m free components of η in a response.
    """
    problem = search.problem
    weights, n = problem.predictors.weights, problem.predictors.total
    z = -NormalDist().inv_cdf(alpha / max(len(problem.groups), 1))
    m = max(block.m - len(block.null_space) for block in problem.blocks)
    # An exact fit leaves no residuals to set a bar, and then rounding must not clear it.
    least = 1e-13 * search.origin.loss

    @lru_cache(2)
    def eigenvalues(solution: Solution) -> NDArray:
        score = search.proposer.expansion(solution).score
        covariance = np.zeros((len(score), len(score)))
        gram(score, weights, covariance)
        return np.linalg.eigvalsh(covariance / n) if len(score) else np.zeros(1)

    def used(solution: Solution) -> int:
        return solution.estimates[0].coef.shape[2] - problem.intercept

    def tariff(best: Solution, last: Solution) -> Callable[[int], float]:
        # Rows past the best fit may be noise, whose shrunken residuals must not lower the bar.
        level, spread = min(eigenvalues(best).mean(), 1), eigenvalues(last)
        spread = spread * max(1, level / (spread.mean() + 1e-300))

        def threshold(size: int) -> float:
            spare = max(n - m * (used(last) + size + 1.5), n / 4 if m > 1 else 1e-9)
            return max(quadratic_form_quantile(spread, size, z) / 2 * n / spare, least)

        return threshold

    distinct = _Distinct(search)
    return _walk(
        search, tariff, lambda last: distinct.at_least(used(last) + 1 + _SPARE_OBSERVATIONS)
    )


def _walk(search: Swap, tariff: Tariff, may_grow: Callable[[Solution], bool]) -> Solution:
    """Grow a group at a time, and return the fit whose merit plus charges is least."""
    best = last = search.origin
    owed = 0.0  # what `last` is charged beyond `best`
    search.screen(last, 8)
    while len(last.support) <= len(best.support) + _LOOK_AHEAD and not search.clock.expired():
        k = len(last.support) + 1
        if k > len(search.problem.groups) or last.saturated or not may_grow(last):
            break
        charge = _charges(search, tariff(best, last))
        allowance = best.merit - owed + charge(last)
        new = search.glance(k, last)
        if last is best and search.effort.small and new.merit + charge(new) >= allowance:
            new = search.best(k, new, alone=False)  # this size decides, and care is cheap
        if new.merit + charge(new) < allowance and len(new.support) == k:
            best, last, owed = new, new, 0.0
            continue
        if last is best:
            # Before a size is given up, all of X has its say, and so does the larger support.
            admitted = search.screen(last, k)
            revised = search.best(k - 1, last if admitted else new)
            if revised.support != last.support and revised.merit + charge(revised) < allowance:
                best = last = revised
                continue
            if admitted:
                continue
        if len(new.support) < k:
            break
        last, owed = new, owed + charge(new) - charge(last)
    search.proposer.price = None
    return best


def _charges(search: Swap, threshold: Callable[[int], float]) -> Callable[[Solution], float]:
    """Return the summed thresholds of a fit's groups. If they differ, the search heeds them."""
    groups = search.problem.groups
    if groups.single:
        price = threshold(1)
        return lambda solution: price * len(solution.support)
    sizes, index = np.unique(groups.sizes, return_inverse=True)
    search.proposer.price = np.array([threshold(int(size)) for size in sizes])[index]
    return lambda solution: search.charge(solution.support)


class _Distinct:
    """Counts distinct observations, by y and the working set, only as far as it is asked to."""

    def __init__(self, search: Swap) -> None:
        self._search, self._known = search, 0

    def at_least(self, count: int) -> bool:
        problem, rows = self._search.problem, 16 * count
        while self._known < count:
            tables = [b.y[:, :, :rows].reshape(-1, min(rows, b.y.shape[2])) for b in problem.blocks]
            table = np.concatenate((*tables, self._search.working.values[:, :rows])).T
            self._known = len({row.tobytes() for row in table})
            if rows >= problem.predictors.n:
                break
            rows *= 8
        return self._known >= count
