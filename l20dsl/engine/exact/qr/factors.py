"""A least-squares problem at each node of the tree, with its candidates in triangular form.

A node holds what its chosen columns leave of the candidates X and the targets Y. Candidates are
stored least useful first and reflected to a triangle, so that the first i + 1 of them span the
first few rows. What Y has in the other rows is the loss of the fit on all of those candidates,
and so one factorisation bounds every child.

No Gram matrix is factored. Reflections are exact for columns within rounding of the given ones,
so the bounds hold however singular X is.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.exact.qr.root import Root, profiled
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import ROUNDING, axpy, copy, dot, fill, inner


class Factors(NamedTuple):
    """The nodes on one path, in D levels. The last level is scratch."""

    X: Floats  # (D, L, w, rows)
    Y: Floats  # (D, r, rows)
    tail: Floats  # (D, r)
    variance: Floats  # (D, L, w): ‖x‖² of each column
    score: Floats  # (D, r, w): x·y
    groups: Ints  # (D, G + 1): the candidates
    starts: Ints  # (D, G + 2): where each one's columns start
    height: Ints  # (D, G + 1, L): the rows that the candidates up to each one span
    bound: Floats  # (D, G + 1): the objective with all of those candidates added
    spent: Ints  # (L,): the rows of the scratch level that have been fitted exactly
    waiting: Ints  # (G + 1,): the scratch level's candidates that are still to be placed
    lines: Floats  # (3, w)
    ones: Floats  # (rows,)
    floor: Floats
    first: Ints
    constant: float
    half_n: Floats
    rounding: float  # a sum of squares that is rounding error


def allocate(root: Root, starts: Ints, levels: int) -> Factors:
    """Return room for `levels` nodes. Level 0 is the root, with the fixed columns as group G."""
    (layers, w, rows), r, count, depth = root.X.shape, len(root.Y), len(starts), levels + 1
    f = Factors(
        np.empty((depth, layers, w, rows)),
        np.empty((depth, r, rows)),
        np.empty((depth, r)),
        np.empty((depth, layers, w)),
        np.empty((depth, r, w)),
        np.empty((depth, count), np.int64),
        np.zeros((depth, count + 1), np.int64),
        np.empty((depth, count, layers), np.int64),
        np.empty((depth, count)),
        np.empty(layers, np.int64),
        np.empty(count, np.int64),
        np.empty((3, w)),
        np.ones(rows),
        root.floor,
        root.first,
        root.constant,
        root.half_n,
        ROUNDING * root.half_n.max(),
    )
    f.X[0], f.Y[0], f.tail[0] = root.X, root.Y, root.tail
    f.groups[0], f.starts[0], f.height[0], f.bound[0] = range(count), [*starts, w], rows, -np.inf
    return f


@subroutine
def _objective(f: Factors, level: int, i: int) -> float:
    """Return the objective of the scratch copy of child i, as far as it has been fitted."""
    total = f.constant
    for layer in range(len(f.spent)):
        for c in range(f.first[layer], f.first[layer + 1]):
            y = f.Y[-1, c, f.spent[layer] : f.height[level, i, layer]]
            total += profiled(f.tail[-1, c] + dot(y, y), f.floor[c], f.half_n[c])
    return total


@subroutine
def _reflect(f: Factors, level: int, i: int, place: int, waiting: int) -> None:
    """Fit the scratch level's group at `place`: each of its columns takes up one more row.

    The reflections are applied to the targets and to the first `waiting` groups of `f.waiting`.
    """
    starts = f.starts[level]
    for layer in range(len(f.spent)):
        X, height = f.X[-1, layer], f.height[level, i, layer]
        for j in range(starts[place], starts[place + 1]):
            top = f.spent[layer]
            v = X[j, top:height]
            square = dot(v, v)
            if square <= f.rounding:
                fill(v, 0.0)
                continue
            pivot = -math.copysign(math.sqrt(square), v[0])
            factor = -1 / (square - pivot * v[0])
            v[0] -= pivot
            for u in range(waiting + 1):
                other = f.waiting[u] if u < waiting else place
                for column in range(starts[other] if u < waiting else j + 1, starts[other + 1]):
                    x = X[column, top:height]
                    axpy(factor * dot(v, x), v, x)
            for c in range(f.first[layer], f.first[layer + 1]):
                y = f.Y[-1, c, top:height]
                axpy(factor * dot(v, y), v, y)
            fill(v, 0.0)
            v[0] = pivot
            f.spent[layer] = top + 1


@subroutine
def enter(f: Factors, level: int, i: int, candidates: int) -> float:
    """Copy child i to the scratch level with its `candidates`, i or 0, and fit its own group.

    Returns the objective of the child's own subset.
    """
    starts = f.starts[level]
    for layer in range(len(f.spent)):
        height = f.height[level, i, layer]
        f.spent[layer] = 0
        for j in range(starts[i - candidates], starts[i + 1]):
            copy(f.X[level, layer, j, :height], f.X[-1, layer, j])
        for c in range(f.first[layer], f.first[layer + 1]):
            copy(f.Y[level, c, :height], f.Y[-1, c])
            beyond = f.Y[level, c, height:]
            f.tail[-1, c] = f.tail[level, c] + dot(beyond, beyond)
    for place in range(candidates):
        f.waiting[place] = place
    _reflect(f, level, i, i, candidates)
    return _objective(f, level, i)


@subroutine
def _close_up(row: Floats, top: int, height: int, out: Floats) -> None:
    """out ← row[top:height], and then zeros."""
    copy(row[top:height], out)
    fill(out[height - top :], 0.0)


@subroutine
def _measure(f: Factors, level: int, layer: int, columns: int, height: int) -> None:
    """Set the variances and scores of a level's first columns."""
    X, lo, hi = f.X[level, layer, :columns], f.first[layer], f.first[layer + 1]
    for j in range(columns):
        f.variance[level, layer, j] = dot(X[j, :height], X[j])
    inner(f.Y[level, lo:hi], f.ones[:height], X, f.score[level, lo:hi], False)


@subroutine
def _least_useful(f: Factors, level: int, i: int, waiting: int) -> int:
    """Return the index in `f.waiting` of the group whose columns would gain least."""
    starts = f.starts[level]
    gain, part = f.lines[0, : starts[i]], f.lines[1, : starts[i]]
    fill(gain, 0.0)
    for layer in range(len(f.spent)):
        fill(part, 0.0)
        for c in range(f.first[layer], f.first[layer + 1]):
            score, weight = f.score[-1, c], 1.0
            if f.floor[c]:
                y = f.Y[-1, c, f.spent[layer] : f.height[level, i, layer]]
                weight = f.half_n[c] / (f.tail[-1, c] + dot(y, y) + f.floor[c])
            for j in range(len(part)):
                part[j] += weight * score[j] * score[j]
        variance, least = f.variance[-1, layer], f.rounding
        for j in range(len(gain)):
            gain[j] += part[j] / (abs(variance[j]) + least)
    choice, lowest = 0, math.inf
    for u in range(waiting):
        total = 0.0
        for j in range(starts[f.waiting[u]], starts[f.waiting[u] + 1]):
            total += gain[j]
        if total < lowest:
            choice, lowest = u, total
    return choice


@subroutine
def _downdate(f: Factors, layer: int, columns: int, row: int) -> None:
    """Take a spent row out of the scratch variances and scores. They only steer the order."""
    x, variance = f.lines[0, :columns], f.variance[-1, layer]
    for j in range(columns):
        x[j] = f.X[-1, layer, j, row]
        variance[j] -= x[j] * x[j]
    for c in range(f.first[layer], f.first[layer + 1]):
        axpy(-f.Y[-1, c, row], x, f.score[-1, c])


@subroutine
def branch(f: Factors, level: int, i: int) -> None:
    """Make the next level from child i, which `enter` has left in the scratch level.

    Each place goes to the group that adds least to those before it, which keeps the bounds high.
    """
    below, starts, scratch = level + 1, f.starts[level], len(f.X) - 1
    columns, heights = starts[i], f.height[level, i]
    for layer in range(len(f.spent)):
        top, height = f.spent[layer], heights[layer]
        # The chosen group's rows are zeroed, so that they drop out of every sum.
        for j in range(columns):
            fill(f.X[-1, layer, j, :top], 0.0)
        _measure(f, scratch, layer, columns, height)
        f.height[-1, 0, layer] = top
    tops = f.height[-1, 0]
    for position in range(i):
        waiting, rows_left = i - position, False
        for layer in range(len(f.spent)):
            rows_left |= f.spent[layer] < heights[layer]
        u = _least_useful(f, level, i, waiting) if rows_left else 0
        place, f.waiting[u] = f.waiting[u], f.waiting[waiting - 1]
        _reflect(f, level, i, place, waiting - 1)
        lo, size = f.starts[below, position], starts[place + 1] - starts[place]
        f.groups[below, position], f.starts[below, position + 1] = f.groups[level, place], lo + size
        f.bound[below, position] = _objective(f, level, i)
        for layer in range(len(f.spent)):
            top, spent = tops[layer], f.spent[layer]
            for row in range(
                top + f.height[below, position - 1, layer] if position else top, spent
            ):
                _downdate(f, layer, columns, row)
            f.height[below, position, layer] = spent - top
            for j in range(size):
                x = f.X[-1, layer, starts[place] + j]
                _close_up(x, top, spent, f.X[below, layer, lo + j, : heights[layer]])
    for layer in range(len(f.spent)):
        for c in range(f.first[layer], f.first[layer + 1]):
            _close_up(f.Y[-1, c], tops[layer], heights[layer], f.Y[below, c])
            f.tail[below, c] = f.tail[-1, c]
        _measure(f, below, layer, columns, f.height[below, i - 1, layer])
