"""Pick the bound that suits a problem, and set up its search."""

from __future__ import annotations

import math

import numpy as np

from l20dsl.engine.exact.framework.goal import Goal, Search
from l20dsl.engine.exact.framework.layers import Layer, layers_at
from l20dsl.engine.exact.framework.queue import Queue
from l20dsl.engine.exact.perspective.eigenvalue import EigenvalueBound
from l20dsl.engine.exact.perspective.ridge import RidgeBound
from l20dsl.engine.exact.qr.root import compress, height
from l20dsl.engine.exact.qr.search import DepthFirst, too_large
from l20dsl.engine.solution import Solution

# The ridge or least eigenvalue, as a share of a column's curvature, from which the perspective
# bounds repay their dearer nodes.
_STRONG = 0.003
_ENUMERATION = 1e8  # multiply-adds within which the QR search may as well visit every subset
_NARROW = 200  # columns whose Gram matrix costs next to nothing
_MOST_EIGENVALUE_WORK = 1 << 33  # in one call that cannot be stopped: 2,048 columns


def obstacle(goal: Goal, start: Solution) -> str | None:
    """Return why no bound holds for all subsets, if none does."""
    for block, _ in goal.searched(start):
        if not block.kernel.convex:
            return "the loss is not proven convex, so the bounds hold only locally"
        if block.correlated or (block.unknown and not block.dispersion_only):
            return "the bounds hold only at the estimated constants; fix them with .given"
    return None


def choose(goal: Goal, start: Solution) -> Search | str:
    """Return a search that has not begun, or why there can be none."""
    problem, layers = goal.problem, layers_at(goal, start)
    w = problem.fixed + len(problem.groups.columns)
    refusal, sound = too_large(layers, w), not obstacle(goal, start)
    if sound and (refusal or not _is_enumerable(goal, layers, w)):
        queue = _perspective(goal, start, layers, 0.0 if refusal else _STRONG)
        if queue:
            return queue
    if refusal:
        return refusal + (
            "; with a ridge and fixed constants there is no such limit" if sound else ""
        )
    values = problem.matrix(tuple(range(len(problem.groups))))
    root = compress(goal, layers, values)
    if root is None:
        return "time ran out before the search began"
    signed = not goal.limits(problem.groups.columns).all()
    if sound and signed and all(layer.exact for layer in layers):
        from l20dsl.engine.exact.qr.nonnegative import NonnegativeBound  # which imports scipy

        return Queue(NonnegativeBound(goal, root))
    return DepthFirst(goal, start, layers, values, root)


def _is_enumerable(goal: Goal, layers: list[Layer], w: int) -> bool:
    """Whether the QR search would be quick even if its sweep of pairs had to visit every subset."""
    groups = goal.problem.groups
    if goal.limited or goal.penalty or not (groups.single and all(x.exact for x in layers)):
        return False
    each = sum(height(layers, w) + 30 * len(layer.targets) for layer in layers)
    return math.comb(len(groups), goal.k) * each <= _ENUMERATION


def _has_few_columns(n: int, w: int) -> bool:
    """Whether a Gram matrix is worth having although there is a ridge."""
    return 2 * w <= n or w <= _NARROW


def _perspective(goal: Goal, start: Solution, layers: list[Layer], least: float) -> Queue | None:
    """Return a search by a perspective bound whose γ is over the `least` share of the curvature."""
    n, w = len(layers[0].root), goal.problem.fixed + len(goal.problem.groups.columns)
    # The layers leave out a ridge that an estimated variance reweighs, so they have none then.
    ridge = min(layer.ridge / (np.square(layer.root).sum() + 1e-300) for layer in layers)
    suits = _has_few_columns(n, w) if ridge else w < n and not goal.ridge
    fits = len(layers) * w**3 <= _MOST_EIGENVALUE_WORK and all(layer.exact for layer in layers)
    if suits and fits:
        bound = EigenvalueBound(goal, layers)
        if bound.eigenvalue > least:
            return Queue(bound)
    if ridge > least:
        return Queue(RidgeBound(goal, start, goal.ridge / ridge))
    return None
