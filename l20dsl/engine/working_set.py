"""The groups that a search can use, gathered from X once and held in memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.problem import Problem, Subset

_SMALL, _SMALL_FOR_ONE_MODEL = 1 << 16, 1 << 18  # cells of an X that is gathered whole at once
_ROOM = 1 << 21  # cells that may always be held, whatever X's size


class WorkingSet:
    """Standardised columns as rows: the fixed columns, then whole groups.

    `position` maps a group to its first row. `version` changes whenever the rows do.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.version = problem, 0
        predictors, groups, fixed = problem.predictors, problem.groups, problem.fixed
        self.widest = 1 if groups.single else int(groups.sizes.max())
        small = predictors.n * predictors.p <= (_SMALL_FOR_ONE_MODEL if problem.exact else _SMALL)
        count = len(groups) if small else 0
        columns = groups.columns if small else groups.columns[:0]
        if len(problem.kept):
            columns = np.concatenate((problem.kept, columns))
        self.values = self._buffer = np.empty((problem.intercept + len(columns), predictors.n))
        self.values[: problem.intercept].fill(1)
        if len(columns):
            predictors.gather(columns, self.values[int(problem.intercept) :])
        if small and predictors.rows is not None:
            predictors.measure()  # the rows of weight zero are checked too
        self.position: dict[int, int] = {}
        self._reversed = self.version, self.position
        self.width = np.zeros(len(self.values), np.int64)
        self._place(range(count), fixed)

    @property
    def whole(self) -> bool:
        """Whether every group is held."""
        return len(self.position) == len(self.problem.groups)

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
        """`Problem.matrix`, without touching X if the groups are held."""
        try:
            return self.values.take(self.rows(support), axis=0)
        except KeyError:
            return self.problem.matrix(support)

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
        held = np.fromiter(self.position, np.int64, len(self.position))
        wanted = priority > bar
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
        always = _ROOM * len(groups) // (self.problem.predictors.n * len(groups.columns))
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
            spare = min(total, room - len(self.position) - len(new), len(groups.columns))
            self._buffer = np.empty((total + max(spare, 0), self.values.shape[1]))
            self._buffer[:old] = self.values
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
        self.position.update(zip(new, firsts, strict=True))
        self.version += 1
