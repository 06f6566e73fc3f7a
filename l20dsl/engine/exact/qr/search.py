"""The depth-first search on QR factors, as a `Search`."""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.exact.framework.goal import MOST_CELLS, Goal, Proposal
from l20dsl.engine.exact.framework.layers import Layer
from l20dsl.engine.exact.qr import factors, relaxation, tree
from l20dsl.engine.exact.qr.root import Root, height
from l20dsl.engine.solution import Solution
from l20dsl.engine.threads import interruptible

_MOST_NODE_WORK = 1 << 30  # multiply-adds of one node's factorisation
_BATCH_WORK = 2e8  # multiply-adds between looks at the clock


def _cells(layers: list[Layer], w: int) -> int:
    """Return the size of one node."""
    targets = sum(len(layer.targets) for layer in layers)
    return (len(layers) * w + targets) * height(layers, w) + (targets + 2 * len(layers) + 3) * w


def too_large(layers: list[Layer], w: int) -> str | None:
    """Return why w columns cannot be searched, if they cannot."""
    n, cells = len(layers[0].root), _cells(layers, w)
    if w * n > MOST_CELLS:
        return f"the search holds X in memory, and {n:,} × {w:,} is over {MOST_CELLS:,} cells"
    if cells * height(layers, w) > _MOST_NODE_WORK or 3 * cells > MOST_CELLS:
        return f"{w:,} columns are too many to factor at each node of the search"
    return None


class DepthFirst:
    """A search whose nodes take too little time each to pass through a queue."""

    def __init__(
        self, goal: Goal, start: Solution, layers: list[Layer], values: Floats, root: Root
    ) -> None:
        """`values` has all the columns, and `root` their reduction."""
        groups, exact = goal.problem.groups, all(layer.exact for layer in layers)
        levels = min(goal.k + 1, MOST_CELLS // _cells(layers, len(values)) - 1)
        self._tree = tree.begin(len(groups), groups.single, exact, goal.k, goal.penalty, levels)
        self._factors = factors.allocate(root, groups.starts, levels)
        self._relaxation, self._longest = None, 0.0
        if not exact or (goal.ridge and root.floor.any()):
            known = np.hstack([np.full(len(layer.targets), layer.exact) for layer in layers])
            fits = relaxation.allocate(goal, start, values, (known * root.tail)[root.floor > 0])
            # One slow fit can outlast a batch many times over.
            self._relaxation, self._longest = fits, 10 * relaxation.cost(fits, len(fits.A))

    @property
    def finished(self) -> bool:
        return bool(self._tree.counts[tree.LEVEL] < 0)

    @property
    def work(self) -> float:
        return float(self._tree.totals[tree.WORK])

    @property
    def fits(self) -> int:
        return int(self._tree.counts[tree.FITS])

    def advance(self, bar: float, work: float) -> list[Proposal]:
        t = self._tree
        arguments = t, self._factors, self._relaxation, bar, min(work, _BATCH_WORK)
        size = interruptible(self._longest, tree.advance, *arguments)
        if size < 0:
            return []
        bound = max(t.totals[tree.PROPOSED], t.proven[size]) + t.penalty * size
        return [Proposal(tuple(sorted(t.chosen[:size].tolist())), bound)]

    def lower_bound(self) -> float:
        return tree.lower_bound(self._tree)
