"""The least-squares problem at the root of the tree, reduced by QR to no more rows than columns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.compiler.special.elementary import log
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.exact.framework.goal import Goal
from l20dsl.engine.exact.framework.layers import Layer
from l20dsl.engine.jit import subroutine

_CHUNK_WORK = 1 << 29  # multiply-adds of one QR factorisation, between looks at the clock


class Root(NamedTuple):
    """constant + Σ `profiled`(tail + ‖Y − B·X‖²), over r targets in L layers that share an X.

    X has the columns of the G groups in order, and then the fixed columns.
    """

    X: Floats  # (L, w, rows)
    Y: Floats  # (r, rows)
    tail: Floats  # (r,): the loss that no column can remove
    floor: Floats  # (r,): see `profiled`
    half_n: Floats  # (r,): half each target's total weight
    first: Ints  # (L + 1,): layer l has the targets first[l] : first[l + 1]
    constant: float


@subroutine
def profiled(loss: float, floor: float, half_n: float) -> float:
    """Return the least u·loss − (n/2)·log u over u ≤ n/(2·floor), or the loss if floor is 0.

    The factor u is the one that an estimated dispersion puts on the loss.
    """
    if not floor:
        return loss
    held = loss if loss > floor else floor
    return half_n * (log(held / half_n) + loss / held)


def height(parts: list[Layer], w: int) -> int:
    """Return how many rows the model has on w columns."""
    return w if any(part.ridge for part in parts) else min(len(parts[0].root), w)


def compress(goal: Goal, parts: list[Layer], values: Floats) -> Root | None:
    """Reduce the layers to at most w rows by QR, for all of the problem's columns, (w, n).

    Returns None if time runs out first.
    """
    problem, (w, n) = goal.problem, values.shape
    rows = height(parts, w)
    first = np.cumsum([0, *(len(part.targets) for part in parts)])
    X, Y = np.zeros((len(parts), w, rows)), np.zeros((first[-1], rows))
    tail, step = np.zeros(len(Y)), max(rows, _CHUNK_WORK // (w * rows))
    for layer, part in enumerate(parts):
        at = slice(first[layer], first[layer + 1])
        used = np.append(part.uses, np.ones(w - problem.fixed))
        R = np.diag(used)[int(problem.intercept) :] * part.ridge**0.5 if part.ridge else X[0].T[:0]
        Z = np.zeros((len(R), len(part.targets)))
        for lo in range(0, n, step):
            if (layer or lo) and goal.clock.expired():
                return None
            chunk = slice(lo, lo + step)
            Q, R = np.linalg.qr(np.vstack((R, (values[:, chunk] * part.root[chunk]).T * used)))
            targets = np.vstack((Z, part.targets[:, chunk].T))
            Z = Q.T @ targets
            tail[at] += np.square(targets - Q @ Z).sum(axis=0)
        X[layer, :, : len(R)], Y[at, : len(R)] = np.roll(R.T, -problem.fixed, axis=0), Z.T
    floor = np.concatenate([part.floor for part in parts])
    half_n = np.concatenate([part.half_n for part in parts])
    return Root(
        X, Y, tail, floor, half_n, first, goal.constant + sum(part.constant for part in parts)
    )
