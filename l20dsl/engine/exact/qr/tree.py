"""The node loop: a depth-first search on an explicit stack, which can stop and resume.

A node has chosen some groups and lists its candidates, least useful first. Its child i chooses
candidate i and keeps those before it, so every subset lies under exactly one child. The fit on the
chosen groups and candidates 0 to i bounds child i and all the children before it. Children are
visited from the last, and the first that its bound rules out ends the node.

Level 0 has one child, which chooses the fixed columns. So a child of level l has chosen l groups.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.exact.qr.factors import Factors, branch, enter
from l20dsl.engine.exact.qr.pairs import best_pair
from l20dsl.engine.exact.qr.relaxation import Relaxation, cost, relax
from l20dsl.engine.jit import compiled, subroutine

_LONG_SHOT = 100  # how much cheaper than its subsets a bound must be, if it is expected to fail


class Tree(NamedTuple):
    """The state of a search for exactly k groups or, with a penalty, for at most k."""

    k: int
    penalty: float
    single: bool  # whether every group is one column
    exact: bool  # whether the factors' values are lower bounds, and not just a guide
    chosen: Ints  # (G,): the groups chosen on the current path
    left: Ints  # (levels,): how many of each node's children are still to be visited
    proven: Floats  # (levels,): a lower bound for those children, without the penalty
    width: Ints  # (levels,): how many columns each node has chosen
    tried: Ints  # (levels,): the number of columns in the last Newton bound on the path
    error: Floats  # (levels,): how far that bound was above the guide's
    counts: Ints  # named below
    totals: Floats  # named below


LEVEL, FITS = range(2)
# Multiply-adds; a lower bound on the subsets that had to be passed over; one on the last proposed.
WORK, UNSETTLED, PROPOSED = range(3)


def begin(groups: int, single: bool, exact: bool, k: int, penalty: float, levels: int) -> Tree:
    """Return a search that has not begun."""
    return Tree(
        k,
        penalty,
        single,
        exact,
        np.zeros(groups, np.int64),
        np.full(levels, groups + 1),
        np.full(levels, -np.inf),
        np.zeros(levels, np.int64),
        np.zeros(levels, np.int64),
        np.zeros(levels),
        np.zeros(2, np.int64),
        np.array([0.0, np.inf, -np.inf]),
    )


def lower_bound(t: Tree) -> float:
    """Return a lower bound on the subsets that are neither visited nor ruled out."""
    open_levels = (level for level in range(t.counts[LEVEL] + 1) if _has_child(t, level))
    bounds = (t.proven[level] + t.penalty * level for level in open_levels)
    return float(min([t.totals[UNSETTLED], *bounds]))


@subroutine
def _has_child(t: Tree, level: int) -> bool:
    """Return whether a node's next child has enough candidates to reach a subset."""
    return t.left[level] > (len(t.chosen) if level == 0 else 0 if t.penalty else t.k - level)


@subroutine
def _room(t: Tree, level: int, i: int, bar: float) -> int:
    """Return how many groups child i could add and still beat the bar; −1 if it is ruled out."""
    margin, most = bar - t.proven[level] - t.penalty * level, min(i, t.k - level)
    if margin <= 0:
        return -1
    return int(margin / t.penalty) if margin < t.penalty * most else most


@subroutine
def _subsets(t: Tree, candidates: int, room: int) -> float:
    """Count the subsets that add `room` of the candidates or, with a penalty, up to that many."""
    total = term = 1.0
    for size in range(room):
        term *= (candidates - size) / (size + 1)
        total += term
    return total if t.penalty else term


@subroutine
def _worth_a_fit(t: Tree, f: Factors, x: Relaxation, level: int, i: int, bar: float) -> bool:
    """Return whether Newton's bound on child i is likely to save more work than it takes."""
    room, columns = _room(t, level, i, bar), f.starts[level, i + 1]
    s = t.width[level] + columns
    if level == 0 or room < 0 or i == 0 or s == t.tried[level] or s > len(x.A):
        return False
    if not t.tried[level]:
        return True  # without a first bound there would be no gap to report
    leaf = cost(x, t.width[level] + (room + 1) * columns // (i + 1))
    expected = f.bound[level, i] + t.error[level] + t.penalty * level
    return _subsets(t, i + 1, room + 1) * leaf >= cost(x, s) * (
        1 if expected >= bar else _LONG_SHOT
    )


@subroutine
def _list_candidates(t: Tree, f: Factors, level: int, i: int) -> None:
    """Put child i's candidates after its chosen groups."""
    for place in range(i):
        t.chosen[level + place] = f.groups[level, place]


@subroutine
def _tighten(t: Tree, f: Factors, level: int, i: int, bound: float) -> None:
    """Take note of Newton's bound on child i."""
    t.counts[FITS] += 1
    t.tried[level] = t.width[level] + f.starts[level, i + 1]
    if bound > -math.inf:
        t.proven[level], t.error[level] = max(t.proven[level], bound), bound - f.bound[level, i]


@subroutine
def _push(t: Tree, candidates: int, width: int) -> None:
    """Make the child that has chosen `width` columns in all the current node."""
    above = t.counts[LEVEL]
    level = t.counts[LEVEL] = above + 1
    t.left[level], t.width[level], t.tried[level] = candidates, width, t.tried[above]
    t.proven[level], t.error[level] = t.proven[above], t.error[above]


@compiled
def advance(t: Tree, f: Factors, x: Relaxation | None, bar: float, work: float) -> int:
    """Search on for about `work` multiply-adds, or until a subset may be below the bar.

    Returns that subset's size, with its groups at the front of `t.chosen`, or else −1. The search
    has ended when its level is −1. `x` is None if the factors leave Newton nothing to add.
    """
    stop, targets, layers = t.totals[WORK] + work, f.Y.shape[1], f.X.shape[1]
    while t.counts[LEVEL] >= 0 and t.totals[WORK] < stop:
        level = t.counts[LEVEL]
        if not _has_child(t, level):
            t.counts[LEVEL] -= 1
            continue
        i = t.left[level] = t.left[level] - 1
        if level:
            t.chosen[level - 1] = f.groups[level, i]
        if t.exact:
            t.proven[level] = max(t.proven[level], f.bound[level, i])
        if x is not None and _worth_a_fit(t, f, x, level, i, bar):
            _list_candidates(t, f, level, i)
            _tighten(t, f, level, i, relax(x, t.chosen[: level + i]))
            t.totals[WORK] += cost(x, t.tried[level])
        room = _room(t, level, i, bar)
        if room < 0:
            t.left[level] = 0
            continue

        is_subset, rows = t.penalty > 0 or room == 0, f.height[level, i, 0] + 30
        if t.exact and room == 1 and level and t.single:
            t.totals[WORK] += i * (layers * rows + 30 * targets)
            if best_pair(f, level, i) + t.penalty * (level + 1) >= bar:
                t.counts[FITS] += i
                room = 0
        if room and level + 1 == len(t.left):
            passed_over = t.proven[level] + t.penalty * level
            t.totals[UNSETTLED], room = min(t.totals[UNSETTLED], passed_over), 0
        if not (room or is_subset):
            continue

        value = enter(f, level, i, i if room else 0)
        own = f.starts[level, i + 1] - f.starts[level, i]
        columns = f.starts[level, i + 1] if room else own
        t.totals[WORK] += 4 * rows * columns * (layers * min(columns, rows) + targets)
        if room:
            branch(f, level, i)
            _push(t, i, t.width[level] + own)
        if is_subset:
            t.counts[FITS] += 1
            if x is not None and (not t.exact or value + t.penalty * level < bar):
                value = relax(x, t.chosen[:level])
                t.totals[WORK] += cost(x, t.width[level] + own)
            if value + t.penalty * level < bar:
                t.totals[PROPOSED] = value
                return level
    return -1
