"""A lower bound on a convex objective over every subset of some groups: the fit on them all.

The value of a fit bounds nothing until Newton's method has converged in every direction that the
columns span. A fit that stalls, or ends on the edge of the domain, gives −inf.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.entries import Entries
from l20dsl.engine.exact.framework.goal import Goal
from l20dsl.engine.exact.framework.layers import floors
from l20dsl.engine.exact.qr import dispersion
from l20dsl.engine.exact.qr.root import profiled
from l20dsl.engine.glm import hessian, newton
from l20dsl.engine.glm.coefficients import free_coefficients
from l20dsl.engine.glm.pointwise import BlockArrays, Pointwise, evaluate, pointwise, response
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import copy, dot, fill, rebase
from l20dsl.engine.problem import Block, Problem
from l20dsl.engine.solution import CONVERGED, SEPARATED, Estimate, Solution

_MOST_COEFFICIENTS = 600  # of one response, in a fit that serves as a bound
_SWEEP = 3  # what the fits of a sweep cost, beside one fit of another family
_RECESSION = 1e-3  # a thousand times the Newton decrement at which separation is declared


class _Relaxed(NamedTuple):
    """One block, with coefficients for all w columns."""

    arrays: BlockArrays  # with an offset and weights for each response
    constant_curvature: bool
    coupled: bool
    half_n: Floats  # (q,)
    free: Bools  # (2, m, w): without a ridge, and with this block's
    ridge: float
    scale: Floats  # (q,)
    floor: Floats  # (q,): see `profiled`
    largest: Floats  # (q,): the most that a dispersion scales the loss by, or 0 if no sweep is due
    null: Floats  # (q, m, w): the fit on the fixed columns
    null_loss: Floats  # (q,)
    latest: Floats  # (q, m, w): each column's coefficients in the last fit that had it
    at: Pointwise


class Relaxation(NamedTuple):
    """What the fits share, and flat buffers for those of up to `len(A)` columns."""

    blocks: tuple[_Relaxed, ...]
    values: Floats  # (w, n): the fixed columns, and then the groups'
    weights: Floats
    starts: Ints  # (G + 1,): each group's first row of `values`
    intercept: int
    constant: float
    columns: Ints
    A: Floats
    free: Bools
    coef: Floats
    vectors: Floats
    gram: Floats
    factor: Floats
    factored: Floats
    sweep: Floats  # see `dispersion`
    ridge: Floats  # (1,)
    status: Ints  # (1,)
    losses: Floats  # (1, 2)


def _relaxed(
    problem: Problem, ridge: float, block: Block, estimate: Estimate, null: Estimate, w: int
) -> _Relaxed:
    largest = np.zeros(block.q)
    if block.dispersion_only and ridge:
        largest += estimate.largest_scale
    free = [free_coefficients(block, w, problem.intercept, on) for on in (False, ridge > 0)]
    coef = np.zeros((block.q, block.m, w))
    coef[:, :, : problem.fixed] = null.coef
    terms, offset, weights = (
        np.array(np.broadcast_to(array, (block.q, *array.shape[1:])), order="C")
        for array in (estimate.terms, block.offset, block.weights)
    )
    return _Relaxed(
        BlockArrays(block.kernel.address, terms, offset, weights, block.gaps),
        block.constant_curvature,
        block.coupled,
        block.totals / 2,
        np.array(free),
        ridge,
        np.array(estimate.scale),
        floors(block, estimate),
        largest,
        coef,
        np.array(null.loss),
        coef.copy(),
        pointwise(block.kernel.rank, block.m, problem.predictors.n),
    )


def allocate(goal: Goal, solution: Solution, values: Floats, least: Floats) -> Relaxation:
    """Set up fits to the columns `values`, at the constants of `solution`.

    `least` bounds from below the scaled loss of each response that has a dispersion, in order.
    """
    problem, ridge = goal.problem, goal.ridge
    pairs = zip(goal.searched(solution), goal.searched(goal.refitter.null), strict=True)
    blocks = tuple(_relaxed(problem, ridge, *pair, cold, len(values)) for pair, (_, cold) in pairs)
    for block in blocks:
        if block.largest.any():
            mine, least = np.split(least, [len(block.scale)])
            block.largest[:] *= block.floor / np.maximum(mine, block.floor)
    m = max(block.null.shape[1] for block in blocks)
    s = min(len(values), _MOST_COEFFICIENTS // m)
    return Relaxation(
        blocks,
        values,
        np.array(problem.predictors.weights),
        problem.fixed + problem.groups.starts,
        int(problem.intercept),
        goal.constant,
        np.empty(len(values), np.int64),
        np.empty((s, values.shape[1])),
        np.empty(m * s, bool),
        np.empty(m * s),
        np.zeros(hessian.VECTORS * m * s),
        np.empty(s * s),
        np.empty((m * s) ** 2),
        np.zeros(hessian.FACTS),
        np.zeros(5),
        np.zeros(1),
        np.zeros(1, np.int64),
        np.zeros((1, 2)),
    )


@subroutine
def cost(x: Relaxation, s: int) -> float:
    """Estimate the multiply-adds of a fit on s columns."""
    total = 0.0
    for block in x.blocks:
        q, m, _ = block.null.shape
        fits = _SWEEP * q if block.largest[0] else q
        total += fits * m * (len(x.weights) * ((m + 1) * s * (s + 8) + 300) + m * m * s**3)
    return total


@subroutine
def _take(source: Floats, columns: Ints, out: Floats) -> None:
    for a in range(len(out)):
        for j in range(len(columns)):
            out[a, j] = source[a, columns[j]]


@subroutine
def _start(x: Relaxation, block: _Relaxed, r: int, warm: bool, coef: Floats) -> None:
    """coef ← the latest coefficients if they are `warm` and beat the null fit, else the null's."""
    s = coef.shape[1]
    if warm and not block.constant_curvature:
        _take(block.latest[r], x.columns[:s], coef)
        evaluate(response(block.arrays, r), x.A[:s], coef, block.at)
        if dot(block.at.loss, block.arrays.weights[r]) < block.null_loss[r]:
            return
    _take(block.null[r], x.columns[:s], coef)


@subroutine
def _list_columns(x: Relaxation, groups: Ints) -> int:
    """Put the fixed columns and those of these groups in `x.columns`, and return their number."""
    s = x.starts[0]
    for j in range(s):
        x.columns[j] = j
    for group in groups:
        for j in range(x.starts[group], x.starts[group + 1]):
            x.columns[s], s = j, s + 1
    return s


@subroutine
def _pose(
    x: Relaxation, block: _Relaxed, weights: Floats, s: int, rebased: bool
) -> tuple[hessian.Objective, hessian.Workspace]:
    """Set up a block's fit on the first s of `x.columns`.

    `rebased` takes an orthonormal basis of the columns instead, to be fitted without the ridge.
    """
    m, count = block.null.shape[1], len(x.vectors) // len(x.coef)
    A, free, vectors = x.A[:s], x.free[: m * s].reshape(m, s), x.vectors[: count * m * s]
    for j in range(s):
        copy(x.values[x.columns[j]], A[j])
        for a in range(m):
            free[a, j] = block.free[0 if rebased else 1, a, x.columns[j]]
    if rebased:
        rebase(A, weights, free, x.gram[: s * s].reshape(s, s))
    fill(x.factored, 0.0)
    work = hessian.Workspace(
        vectors.reshape(count, m * s),
        vectors.reshape(count, m, s),
        x.gram[: s * s].reshape(s, s),
        x.factor[: m * s * m * s].reshape(1, m * s, m * s),
        x.factored,
    )
    dense = Entries(x.factored[:0], x.columns[:0], x.columns[:0], x.factored[:0])
    f = hessian.Objective(A, dense, free, x.intercept, block.constant_curvature, block.coupled)
    return f, work


@subroutine
def _conclude(x: Relaxation, block: _Relaxed, r: int, rebased: bool, coef: Floats) -> float:
    """Return the bound from response r's fit, or NaN if its sweep needs another fit."""
    if x.status[0] > SEPARATED:
        return -math.inf
    converged, loss = x.status[0] == CONVERGED, x.losses[0, 0] - x.losses[0, 1]
    if not (converged or block.constant_curvature):
        loss -= _RECESSION * 2 * block.half_n[r] / len(x.weights)
    penalty, scale = 0.0, block.scale[r]
    for a in range(len(coef)):
        slopes = coef[a, x.intercept :]
        penalty += x.ridge[0] / 2 * dot(slopes, slopes)
        for j in range(coef.shape[1] if converged and not rebased else 0):
            block.latest[r, a, x.columns[j]] = coef[a, j]
    if rebased or not block.largest[r]:
        return profiled(scale * (loss + penalty), block.floor[r], block.half_n[r])
    if not dispersion.step(x.sweep, loss, penalty, block.half_n[r]):
        return math.nan
    return x.sweep[dispersion.BOUND] + block.half_n[r] * math.log(scale)


@subroutine
def relax(x: Relaxation, groups: Ints) -> float:
    """Return a lower bound on the objective of every subset of these groups."""
    s, total = _list_columns(x, groups), x.constant
    if not 0 < s <= len(x.A):
        return -math.inf
    for block in x.blocks:
        q, m, _ = block.null.shape
        coef, rebased, a = x.coef[: m * s].reshape(1, m, s), False, block.arrays
        f, work = _pose(x, block, x.weights, s, rebased)
        for r in range(q):
            if rebased and a.gaps:
                f, work = _pose(x, block, a.weights[r], s, rebased)
            dispersion.begin(x.sweep, block.largest[r] if block.largest[r] else 1.0)
            terms, offset, weights = a.terms[r : r + 1], a.offset[r : r + 1], a.weights[r : r + 1]
            one, bound = BlockArrays(a.address, terms, offset, weights, a.gaps), math.nan
            while math.isnan(bound):
                x.ridge[0] = 0.0 if rebased else block.ridge / x.sweep[dispersion.KNOT]
                _start(x, block, r, not rebased, coef[0])
                newton.minimise(
                    f, one, x.ridge, None, None, block.at, work, coef, x.status, x.losses
                )
                if x.factored[hessian.DEAD] > 0 and not rebased:
                    # A dead pivot may hide a direction that some subset of the columns can use.
                    rebased = True
                    f, work = _pose(x, block, weights[0], s, rebased)
                else:
                    bound = _conclude(x, block, r, rebased, coef[0])
            total += bound
    return total
