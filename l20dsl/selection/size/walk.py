"""Grow a fit a group at a time, until more groups no longer pay."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.errors import DataError
from l20dsl.selection.options import Options
from l20dsl.selection.size import entry
from l20dsl.selection.size.rule import ErrorRate
from l20dsl.selection.size.substitutes import unambiguous

_LOOK_AHEAD = 3  # sizes tried beyond the best so far
_ON_TRUST = 0.2  # of the effort, for sizes that will mostly be pruned again
_PLAINLY = 1.25  # times the threshold, at which groups may enter together
_OBSERVATIONS = 8  # for each group in a leap, since with fewer, noise can fit almost exactly
_STAND_INS = 0.2  # the share of `fdr` for groups that only stand in for a correlated true one
_HIDDEN_GROUPS = 10  # that may hide one another; the sum of more is near normal


class _FixedCharge:
    """The rule that charges every group the same, and believes every gain."""

    def __init__(self, penalty: float) -> None:
        self._penalty = penalty

    def threshold(self, best: Solution, last: Solution) -> Callable[[int], float]:
        return lambda size: self._penalty

    def may_grow(self, fit: Solution) -> bool:
        return True

    def doubted(self, best: Solution, new: Solution, paid: float) -> list[int]:
        return []

    def believed(self, best: Solution, new: Solution, paid: float) -> Solution:
        return new


def by_penalty(search: Swap, penalty: float) -> Solution:
    """Minimise the objective plus `penalty` for each group."""
    return _walk(search, _FixedCharge(penalty), search.origin)[0]


def by_error_rate(search: Swap, sampling: Sampling, options: Options) -> Solution:
    """Choose the size that holds the options' `alpha` or `fdr`."""
    if sampling.clusters is not None and not sampling.clusters.any():
        raise DataError("all rows are in one cluster, so the size cannot be chosen; give k")
    rule = ErrorRate(search, sampling, options)
    best, misled = _walk(search, rule, search.origin)
    while further := _further(search, sampling, rule, best, misled):
        best, misled = _walk(search, rule, further)
    if options.fdr is None:
        return best
    return unambiguous(search, best, rule.dispersion(best), _STAND_INS * options.fdr)


def _further(
    search: Swap, sampling: Sampling, rule: ErrorRate, best: Solution, misled: bool
) -> Solution | None:
    """Look past the end of a walk, if the likelihood was a poor guide.

    It is where it led to a group that failed its tests, where a few residuals dominate, and where
    rows are clustered.
    """
    if not _has_room(search, rule, best):
        return None
    if misled or entry.wild(search, sampling, best):
        return _jointly(search, sampling, rule, best) or rule.overlooked(best)
    return None if sampling.clusters is None else rule.overlooked(best)


def _has_room(search: Swap, rule: ErrorRate | _FixedCharge, fit: Solution) -> bool:
    full = len(fit.support) == len(search.problem.groups) or fit.saturated
    return not full and not search.clock.expired() and rule.may_grow(fit)


def _walk(search: Swap, rule: ErrorRate | _FixedCharge, best: Solution) -> tuple[Solution, bool]:
    """Return the fit whose merit plus charges is least, and whether disbelief ended the walk."""
    last, misled = best, False
    owed = 0.0  # what `last` is charged beyond `best`
    search.screen(last, 8)
    while _has_room(search, rule, best) and (further := _leap(search, rule, best)):
        best = last = further
    while len(last.support) <= len(best.support) + _LOOK_AHEAD and _has_room(search, rule, last):
        k = len(last.support) + 1
        charge = _charges(search, rule.threshold(best, last))
        allowance = best.merit - owed + charge(last)
        new = search.glance(k, last)
        if last is best and search.effort.small and new.merit + charge(new) >= allowance:
            new = search.best(k, new)  # this size decides, and care is cheap
        if new.merit + charge(new) < allowance and len(new.support) == k:
            alone, charged = len({*new.support} - {*best.support}) == 1, charge(new) - charge(best)
            paid = (best.merit - new.merit) / charged if alone and charged > 0 else 1.0
            new = rule.believed(best, new, paid)
            if misled := len(new.support) <= len(best.support):
                break
            best, last, owed = new, new, 0.0
            continue
        if last is best:
            # Before a size is given up, all of X has its say, and so does the larger support.
            admitted = search.screen(last, k)
            revised = search.best(k - 1, last if admitted else new)
            better = revised.support != last.support and revised.merit + charge(revised) < allowance
            if better and rule.believed(best, revised, 1.0) is revised:
                best = last = revised
                continue
            if admitted:
                continue
        if len(new.support) < k:
            break
        last, owed = new, owed + charge(new) - charge(last)
    search.proposer.penalties = None
    return best, misled


def _leap(search: Swap, rule: ErrorRate | _FixedCharge, best: Solution) -> Solution | None:
    """Return `best` with several more groups, if each of them plainly pays and none is in doubt."""
    problem, size, step = search.problem, len(best.support), 1
    if not problem.groups.single or search.effort.collinear:
        return None
    price = _PLAINLY * rule.threshold(best, best)(1)
    most = min(problem.predictors.total / _OBSERVATIONS, len(search.working.groups))
    while size + 2 * step <= most and search.weakest(best, size + 2 * step) > price:
        step *= 2
    if step == 1:
        return None
    new = search.glance(size + step, best)
    paid = search.weakest(new, size + step) / (rule.threshold(best, new)(1) + 1e-300)
    regular = len(new.support) == size + step and not new.troubled and rule.may_grow(new)
    return new if regular and paid > _PLAINLY and not rule.doubted(best, new, paid) else None


def _charges(search: Swap, threshold: Callable[[int], float]) -> Callable[[Solution], float]:
    """Return the summed thresholds of a fit's groups. If they differ, the search heeds them."""
    groups = search.problem.groups
    if groups.single:
        price = threshold(1)
        return lambda solution: price * len(solution.support)
    sizes, index = np.unique(groups.sizes, return_inverse=True)
    search.proposer.penalties = np.array([threshold(int(size)) for size in sizes])[index]
    return lambda solution: search.charge(solution.support)


def _jointly(search: Swap, sampling: Sampling, rule: ErrorRate, best: Solution) -> Solution | None:
    """Return a larger fit whose groups pass their tests together, though none does alone.

    Skewed columns or steep effects that are left out make the residuals wild, which hides each of
    them. So this grows on trust, for as long as the likelihood pays for groups or the dispersion's
    profile likelihood, −n/2·log φ, does. Only then are the groups tested.
    """
    last = leader = best
    most = min(len(best.support) + _HIDDEN_GROUPS, int(sampling.units) // 4)
    for k in range(len(best.support) + 1, most + 1):
        if last is leader:
            price, dispersion = rule.threshold(last, last)(1), rule.dispersion(last)
        if k > len(leader.support) + 1 + _LOOK_AHEAD or not _has_room(search, rule, last):
            break
        with search.effort.times(_ON_TRUST):
            last = search.glance(k, last)
        if last.troubled:
            break
        if k <= len(best.support) + 1 + _LOOK_AHEAD and entry.wild(search, sampling, last):
            last = search.verified(last, k)  # wild residuals mislead the quadratic model too
        gain = (leader.merit - last.merit) * sampling.units / sampling.effective
        fall = dispersion * sampling.units / 2 * math.log(dispersion / rule.dispersion(last))
        if max(gain, fall) > price * (k - len(leader.support)):
            leader = last
    if len(leader.support) < len(best.support) + 2 or entry.wild(search, sampling, leader):
        return None
    new = rule.believed(best, leader)
    return new if len(new.support) > len(best.support) else None
