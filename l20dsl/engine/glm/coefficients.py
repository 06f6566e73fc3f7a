"""A block's coefficients on given columns, with its constants held: Newton, and what can stop it.

Newton's method alone does not find a feasible start, follow the edge of a domain, or end when no
finite optimum exists. Those cases are handled here, a response at a time.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from l20dsl.compiler.interface import Kernel
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm import newton
from l20dsl.engine.glm.pointwise import pointwise
from l20dsl.engine.linear import orthonormalise
from l20dsl.engine.problem import Block, Estimate
from l20dsl.engine.threads import WORTH_A_THREAD, cut, interruptible, spread

WEAK_RIDGE = 1e-3
COLLINEAR = 1e-11  # a column with less of its variance left is a combination of the others
_BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11, 1e-13)


class Columns(NamedTuple):
    """The columns of one fit."""

    A: Floats  # (s, n)
    weights: Floats
    intercept: bool  # whether A[0] is the intercept


class Neighbour(NamedTuple):
    """A nearby fit to start from, as `newton.minimise` takes it."""

    A: Floats
    coef: Floats


def free_coefficients(block: Block, s: int, intercept: bool, penalised: bool) -> Bools:
    """Return the coefficients to solve for, (m, s), pinning one for each direction of no effect."""
    free = block.entering(s)
    if block.m > 1 and block.pivots:
        sliding = block.sliding(s)
        sliding[int(intercept) :] &= not penalised
        free[block.pivots] &= ~sliding
    return free


def descend(
    block: Block,
    columns: Columns,
    terms: Floats,
    ridge: Floats,
    coef: Floats,
    neighbour: Neighbour | None = None,
) -> tuple[Ints, Floats]:
    """Run Newton's method on `coef` in place. Returns each response's status and losses."""
    (q, m, s), (A, weights, intercept) = coef.shape, columns
    free = free_coefficients(block, s, intercept, m > 1 and bool(ridge.any()))
    objective = newton.Objective(
        block.kernel.address, A, weights, free, int(intercept), block.steady
    )
    before, start = neighbour or (A, np.empty((q, m, 0)))
    status, losses = np.empty(q, np.int64), np.empty((q, 2))
    n, rank = len(weights), block.kernel.rank
    work = q * n * m * (8 * s + 20 if block.steady else s * s * min(m, 10) + 30 * s + 200)

    def fit(at: slice) -> None:
        offset = block.offset[at] if len(block.offset) > 1 else block.offset
        buffers = pointwise(rank, m, n), newton.workspace(m, s)
        given = objective, before, terms[at], offset, ridge[at], start[at]
        newton.minimise(*given, *buffers, coef[at], status[at], losses[at])

    if q == 1 or work < 2 * WORTH_A_THREAD:
        interruptible(work, fit, slice(None))
    else:
        list(spread(fit, cut(q, 2 * (1 + int(work / 2e9))), work))
    if m > 1 and block.pivots:
        along = np.einsum("ra,qas->qrs", block.null_space, coef) * block.sliding(s)
        coef -= np.einsum("ra,qrs->qas", block.null_space, along)
    return status, losses


def fit_coefficients(
    block: Block, columns: Columns, estimate: Estimate, neighbour: Neighbour | None = None
) -> None:
    """Optimise `estimate.coef` in place, and set the loss and status of each response."""
    status, losses = descend(
        block, columns, estimate.terms, estimate.ridge, estimate.coef, neighbour
    )
    estimate.status[:], estimate.loss[:] = status, losses[:, 0]
    for r in status.nonzero()[0]:
        at = slice(r, r + 1)
        _resolve(block.part(at), columns, estimate.part(at))


def hold_separated(block: Block, columns: Columns, estimate: Estimate, cold: Floats) -> None:
    """Refit each separated response under the weak ridge, from the coefficients `cold`."""
    for r in ((estimate.status == newton.SEPARATED) & (estimate.ridge < WEAK_RIDGE)).nonzero()[0]:
        at = slice(r, r + 1)
        one = estimate.part(at)
        infimum = penalised_loss(one, columns.intercept)
        one.coef[:], one.ridge[:] = cold[at], WEAK_RIDGE
        fit_coefficients(block.part(at), columns, one)
        one.slack[:] = np.maximum(penalised_loss(one, columns.intercept) - infimum, 0)
        one.status[:] = newton.SEPARATED


def penalised_loss(estimate: Estimate, intercept: bool) -> Floats:
    """Return each response's scaled loss plus its ridge term."""
    squares = np.square(estimate.coef[:, :, int(intercept) :]).sum(axis=(1, 2))
    return estimate.scale * estimate.loss + estimate.ridge / 2 * squares


def _resolve(block: Block, columns: Columns, one: Estimate) -> None:
    """Finish the fit of a single response on which Newton's method stopped short."""
    if one.status[0] == newton.INFEASIBLE:
        if not _enter_domain(block, columns, one):
            return
        _continue(block, columns, one)
    if one.status[0] == newton.BOUNDARY:
        barrier = block.kernel.with_barrier()
        if barrier is not None and _enter_domain(block, columns, one):
            _follow_barrier(block, barrier, columns, one)
            return
        _continue(block, columns, one)
        if one.status[0] == newton.BOUNDARY:
            one.status[0] = newton.SEPARATED  # with no edge to meet, η ran on until it overflowed
    if one.status[0] == newton.SINGULAR:
        s = len(columns.A)
        factor = np.empty((s, s))
        orthonormalise(columns.A.copy(), columns.weights, factor, COLLINEAR)
        aliased = block.kernel.quadratic or not factor.diagonal().all()
        one.status[0] = newton.CONVERGED if aliased else newton.SEPARATED


def _continue(block: Block, columns: Columns, one: Estimate) -> None:
    one.status[:], losses = descend(block, columns, one.terms, one.ridge, one.coef)
    one.loss[:] = losses[:, 0]


def _loss_at(block: Block, columns: Columns, one: Estimate) -> float:
    eta = block.eta(0, one.coef[0], columns.A)
    return float((block.kernel.evaluate(eta, one.terms[0])[0] * columns.weights).sum())


def _enter_domain(block: Block, columns: Columns, one: Estimate) -> bool:
    """Move `one.coef` well inside the domain, if these columns can reach it.

    The start is the least-squares fit to a feasible η. Where that is not feasible itself, its
    residual is added to the offset and withdrawn in steps, recentring after each.
    """
    A, weights, _ = columns
    coef = one.coef[0]
    coef[:] = 0
    target = block.kernel.start(block.y, one.constants, weights)[0, :, None] - block.eta(0, coef, A)
    for a, enters in enumerate(block.entering(len(A))):
        coef[a, enters] = np.linalg.lstsq(A[enters].T, target[a])[0]
    offset, residual = block.eta(0, 0 * coef, A), target - coef @ A
    barrier = block.kernel.with_barrier()

    def propped(share: float) -> Block:
        return replace(block, offset=(offset + share * residual)[None])

    share = 1.0
    for attempt in range(100):
        step = share
        while step > 1e-9 * share and _loss_at(propped(share - step), columns, one) == np.inf:
            step /= 2
        if step == share:
            return True
        if barrier is None or step <= 1e-9 * share:
            break
        share -= step / 2
        _centre(replace(propped(share), kernel=barrier), columns, one, 10.0 ** min(attempt, 8))
    one.status[0], one.loss[0] = newton.INFEASIBLE, np.inf
    return False


def _centre(fenced: Block, columns: Columns, one: Estimate, mu: float) -> bool:
    """Minimise the loss plus a barrier of weight μ. Returns whether that converged."""
    terms = np.concatenate((one.terms, np.full_like(one.terms[:, :1], mu)), axis=1)
    before = np.inf
    # Newton's method gives up after a few steps that leave the domain, but here many may.
    for _ in range(50):
        (status,), ((loss, _),) = descend(fenced, columns, terms, one.ridge, one.coef)
        if status != newton.BOUNDARY or abs(before - loss) <= 1e-12 * abs(loss):
            return bool(status <= newton.BOUNDARY)
        before = loss
    return False


def _follow_barrier(block: Block, barrier: Kernel, columns: Columns, one: Estimate) -> None:
    """Approach the optimum from inside, as the barrier's weight μ falls."""
    fenced, losses, settled = replace(block, kernel=barrier), [np.inf] * 3, False
    for mu in _BARRIERS:
        inside = one.coef.copy()
        centred = _centre(fenced, columns, one, mu)
        loss = _loss_at(block, columns, one)
        if loss == np.inf:  # the edge is nearer than rounding
            one.coef[:] = inside
            break
        losses, settled = [*losses, loss], centred
        if mu < 1e-6 and losses[-2] - loss < 1e-6:
            break
    one.loss[0] = losses[-1]
    # The loss nears an optimum on the edge like μ, and one inside like μ².
    earlier, later = losses[-3] - losses[-2], losses[-2] - losses[-1]
    if later < max(1e-3 * earlier, 1e-14 * abs(losses[-1])) < np.inf:
        _continue(block, columns, one)
    else:
        one.status[0] = newton.BOUNDARY if settled else newton.STALLED
