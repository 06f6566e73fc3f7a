"""The bound for any convex loss with a ridge, by branch and price.

A node's relaxation is solved on the few groups that it holds. Where that falls short of the bar, so
would the relaxation on all groups, and the node is branched. Where it reaches the bar, a pass over
X prices the other groups: it rules the node out, or shows which of them to take in. One pass serves
a whole batch of nodes.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.exact.framework.goal import MOST_CELLS, Goal, Proposal
from l20dsl.engine.exact.framework.queue import Outcome, in_parallel
from l20dsl.engine.exact.perspective.dive import (
    BACKTRACKING,
    PROPOSED,
    UNPRICED,
    Dive,
    Node,
    dive,
)
from l20dsl.engine.exact.perspective.dual import (
    CHOSEN,
    EXCLUDED,
    FREE,
    States,
    dual_bound,
    group_gains,
)
from l20dsl.engine.exact.perspective.losses import KernelLoss, ProfiledBlock
from l20dsl.engine.exact.perspective.relaxation import Perspective
from l20dsl.engine.problem import Groups
from l20dsl.engine.solution import Solution
from l20dsl.engine.working_set import WorkingSet

_SMALL = 1 << 17  # cells of an X that every node holds whole
_ENTERING = 64  # groups that a pass adds to a node, or twice those in use if that is more
_REVIEW = 8  # batches after which the first node is priced unasked, to keep narrowing the gap
_PASS_ROWS = 6  # gradients that are worth collecting, since a pass costs as much just to read X
_KERNEL_COST = 100  # of one observation, in multiply-adds


class _Held(NamedTuple):
    """A node's groups. Group 0 is the kept columns, always chosen; g + 1 is the problem's g."""

    groups: Ints  # ascending: those of its relaxation
    outside: Bools | None  # the others that are free, if there are any
    due: bool = False  # whether it is to be priced before it is branched


class RidgeBound:
    """The `Brancher` of a convex loss whose constants are fixed, under a ridge."""

    def __init__(self, goal: Goal, start: Solution, curvature: float) -> None:
        """`curvature` is the loss's along one column, roughly."""
        problem, self._goal = goal.problem, goal
        self._blocks, n = goal.searched(goal.refitter.null), problem.predictors.n
        self._enters = np.hstack([np.tile(b.enters.T, b.q) for b, _ in self._blocks])
        self._d, kept = self._enters.shape[1], len(problem.kept)
        self._groups = Groups(
            np.append(problem.kept, problem.groups.columns),
            np.append(0, kept + problem.groups.starts),
        )
        self._limited = goal.limited or not self._enters[int(problem.intercept) :].all()
        self._working = WorkingSet(problem, np.zeros(0, np.int64))
        self._batches, self._step = itertools.count(1), 1 / curvature
        state = np.full(len(self._groups), FREE, np.int8)
        state[0] = CHOSEN
        wanted = np.full(len(state), n * len(self._groups.columns) <= _SMALL)
        wanted[[0, *(group + 1 for group in start.support)]] = True
        empty = Node(-math.inf, state[:0], np.zeros(0), _Held(np.zeros(0, np.int64), None))
        self.root = self._holding(empty, state, wanted, due=True)
        self.node_bytes = 8 * self._d * min(len(self._groups.columns), 1000) + len(state) + 500

    def expand(self, nodes: list[Node], bar: float) -> list[Outcome]:
        predictors, d = self._goal.problem.predictors, self._d
        self._gather(nodes)
        if not next(self._batches) % _REVIEW:
            nodes = [nodes[0]._replace(context=nodes[0].context._replace(due=True)), *nodes[1:]]
        outcomes: list[Outcome] = []
        unpriced: list[tuple[Dive, Floats]] = []
        work = 30 * predictors.n * (len(nodes[0].coef) + _KERNEL_COST * d)
        for _ in range(_PASS_ROWS):
            dives = in_parallel(lambda node: self._dive(node, bar), nodes, work)
            outcomes += [self._outcome(end) for end, _ in dives]
            unpriced += [(end, scores) for end, scores in dives if end.ending == UNPRICED]
            nodes = [child for end, _ in dives for child in end.children]
            if not (0 < len(unpriced) * d < _PASS_ROWS and 0 < len(nodes) <= _PASS_ROWS):
                break
        step = max(1, MOST_CELLS // (8 * d * max(predictors.design.shape)))
        for lo in range(0, len(unpriced), step):
            ends, scores = zip(*unpriced[lo : lo + step], strict=True)
            products = predictors.correlate(*scores).reshape(len(ends), d, -1)
            outcomes += [self._price(*pair, bar) for pair in zip(ends, products, strict=True)]
            outcomes.append(Outcome([], work=_PASS_ROWS * predictors.n * predictors.p))
        return [*outcomes, Outcome(nodes)]

    def _gather(self, nodes: list[Node]) -> None:
        """Have these nodes' columns in memory, and let go of all others if there are too many."""
        needed = np.unique(np.hstack([node.context.groups[1:] - 1 for node in nodes]))
        if self._working.values.size > MOST_CELLS:
            self._working = WorkingSet(self._goal.problem, needed)
        self._working.hold(tuple(needed.tolist()))

    def _limits(self, groups: Ints) -> Floats:
        """Return the limits on these groups' coefficients, which are 0 where they do not enter."""
        if not self._limited:
            return np.empty((2, 0))
        problem, columns = self._goal.problem, self._groups.columns_of(groups)
        kinds = np.minimum(np.arange(len(columns)) + problem.intercept, problem.fixed)
        limits = np.where(self._enters[kinds], self._goal.limits(columns)[:, :, None], 0)
        return limits.reshape(2, -1)

    def _dive(self, node: Node, bar: float) -> tuple[Dive, Floats]:
        """Return a dive from a node, and the unweighted gradient in η where it ends."""
        goal, problem, held = self._goal, self._goal.problem, node.context
        rows = self._working.rows(tuple((held.groups[1:] - 1).tolist()))[int(problem.intercept) :]
        loss = KernelLoss(
            tuple(ProfiledBlock.of(*pair, problem.intercept) for pair in self._blocks),
            self._working.values,
            np.array(rows, np.int64),
            goal.constant - goal.penalty,
            np.empty((self._d, problem.predictors.n)),
        )
        relaxation = Perspective(
            self._d * np.append(0, self._groups.sizes[held.groups].cumsum()),
            self._limits(held.groups),
            goal.ridge,
            goal.k + 1,
            goal.penalty,
            held.outside is None,
            self._step,
            float(loss.scores.size * (2 * len(rows) + _KERNEL_COST)),
            BACKTRACKING * (held.outside is None),
        )
        end = dive(relaxation, loss, node, bar, goal.clock, relaxation.whole or not held.due)
        return end, np.nan_to_num(loss.scores) / problem.predictors.weights

    def _outcome(self, end: Dive) -> Outcome:
        chosen = end.last.context.groups[end.last.state == CHOSEN]
        proposal = Proposal(tuple((chosen[1:] - 1).tolist()), end.last.bound)
        return Outcome([], [proposal] * (end.ending == PROPOSED), end.nodes, end.work)

    def _price(self, end: Dive, gradient: Floats, bar: float) -> Outcome:
        """Bound a node on all its groups, from the gradient (d, p). If it stays, it holds more."""
        goal, groups, node, held = self._goal, self._groups, end.last, end.last.context
        work = float(goal.problem.predictors.n * gradient.size)
        state, gains = (
            np.where(held.outside, np.int8(FREE), np.int8(EXCLUDED)),
            np.empty(len(groups)),
        )
        state[held.groups] = node.state
        flat, limits = gradient.T[groups.columns].ravel(), self._limits(np.arange(len(groups)))
        group_gains(flat, limits, self._d * groups.starts, goal.ridge, gains)
        bound = -math.inf
        if math.isfinite(end.tangent):
            top = np.empty(goal.k + 2 - np.count_nonzero(state == CHOSEN))
            bound = dual_bound(end.tangent, gains, state, goal.penalty, bar, top)[0]
        if bound >= bar:
            return Outcome([], work=work)

        # Idle groups leave only when the bound has risen, so they cannot come and go for ever.
        wanted = state == CHOSEN
        in_use = node.coef.reshape(-1, self._d).any(axis=1) | (bound <= node.bound)
        wanted[held.groups.repeat(groups.sizes[held.groups])[in_use]] = True
        others = np.flatnonzero(~wanted & (state == FREE))
        count = max(_ENTERING, 2 * int(wanted.sum()))
        if len(others) > count:
            others = others[np.argpartition(-gains[others], count)[:count]]
        wanted[others] = True
        node = self._holding(node._replace(bound=max(node.bound, bound)), state, wanted)
        if len(node.coef) // self._d * goal.problem.predictors.n > MOST_CELLS:
            return Outcome([], work=work, unsettled=node.bound)
        return Outcome([node], work=work)

    def _holding(self, node: Node, state: States, wanted: Bools, due: bool = False) -> Node:
        """Return the node with this state of all groups, holding the wanted ones that are left."""
        groups, left = self._groups, state != EXCLUDED
        new, outside = np.flatnonzero(wanted & left), left & ~wanted
        coef = np.zeros((self._goal.problem.predictors.p, self._d))
        coef[groups.columns_of(node.context.groups)] = node.coef.reshape(-1, self._d)
        held = _Held(new, outside if outside.any() else None, due)
        return Node(node.bound, state[new], coef[groups.columns_of(new)].ravel(), held)
