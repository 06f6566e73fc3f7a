"""Where on a line a density has its mass, for many rows at once.

A line is mapped to a bounded coordinate v by a double-exponential change of variable, under which
heavy tails and singular ends both decay quickly. Each row then narrows its own window in v until
an even grid sees its density, however sharp that is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints

LogDensity = Callable[[Ints, Floats], Floats]
"""Maps r row numbers and points y, (r, k) or (1, k), to an unnormalised log-density, (r, k)."""

NODES = 33
"""The size of the coarsest grid."""

_DEPTH = 38.0  # a density this far below its peak, in logarithms, adds nothing to a float
_HUGE = 1e100
_MOST_PASSES = 16
_CELLS_AT_ONCE = 1 << 16

# The reach of v keeps y within about 1e±260, and whole numbers within 1e15. It is lopsided so
# that no symmetric density has its peak midway between two nodes.
_REACH = {False: (-7.1, 7.04), True: (-4.25, 4.23)}

# Nearer to an end than this share of its magnitude, y cannot tell its distance from that end.
_NEAREST = 2.0**-40


class Window(NamedTuple):
    """For each row, the range of v that holds its mass, and the log-density in v on a grid there.

    `edge` is that log-density at the limit of v's reach, or −inf if the window stops short of it.
    """

    start: Floats
    stop: Floats
    heights: Floats
    edge: Floats

    @property
    def diverges(self) -> Bools:
        """Whether the density is still at its highest where floats run out."""
        top = self.heights.max(axis=1)
        return (top >= _HUGE) | ((self.edge >= top - 1e-6 * np.abs(top)) & (top > -np.inf))


@dataclass(frozen=True)
class Line:
    """A density on (lo, hi), or on the whole numbers from lo to hi, for each of n rows.

    An end is either finite in every row or infinite in every row.
    """

    log_density: LogDensity
    lo: Floats
    hi: Floats
    discrete: bool

    def position(self, rows: Ints, v: Floats) -> tuple[Floats, Floats]:
        """Return y and log(dy/dv). Each whole number owns the unit interval around it."""
        pad = 0.5 * self.discrete
        lo, hi = self.lo[rows, None] - pad, self.hi[rows, None] + pad
        u, stretch = np.sinh(v), np.log(np.cosh(v))
        match bool(np.isfinite(self.lo[0])), bool(np.isfinite(self.hi[0])):
            case True, True:
                odds = np.exp(-np.abs(u))
                gap = (hi - lo) * odds / (1 + odds)
                y = np.where(u < 0, lo + gap, hi - gap)
                stretch = stretch + np.log(hi - lo) - np.abs(u) - 2 * np.log1p(odds)
            case True, False:
                y, stretch = lo + np.exp(u), stretch + u
            case False, True:
                y, stretch = hi - np.exp(-u), stretch - u
            case _:
                y, stretch = np.sinh(u), stretch + np.log(np.cosh(u))
        return np.clip(np.rint(y), lo + pad, hi - pad) if self.discrete else y, stretch

    def at(self, rows: Ints, y: Floats) -> Floats:
        """Return the log-density at y, with −inf where it is undefined."""
        values = self.log_density(rows, y)
        return np.minimum(np.fmax(values, -np.inf), _HUGE)

    def heights(self, rows: Ints, v: Floats) -> tuple[Floats, Floats]:
        """Return y and the log-density with respect to v."""
        y, stretch = self.position(rows, v)
        values = self.at(rows, y)
        if not self.discrete:
            for end, inward in (self.lo[rows, None], 1), (self.hi[rows, None], -1):
                if np.isfinite(end[0, 0]) and end.any():
                    values = self._extrapolate(rows, v, y, stretch, values, end, inward)
        return y, values + stretch

    def _extrapolate(
        self,
        rows: Ints,
        v: Floats,
        y: Floats,
        stretch: Floats,
        values: Floats,
        end: Floats,
        inward: int,
    ) -> Floats:
        """Continue the density as a power of the distance where y rounds onto a nonzero end.

        A beta density with a shape of 0.1 has 2% of its mass within 1e-16 of 1.
        """
        reach = np.minimum(_NEAREST * np.abs(end), 1e-3 * (self.hi - self.lo)[rows, None])
        near = np.abs(y - end) < reach
        if not near.any():
            return values
        probes = end + inward * reach * np.array([1, 2.0**-6])
        gaps, known = np.log(np.abs(probes - end)), self.at(rows, probes)
        power = np.nan_to_num(np.diff(known) / np.diff(gaps), posinf=0, neginf=0)
        # So near an end, dy/du is the distance from it.
        log_gap = stretch - np.log(np.cosh(v))
        return np.where(near, known[:, :1] + power * (log_gap - gaps[:, :1]), values)

    def window(self, rows: Ints, nodes: int) -> Window:
        """Narrow each row's range of v until most of its grid carries mass."""
        first, last = _REACH[self.discrete]
        start, stop = np.full(len(rows), first), np.full(len(rows), last)
        heights = np.empty((len(rows), nodes))
        active = np.arange(len(rows))
        v = grid(start[:1], stop[:1], nodes)
        for remaining in reversed(range(_MOST_PASSES)):
            y, found = self.heights(rows[active], v)
            heights[active] = found
            top = found.max(axis=1, keepdims=True)
            matters = ceilings(found, wary=True) >= top - _DEPTH
            left, right = matters.argmax(axis=1), nodes - 1 - matters[:, ::-1].argmax(axis=1)
            narrows = right - left < 0.7 * nodes
            if self.discrete:  # a sum's cost is its length in y, which one cell of v can double
                y, each = np.broadcast_to(y, found.shape), np.arange(len(found))
                narrows |= y[each, right] - y[each, left] < (y[:, -1] - y[:, 0]) / 2
            narrows &= top[:, 0] < _HUGE
            if not remaining or not narrows.any():
                break
            v = np.broadcast_to(v, found.shape)
            active = active[narrows]
            start[active], stop[active] = v[narrows, left[narrows]], v[narrows, right[narrows]]
            v = grid(start[active], stop[active], nodes)
        edge = np.maximum(
            np.where(start <= first + 1e-12, heights[:, 0], -np.inf),
            np.where(stop >= last - 1e-12, heights[:, -1], -np.inf),
        )
        return Window(start, stop, heights, edge)

    def between(self, rows: Ints, lo: Floats, hi: Floats, *, discrete: bool) -> Line:
        """Return the same density for some rows, numbered afresh, between other ends."""
        return replace(
            self,
            log_density=lambda some, y: self.log_density(rows[some], y),
            lo=lo,
            hi=hi,
            discrete=discrete,
        )


def grid(start: Floats, stop: Floats, nodes: int) -> Floats:
    """Return evenly spaced nodes, (rows, nodes), from each start to each stop."""
    return start[:, None] + (stop - start)[:, None] * np.linspace(0, 1, nodes)


def ceilings(heights: Floats, most: float = np.inf, *, wary: bool = False) -> Floats:
    """Bound a log-density on each cell of a grid, if it is concave around each of its peaks.

    Away from a local maximum the bound is the higher end. Beside one, the slope on the far side
    is carried across the cell, which adds at most `most`. On a grid too coarse to trust that
    concavity, `wary` carries the steeper of the two slopes across both cells.
    """
    rise = np.diff(heights, axis=1)
    result = np.maximum(heights[:, :-1], heights[:, 1:])
    row, cell = np.nonzero((rise[:, :-1] > 0) & (rise[:, 1:] <= 0))
    slopes = np.nan_to_num([rise[row, cell], -rise[row, cell + 1]], posinf=0)
    margins = np.minimum(slopes.max(axis=0, keepdims=True) if wary else slopes, most)
    result[row, cell + 1] += margins[0]
    result[row, cell] += margins[-1]
    return result


def batches(items: Ints, cells: int) -> Iterator[Ints]:
    """Split `items`, each of which needs `cells` numbers, into runs that fit in the cache."""
    size = max(1, _CELLS_AT_ONCE // cells)
    return (items[i : i + size] for i in range(0, len(items), size))


def log_sum(logs: Floats) -> Floats:
    """Return log Σ exp(logs) along the last axis."""
    top = np.maximum(logs.max(axis=-1), -_HUGE)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))
