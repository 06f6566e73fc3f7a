"""The groups that a search can use, gathered from X once and held in memory."""

from __future__ import annotations

import numpy as np

from l20dsl.engine.problem import Problem, Support
from l20dsl.kernels.interface import Floats, Ints

_SMALL, _SMALL_FOR_ONE_MODEL = 1 << 16, 1 << 18  # cells of an X that is gathered whole at once
_ROOM = 1 << 21  # cells that may always be held, whatever X's size


class WorkingSet:
    """Standardised columns as rows: the fixed columns, then whole groups.

    `position` maps a group to its first row. `version` changes whenever the rows do.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.position: dict[int, int] = {}
        self.group_at: dict[int, int] = {}
        self.version = 0
        predictors, groups = problem.predictors, problem.groups
        self.widest = 1 if groups.single else int(groups.sizes.max())
        small = predictors.n * predictors.p <= (_SMALL_FOR_ONE_MODEL if problem.exact else _SMALL)
        self._buffer = np.empty((problem.fixed + small * len(groups.columns), predictors.n))
        self._buffer[: problem.intercept] = 1
        self.values, self.width = self._buffer[: problem.fixed], np.zeros(problem.fixed, np.int64)
        if len(problem.kept):
            predictors.gather(problem.kept, self.values[int(problem.intercept) :])
        if small:
            self._append(np.arange(len(groups)))

    @property
    def whole(self) -> bool:
        """Whether every group is held."""
        return len(self.position) == len(self.problem.groups)

    def rows(self, support: Support) -> list[int]:
        """Return the rows of the fixed columns and then of these groups."""
        firsts = [self.position[group] for group in support]
        if self.widest > 1:
            firsts = [row for first in firsts for row in range(first, first + self.width[first])]
        return [*range(self.problem.fixed), *firsts]

    def matrix(self, support: Support) -> Floats:
        """`Problem.matrix`, without touching X if the groups are held."""
        try:
            return self.values.take(self.rows(support), axis=0)
        except KeyError:
            return self.problem.matrix(support)

    def hold(self, support: Support) -> None:
        """Make sure that these groups are held."""
        missing = [group for group in support if group not in self.position]
        if missing:
            self._append(np.array(missing))

    def admit(self, priority: Floats, bar: float, count: int, active: Support, k: int) -> bool:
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
        width = np.zeros(total, np.int64)
        width[:old] = self.width
        if groups.single:
            firsts, width[old:] = range(old, total), 1
        else:
            sizes = groups.sizes[new]
            firsts = (old + sizes.cumsum() - sizes).tolist()
            width[firsts] = sizes
        self.values, self.width = self._buffer[:total], width
        self.position.update(zip(new.tolist(), firsts, strict=True))
        self.group_at = dict(zip(self.position.values(), self.position, strict=True))
        self.version += 1
