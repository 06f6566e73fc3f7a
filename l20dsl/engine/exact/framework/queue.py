"""Branch and bound on a queue of nodes, for any bound.

Nodes are expanded in batches, all against the bar at the batch's start, and what they leave is
queued in the batch's order. So the search does not depend on how many threads share a batch.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from l20dsl.engine.exact.framework.goal import Proposal
from l20dsl.engine.threads import cut, spread

N = TypeVar("N")
T = TypeVar("T")

_BATCH = 32  # nodes
_BATCH_WORK = 3e9  # multiply-adds between looks at the clock
_MOST_BYTES = 1 << 27  # of the nodes that wait in order of their bounds


class Outcome(NamedTuple):
    """What became of a node. Each of its subsets is ruled out, proposed or under a child."""

    children: Sequence[Any]
    proposals: Sequence[Proposal] = ()
    fits: int = 0
    work: float = 0.0  # multiply-adds
    unsettled: float = math.inf  # a lower bound on subsets that had to be passed over instead


class Brancher(Protocol):
    """A way to bound and split nodes. All that the queue knows of a node is its `.bound`."""

    root: Any
    node_bytes: int

    def expand(self, nodes: list[Any], bar: float) -> list[Outcome]:
        """Rule out the subsets whose objective is at least `bar`, or split them further."""


class Queue:
    """A `Search` that takes the lowest bounds first, to narrow the gap, or the newest when full."""

    def __init__(self, bound: Brancher) -> None:
        self._bound, self._order, self._batch = bound, itertools.count(), 1
        self._heap: list[tuple[float, int, Any]] = []
        self._stack = [bound.root]
        self.work, self.fits, self._unsettled = 0.0, 0, math.inf

    @property
    def finished(self) -> bool:
        return not (self._heap or self._stack)

    def lower_bound(self) -> float:
        waiting = (node.bound for node in self._stack)
        return min([self._unsettled, *waiting, *(entry[0] for entry in self._heap[:1])])

    def advance(self, bar: float, work: float) -> list[Proposal]:
        nodes: list[Any] = []
        while len(nodes) < self._batch and not self.finished:
            node = self._stack.pop() if self._stack else heapq.heappop(self._heap)[2]
            if node.bound < bar:
                nodes.append(node)
        outcomes = self._bound.expand(nodes, bar) if nodes else []
        for outcome in outcomes:
            self.work, self.fits = self.work + outcome.work, self.fits + outcome.fits
            self._unsettled = min(self._unsettled, outcome.unsettled)
            for child in outcome.children:
                if len(self._heap) * self._bound.node_bytes < _MOST_BYTES:
                    heapq.heappush(self._heap, (child.bound, -next(self._order), child))
                else:
                    self._stack.append(child)
        each = sum(outcome.work for outcome in outcomes) / max(len(nodes), 1)
        self._batch = max(2, int(min(_BATCH, min(work, _BATCH_WORK) / (each + 1))))
        return [proposal for outcome in outcomes for proposal in outcome.proposals]


def in_parallel(task: Callable[[N], T], nodes: Sequence[N], work: float) -> list[T]:
    """Return task(node) for each node. `work` estimates the multiply-adds of one."""
    pieces = cut(len(nodes), 4)
    total = work * (len(nodes) - 1)
    return [*itertools.chain(*spread(lambda at: [*map(task, nodes[at])], pieces, total))]
