"""The groups that a search can use, gathered from X once and held in memory."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.cross_products import independent
from l20dsl.engine.linear import rebase
from l20dsl.engine.problem import Penalty, Problem, Subset

FEW_CELLS = 1 << 16  # of an X that is gathered whole; four times that if one model serves all fits
_ROOM = 1 << 21  # cells that may always be held, whatever X's size

# glibc reuses freed blocks only up to the largest that it has seen. Without this one, which is
# never touched, a temporary of a few megabytes costs more in page faults than in arithmetic.
np.empty(31 << 20, np.uint8)


class WorkingSet:
    """Standardised columns as rows: the fixed columns, then whole groups.

    `groups` lists the groups in that order, and `position` maps each to its first row. `version`
    changes whenever the rows do, and `whole` says whether every group is held.
    """

    def __init__(
        self, problem: Problem, groups: Ints | None = None, source: WorkingSet | None = None
    ) -> None:
        """Hold these groups, from `source` if it has them. By default a small X is held whole."""
        self.problem, self.version, predictors = problem, 0, problem.predictors
        self.widest = problem.groups.widest
        if groups is None:
            cells = FEW_CELLS * (4 if problem.is_quadratic(Penalty()) else 1)
            groups = np.arange(len(problem.groups) if predictors.n * predictors.p <= cells else 0)
        self.values = self._buffer = (source or problem).matrix(tuple(groups.tolist()))
        self._latest: tuple[Subset, Floats] = (), self.values[: problem.fixed]
        self._bare: WorkingSet | None = None
        self.position: dict[int, int] = {}
        self._reversed = self.version, self.position
        self.width = np.zeros(len(self.values), np.int64)
        self._place(groups.tolist(), problem.fixed)
        if self.whole and predictors.rows is not None:
            predictors.measure()  # the rows of weight zero are checked too

    def detached(self) -> WorkingSet:
        """Return the columns that are held, in a problem that cannot reach X."""
        if self._bare is None or self._bare.version != self.version:
            bare = copy.copy(self)
            bare._latest, bare._bare = ((), self.values[: self.problem.fixed]), None
            bare.problem = replace(self.problem, predictors=self.problem.predictors.detached())
            self._bare = bare
        return self._bare

    @property
    def group_at(self) -> dict[int, int]:
        """The reverse of `position`."""
        if self._reversed[0] != self.version:
            self._reversed = self.version, {row: group for group, row in self.position.items()}
        return self._reversed[1]

    def rows(self, support: Subset) -> list[int]:
        """Return the rows of the fixed columns and then of these groups."""
        firsts = [self.position[group] for group in support]
        if self.widest > 1:
            firsts = [row for first in firsts for row in range(first, first + self.width[first])]
        return [*range(self.problem.fixed), *firsts]

    def matrix(self, support: Subset) -> Floats:
        """`Problem.matrix`, without touching X if the groups are held. It must not be changed."""
        latest, A = self._latest
        if latest == support:
            return A
        try:
            rows = self.rows(support)
        except KeyError:
            return self.problem.matrix(support)
        A = A[: len(rows)] if latest[: len(support)] == support else self.values.take(rows, axis=0)
        self._latest = support, A
        return A

    def independent(self, support: Subset) -> Subset:
        """Return these groups, less those that the columns before them already span."""
        alive = independent(self.matrix(support), self.problem.predictors.weights)
        owners = np.repeat(support, self.problem.groups.sizes[list(support)])
        return tuple(dict.fromkeys(owners[alive[self.problem.fixed :]].tolist()))

    def is_ill_conditioned(self, support: Subset) -> bool:
        """Return whether these groups span a direction that their Gram matrix does not.

        A refit leaves such a direction out unless it evidently matters, so it proves nothing.
        """
        A, weights = self.matrix(support), self.problem.predictors.weights
        seen, spanned = independent(A, weights), np.ones((1, len(A)), bool)
        if seen.all():
            return False
        rebase(A.copy(), weights, spanned, np.empty((len(A), len(A))))
        return bool(spanned.sum() > seen.sum())

    def total(self, values: Floats) -> Floats:
        """Sum a value for each row over each group."""
        return np.bincount(self._owner, values[self.problem.fixed :], len(self.groups)).astype(
            float
        )

    def each(self, values: NDArray[Any], fixed: float) -> NDArray[Any]:
        """Give each row its group's value, and the fixed columns this one."""
        return np.concatenate(
            (np.full(self.problem.fixed, fixed, values.dtype), values[self._owner])
        )

    def hold(self, support: Subset) -> None:
        """Make sure that these groups are held."""
        missing = [group for group in support if group not in self.position]
        if missing:
            self._append(np.array(missing))

    def admit(self, priority: Floats, bar: float, count: int, active: Subset, k: int) -> bool:
        """Take in up to `count` groups, best first, whose priority is over `bar`.

        If room is short, held groups of lower priority leave; `active` ones never do. Returns
        whether any came in.
        """
        held, wanted = self.groups, priority > bar
        wanted[held] = False
        new = wanted.nonzero()[0]
        if len(new) > count:
            new = new[np.argpartition(-priority[new], count)[:count]]
        room = self.room(k)
        if len(held) + len(new) > room:
            others = np.setdiff1d(np.concatenate((held, new)), active)
            staying = others[np.argsort(-priority[others], kind="stable")[: room - len(active)]]
            new = np.intersect1d(new, staying)
            if len(new):
                self._retain({*active, *staying.tolist()})
        if len(new):
            self._append(np.sort(new), room)
        return bool(len(new))

    def room(self, k: int) -> int:
        """Return how many groups may be held in a search for k: a small part of a large X."""
        groups = self.problem.groups
        always = _ROOM // (self.problem.predictors.n * groups.typical)
        return max(always, min(len(groups) // 64, 6 * k + 64), 3 * k // 2 + 4)

    def _retain(self, groups: set[int]) -> None:
        """Close up the rows of the groups that stay."""
        row, width = self.problem.fixed, np.zeros_like(self.width)
        before, self.position = self.position, {}
        for group, first in before.items():
            if group in groups:
                size = self.width[first]
                self._buffer[row : row + size] = self._buffer[first : first + size]
                self.position[group], width[row] = row, size
                row += int(size)
        self.values, self.width = self._buffer[:row], width[:row]

    def _append(self, new: Ints, room: int = 0) -> None:
        groups, old = self.problem.groups, len(self.values)
        columns = groups.columns_of(new)
        total = old + len(columns)
        if total > len(self._buffer):
            spare = min(total // 8, room - len(self.position) - len(new), len(groups.columns))
            self._buffer = np.empty((total + max(spare, 0), self.values.shape[1]))
            self._buffer[:old] = self.values
            self._latest = (), self._buffer[: self.problem.fixed]
        self.problem.predictors.gather(columns, self._buffer[old:total])
        self.values, self.width = self._buffer[:total], np.append(self.width, 0 * columns)
        self._place(new.tolist(), old)

    def _place(self, new: Sequence[int], row: int) -> None:
        """Record that these groups fill the rows from this one on."""
        firsts: Sequence[int] = range(row, len(self.width))
        if self.widest == 1:
            self.width[row:].fill(1)
        else:
            sizes = self.problem.groups.sizes[list(new)]
            firsts = (row + sizes.cumsum() - sizes).tolist()
            self.width[firsts] = sizes
        self.position = self.position | dict(zip(new, firsts, strict=True))
        self.groups = np.fromiter(self.position, np.int64, len(self.position))
        self._owner = (self.width[self.problem.fixed :] > 0).cumsum() - 1
        self.whole = len(self.position) == len(self.problem.groups)
        self.version += 1
