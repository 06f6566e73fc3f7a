"""Damped Newton's method for the coefficients of each response on a few columns.

It minimises Σᵢ wᵢ·loss(ηᵢ) + (ridge/2)·‖coef‖², with η = offset + coef·A for coef (m, s) and
A (s, n). The kernel is called through its address, so this is compiled once for all families.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.pointwise import Pointwise, bend, curvature_entry, evaluate
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import (
    axpy,
    cholesky,
    copy,
    dot,
    fill,
    inner,
    solve_lower,
    solve_upper,
)

# How a response's fit ends.
CONVERGED = 0
SINGULAR = 1  # converged, but with a direction in which the curvature vanishes
SEPARATED = 2  # the loss falls for ever along some direction
BOUNDARY = 3  # the loss falls towards the edge of the domain
STALLED = 4
INFEASIBLE = 5

_ITERATIONS = 300
_TOLERANCE = 1e-13  # on the Newton decrement, relative to the loss
_PIVOT = 1e-13
_CHEAP = 8  # coefficients, up to which a Hessian costs less than the kernel
_CONTRACTION = 3e-3
_DIRECT = 200  # the most coefficients of one response whose whole Hessian is factored


class Objective(NamedTuple):
    """What the responses of one fit share."""

    address: int  # of the kernel
    A: Floats  # (s, n)
    weights: Floats  # (n,)
    free: Bools  # (m, s): the coefficients that may move
    unpenalised: int  # leading columns that the ridge leaves alone
    steady: bool  # whether a response's curvature is one number, for all rows and all η


class Workspace(NamedTuple):
    """Buffers for one response at a time."""

    vectors: Floats  # (8, m·s), named below
    shaped: Floats  # the same memory as (8, m, s)
    gram: Floats  # (s, s)
    factor: Floats  # the Cholesky factor of the Hessian, or of each component's block of it
    factored: Floats  # the curvature and ridge behind `factor`, and its count of dead pivots


_COEF, _TRIAL, _SLOPE, _STEP, _DIAGONAL, _RESIDUAL, _DIRECTION, _IMAGE = range(8)


def workspace(m: int, s: int) -> Workspace:
    """Allocate the buffers."""
    factor = (1, m * s, m * s) if m * s <= _DIRECT or m <= 3 else (m, s, s)
    vectors = np.zeros((8, m * s))
    return Workspace(
        vectors, vectors.reshape(8, m, s), np.empty((s, s)), np.empty(factor), np.zeros(3)
    )


@subroutine
def _pull_back(f: Objective, ridge: float, coef: Floats, at: Pointwise, out: Floats) -> None:
    """out ← at.gradient·diag(w)·Aᵀ + ridge·coef, on the free coefficients."""
    inner(at.gradient, f.weights, f.A, out, False)
    for a in range(len(out)):
        for j in range(len(f.A)):
            pull = ridge * coef[a, j] if j >= f.unpenalised else 0.0
            out[a, j] = out[a, j] + pull if f.free[a, j] else 0.0


@subroutine
def _any(flags: Bools) -> bool:
    found = False
    for flag in flags:
        found |= flag
    return found


@subroutine
def _factor(f: Objective, ridge: float, at: Pointwise, work: Workspace) -> None:
    """Form the Hessian, or its blocks, and factor it."""
    m, s = f.free.shape
    whole, dead = len(work.factor) == 1, 0
    for a in range(m):
        H, top = work.factor[0 if whole else a], a * s if whole else 0
        for b in range(0 if whole else a, a + 1):
            left = b * s if whole else 0
            if _any(f.free[a]) and _any(f.free[b]):
                curvature_entry(at.curvature, a, b, f.weights, at.loss)
                inner(f.A, at.loss, f.A, work.gram, True)
            for i in range(s):
                for j in range(s):
                    both = f.free[a, i] and f.free[b, j]
                    H[top + i, left + j] = work.gram[max(i, j), min(i, j)] if both else 0.0
        for j in range(s):
            work.shaped[_DIAGONAL, a, j] = H[top + j, top + j]
            if not f.free[a, j]:
                dead -= 1
            elif j >= f.unpenalised:
                H[top + j, top + j] += ridge
    for block in range(len(work.factor)):
        dead += cholesky(work.factor[block], work.factor.shape[1], _PIVOT)
    work.factored[0], work.factored[1], work.factored[2] = at.curvature[0, 0, 0], ridge, dead


@subroutine
def _newton_step(f: Objective, ridge: float, at: Pointwise, work: Workspace, stale: bool) -> float:
    """Solve H·step = −slope and return the decrement, −slope·step.

    With `stale`, H is the last one factored. If only the blocks of H are factored, they
    precondition conjugate gradients.
    """
    same = f.steady and work.factored[0] == at.curvature[0, 0, 0] and work.factored[1] == ridge
    if not (same or stale):
        _factor(f, ridge, at, work)
    v, size = work.vectors, work.factor.shape[1]
    step, residual, direction, image = v[_STEP], v[_RESIDUAL], v[_DIRECTION], v[_IMAGE]
    fill(step, 0.0)
    fill(direction, 0.0)
    copy(v[_SLOPE], residual)
    first = before = 1.0
    for iteration in range(_ITERATIONS):
        copy(residual, image)
        for block in range(len(work.factor)):
            solve_lower(work.factor[block], image[block * size : (block + 1) * size])
            solve_upper(work.factor[block], image[block * size : (block + 1) * size])
        left = dot(residual, image)
        if len(work.factor) == 1:
            axpy(-1.0, image, step)
            break
        first = first if iteration else left
        if left <= 1e-4 * first:
            break
        for j in range(len(step)):
            direction[j] = left / before * direction[j] - image[j]
        for a in range(len(at.gradient)):
            fill(at.gradient[a], 0.0)
        bend(f.A, work.shaped[_DIRECTION], at)
        _pull_back(f, ridge, work.shaped[_DIRECTION], at, work.shaped[_IMAGE])
        length, before = left / dot(direction, image), left
        axpy(length, direction, step)
        axpy(length, image, residual)
    return -dot(v[_SLOPE], step)


@subroutine
def _try(
    f: Objective,
    terms: Floats,
    offset: Floats,
    ridge: float,
    t: float,
    at: Pointwise,
    work: Workspace,
) -> tuple[float, float, float]:
    """Evaluate at coef + t·step. Returns the objective, the loss and the loss's magnitude."""
    trial = work.shaped[_TRIAL]
    copy(work.vectors[_COEF], work.vectors[_TRIAL])
    if t:
        axpy(t, work.vectors[_STEP], work.vectors[_TRIAL])
    evaluate(f.address, f.A, terms, offset, trial, at)
    loss = magnitude = squares = 0.0
    for i in range(len(at.loss)):
        loss += f.weights[i] * at.loss[i]
        magnitude += f.weights[i] * abs(at.loss[i])
    for a in range(len(trial)):
        squares += dot(trial[a, f.unpenalised :], trial[a, f.unpenalised :])
    penalty = ridge / 2 * squares
    return loss + penalty if loss < math.inf else math.inf, loss, magnitude + penalty


@subroutine
def _minimise(
    f: Objective, terms: Floats, offset: Floats, ridge: float, at: Pointwise, work: Workspace
) -> tuple[int, float, float]:
    """Descend from the workspace's coefficients.

    Returns the status, the loss, and the loss that rounding η alone could cause.
    """
    coef, slope, step = work.vectors[_COEF], work.vectors[_SLOPE], work.vectors[_STEP]
    small = 1e-6 * f.weights[0]
    value = loss = decrement = math.inf
    magnitude = rounding = t = 0.0
    blocked = 0
    for _ in range(_ITERATIONS):
        hit = False
        while True:
            new, new_loss, new_magnitude = _try(f, terms, offset, ridge, t, at, work)
            # Where the loss is too noisy to show a fall, the slope along the step still does.
            if new <= value + 1e-7 * magnitude and new < math.inf:
                _pull_back(f, ridge, work.shaped[_TRIAL], at, work.shaped[_SLOPE])
                fell = t == 0 or new <= value - 0.1 * t * decrement
                if fell or dot(slope, step) <= 0.8 * decrement:
                    break
            hit |= new == math.inf
            if t < 1e-100:
                return INFEASIBLE if t == 0 else BOUNDARY if hit else STALLED, loss, rounding
            t *= min(0.5, max(0.1, t * decrement / (2 * (new - value + t * decrement))))
        copy(work.vectors[_TRIAL], coef)
        value, loss, magnitude, before = new, new_loss, new_magnitude, decrement
        blocked += hit
        if blocked > 12:
            return BOUNDARY, loss, rounding

        # A Hessian costs many gradients, so the last one serves while it converges as fast.
        stale = t == 1 and len(work.factor) == 1 and len(coef) > _CHEAP and work.factored[2] == 0
        decrement = _newton_step(f, ridge, at, work, stale)
        if stale and not decrement < _CONTRACTION * before:
            decrement = _newton_step(f, ridge, at, work, False)
        if not decrement < math.inf:
            break
        rounding = longest = 0.0
        for j in range(len(coef)):
            rounding += 1e-30 * work.vectors[_DIAGONAL, j] * coef[j] ** 2
            longest = max(longest, abs(step[j]))
        converged = decrement <= _TOLERANCE * magnitude + rounding
        # Near a finite, interior minimum the decrement collapses. If it lingers, look ahead.
        if not f.steady and (converged or decrement < small):
            lingers = decrement > 0.05 * before
            for probe in range(0 if lingers and converged else 1, 2):
                if probe and not (longest > 1e-4 and (lingers or t == 0)):
                    break
                far = _try(f, terms, offset, ridge, max(8.0, probe / longest), at, work)[0]
                if probe and far <= value:
                    return SEPARATED, loss, rounding
                if not probe and far == math.inf:
                    return BOUNDARY, loss, rounding
        if converged:
            # The last step is too small to change the objective, but trades loss for ridge.
            for a in range(len(f.free)):
                moved = work.shaped[_STEP, a, f.unpenalised :]
                loss -= ridge * dot(moved, work.shaped[_COEF, a, f.unpenalised :])
            axpy(1.0, step, coef)
            return SINGULAR if work.factored[2] > 0 else CONVERGED, loss, rounding
        t = 1.0
    return STALLED, loss, rounding


@compiled
def minimise(
    f: Objective,
    before: Floats,
    terms: Floats,
    offset: Floats,
    ridge: Floats,
    start: Floats,
    at: Pointwise,
    work: Workspace,
    coef: Floats,
    status: Ints,
    losses: Floats,
) -> None:
    """Fit q responses, each from the better of two points.

    One is `coef` (q, m, s), which receives the result. The other is a neighbouring fit `start`
    (q, m, s + l) on the columns `before`, which are f.A and then l that leave. Their part of η is
    handed to the columns that stay, as well as the quadratic model allows. `start` is consumed,
    and is ignored if it has no columns. `losses` (q, 2) receives the loss and its rounding error.
    """
    m, s = f.free.shape
    current = work.shaped[_COEF]
    for r in range(len(coef)):
        shift = offset[r if len(offset) > 1 else 0]
        warm = 0.0 if start.shape[2] else math.inf
        for a in range(m if start.shape[2] else 0):
            copy(start[r, a, :s], current[a])
        if start.shape[2] > s:
            evaluate(f.address, before, terms[r], shift, start[r], at)
            for a in range(m):
                for j in range(len(before)):
                    start[r, a, j] = 0.0 if j < s else -start[r, a, j]
            warm = dot(at.loss, f.weights)
            if warm < math.inf:
                bend(before, start[r], at)
                _pull_back(f, ridge[r], current, at, work.shaped[_SLOPE])
                _newton_step(f, ridge[r], at, work, False)
                axpy(1.0, work.vectors[_STEP], work.vectors[_COEF])
                warm = _try(f, terms[r], shift, ridge[r], 0.0, at, work)[1]
                evaluate(f.address, f.A, terms[r], shift, coef[r], at)
                warm = warm if warm <= dot(at.loss, f.weights) else math.inf
        for a in range(0 if warm < math.inf else m):
            copy(coef[r, a], current[a])
        status[r], losses[r, 0], losses[r, 1] = _minimise(f, terms[r], shift, ridge[r], at, work)
        for a in range(m):
            copy(current[a], coef[r, a])
