"""A block's coefficients on given columns: Newton's method, and what can stop it.

Newton's method alone does not find a feasible start, follow the edge of a domain, resolve nearly
dependent columns, or end when no finite optimum exists. Those cases are handled here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from l20dsl.compiler.interface import Kernel
from l20dsl.dtypes import Bools, Floats
from l20dsl.engine import threads
from l20dsl.engine.cross_products import independent
from l20dsl.engine.entries import entries
from l20dsl.engine.glm import bounded, hessian, newton
from l20dsl.engine.glm.constants import ENDED, unknowns
from l20dsl.engine.glm.pointwise import BlockArrays, evaluate_block, pointwise
from l20dsl.engine.linear import COLLINEAR, rebase
from l20dsl.engine.problem import Block, Unknown
from l20dsl.engine.solution import (
    BOUNDARY,
    CONVERGED,
    INFEASIBLE,
    SEPARATED,
    SINGULAR,
    STALLED,
    Estimate,
)

WEAK_RIDGE = 1e-3  # holds a separated response during a search
EVIDENT = 6.0  # a gain in log-likelihood that rounding error in a column gives once in 2,000 fits
_BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9, 1e-11, 1e-13)


class Columns(NamedTuple):
    """The columns of one fit."""

    A: Floats  # (s, n)
    intercept: bool  # whether A[0] is the intercept
    limits: Floats | None = None  # (2, s): the bounds on their coefficients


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
    estimate: Estimate,
    neighbour: Neighbour | None = None,
    unknown: Sequence[Unknown] = (),
    free: Bools | None = None,
) -> Floats:
    """Run Newton's method on an estimate's `free` coefficients and these constants, in place.

    Sets its status and loss, and returns the loss that rounding alone could cause.
    """
    (q, m, s), (A, intercept, limits), e = estimate.coef.shape, columns, estimate
    if free is None:
        free = free_coefficients(block, s, intercept, m > 1 and bool(e.ridge.any()))
    facts = block.constant_curvature, block.coupled
    objective = hessian.Objective(A, entries(A), free, int(intercept), *facts)
    before, start = neighbour or (A, np.empty((q, m, 0)))
    losses, n = np.empty((q, 2)), A.shape[1]
    work = (
        q * n * m * (8 * s + 20 if block.constant_curvature else s * s * min(m, 10) + 30 * s + 200)
    )
    work += q * n * 2000 * len(unknown)

    def fit(at: slice) -> None:
        part = block if at.stop - at.start == q else block.part(at)
        x = unknowns(part, unknown, e.constants[at], e.terms[at], s) if unknown else None
        given = objective, BlockArrays.of(part, e.terms[at]), e.ridge[at]
        buffers = pointwise(block.kernel.rank, m, n), hessian.workspace(m, s)
        results: tuple[Any, ...] = e.coef[at], e.status[at], losses[at]
        if limits is None:
            warm = None if unknown else (before, start[at])
            newton.minimise(*given, warm, x, *buffers, *results)
        else:
            bounded.minimise(*given, limits, x, *buffers, np.empty((m, s)), free.copy(), *results)
        if x is not None:
            ended = (x.state[:, ENDED] > 0) & np.isfinite(e.constants[at, x.places, 0])
            e.base[at], e.edge[at] = x.base, ended.any(axis=1)

    threads.share(fit, threads.pieces(q, work) if limits is None else threads.cut(q, q), work)
    if m > 1 and block.pivots:
        along = np.einsum("ra,qas->qrs", block.null_space, e.coef) * block.sliding(s)
        e.coef[:] -= np.einsum("ra,qrs->qas", block.null_space, along)
    e.loss[:] = losses[:, 0]
    return losses[:, 1]


def fit_coefficients(
    block: Block, columns: Columns, estimate: Estimate, neighbour: Neighbour | None = None
) -> Floats:
    """`descend` with the constants held, and then finish each response that stopped short."""
    rounding = descend(block, columns, estimate, neighbour)
    for r in estimate.status.nonzero()[0]:
        at = slice(r, r + 1)
        _resolve(block.part(at), columns, estimate.part(at))
    return rounding


def evidence(block: Block, before: Floats, after: Floats) -> float:
    """Return the gain in log-likelihood from a fall in each response's loss.

    A quadratic loss is taken in units of what is left of it, whatever variance was given.
    """
    if block.kernel.quadratic:
        return float(block.totals / 2 @ np.log((before + 1e-300) / (after + 1e-300)))
    return float((before - after).sum())


def penalised_loss(estimate: Estimate, intercept: bool) -> Floats:
    """Return each response's scaled loss plus its ridge term."""
    squares = np.square(estimate.coef[:, :, int(intercept) :]).sum(axis=(1, 2))
    return estimate.scale * estimate.loss + estimate.ridge / 2 * squares


def _resolve(block: Block, columns: Columns, one: Estimate) -> None:
    """Finish the fit of a single response on which Newton's method stopped short."""
    if one.status[0] == INFEASIBLE:
        if not enter_domain(block, columns, one):
            return
        descend(block, columns, one)
    if one.status[0] == BOUNDARY:
        barrier = block.kernel.with_barrier()
        if barrier is not None and enter_domain(block, columns, one):
            _follow_barrier(block, barrier, columns, one)
            return
        descend(block, columns, one)
        if one.status[0] == BOUNDARY:
            one.status[0] = SEPARATED  # with no edge to meet, η ran on until it overflowed
    if one.status[0] in (SINGULAR, STALLED):
        aliased = not independent(columns.A, block.weights[0]).all()
        plain = not one.ridge[0] and columns.limits is None
        if plain and not independent(columns.A, block.weights[0], COLLINEAR**0.5).all():
            _fit_in_another_basis(block, columns, one)
        if one.status[0] == SINGULAR:
            finite = aliased or block.kernel.quadratic
            one.status[0] = CONVERGED if finite else SEPARATED


def _fit_in_another_basis(block: Block, columns: Columns, one: Estimate) -> None:
    """Refit on orthonormal columns, which keep directions too faint for a Gram matrix.

    Such a direction may be mere rounding in X, so it must evidently matter.
    """
    basis, s = columns.A.copy(), len(columns.A)
    free, change = free_coefficients(block, s, columns.intercept, False), np.empty((s, s))
    rebase(basis, block.weights[0], free, change)
    trial = one.copy()
    trial.coef[0] = one.coef[0] @ (columns.A * block.weights) @ basis.T / block.totals[0]
    trial.coef[0] = np.where(free, trial.coef[0], 0)
    descend(block, Columns(basis, columns.intercept), trial, free=free)
    trial.coef[0] = trial.coef[0] @ change
    needed = -1e-6 if one.status[0] == STALLED else EVIDENT
    if trial.status[0] <= SEPARATED and evidence(block, one.loss, trial.loss) > needed:
        one.take_over(slice(None), trial)


def loss_at(block: Block, columns: Columns, one: Estimate) -> float:
    """Return the loss of a single response at its coefficients."""
    return float(
        block.sums(evaluate_block(block, one.terms, block.etas(one.coef, columns.A))[0])[0]
    )


def enter_domain(block: Block, columns: Columns, one: Estimate) -> bool:
    """Move `one.coef` well inside the domain, if these columns can reach it.

    The start is the least-squares fit to a feasible η. Where that is not feasible itself, its
    residual is added to the offset and withdrawn in steps, recentring after each.
    """
    A, weights, coef = columns.A, block.weights[0], one.coef[0]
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
        while step > 1e-9 * share and loss_at(propped(share - step), columns, one) == np.inf:
            step /= 2
        if step == share:
            return True
        if barrier is None or step <= 1e-9 * share:
            break
        share -= step / 2
        _centre(replace(propped(share), kernel=barrier), columns, one, 10.0 ** min(attempt, 8))
    one.status[0], one.loss[0] = INFEASIBLE, np.inf
    return False


def _centre(fenced: Block, columns: Columns, one: Estimate, mu: float) -> bool:
    """Minimise the loss plus a barrier of weight μ. Returns whether that converged."""
    terms = np.concatenate((one.terms, np.full_like(one.terms[:, :1], mu)), axis=1)
    trial, before = (
        replace(one, terms=terms, loss=one.loss.copy(), status=one.status.copy()),
        np.inf,
    )
    # Newton's method gives up after a few steps that leave the domain, but here many may.
    for _ in range(50):
        descend(fenced, columns, trial)
        (status,), (loss,) = trial.status, trial.loss
        if status != BOUNDARY or abs(before - loss) <= 1e-12 * abs(loss):
            return bool(status <= BOUNDARY)
        before = loss
    return False


def _follow_barrier(block: Block, barrier: Kernel, columns: Columns, one: Estimate) -> None:
    """Approach the optimum from inside, as the barrier's weight μ falls."""
    fenced, losses, settled = replace(block, kernel=barrier), [np.inf] * 3, False
    for mu in _BARRIERS:
        inside = one.coef.copy()
        centred = _centre(fenced, columns, one, mu)
        loss = loss_at(block, columns, one)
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
        descend(block, columns, one)
    else:
        one.status[0] = BOUNDARY if settled else STALLED
