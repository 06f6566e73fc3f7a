"""Damped Newton's method for each response's coefficients on a few columns, and its constants.

The kernel is called through its address, so this is compiled once for all families. Where a
routine takes `x`, the unknown constants, None holds them.
"""

from __future__ import annotations

import math

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm import constants
from l20dsl.engine.glm.constants import Unknowns
from l20dsl.engine.glm.hessian import (
    ALIASED,
    COEF,
    DAMPING,
    DEAD,
    DIAGONAL,
    SLOPE,
    STEP,
    TRIAL,
    Objective,
    Workspace,
    evaluate_at,
    factor,
    pull_back,
    solve,
)
from l20dsl.engine.glm.pointwise import (
    BlockArrays,
    Pointwise,
    ResponseArrays,
    add_hessian_product,
    evaluate,
    response,
)
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import axpy, copy, dot
from l20dsl.engine.solution import BOUNDARY, CONVERGED, INFEASIBLE, SEPARATED, SINGULAR, STALLED

_ITERATIONS = 300
_SLOW = 60  # iterations, which is more than separation takes to show
_TOLERANCE = 1e-13  # on the Newton decrement, relative to the loss
_CHEAP = 8  # coefficients, up to which a Hessian costs less than the kernel
_CONTRACTION = 3e-3  # of the decrement, which an earlier Hessian must achieve to be kept


@subroutine
def _newton_step(
    f: Objective, y: ResponseArrays, ridge: float, at: Pointwise, work: Workspace, stale: bool
) -> float:
    """Solve H·step = −slope and return the decrement. With `stale`, H is the last one factored."""
    slope, step = work.vectors[SLOPE], work.vectors[STEP]
    if not stale:
        factor(f, y.weights, ridge, at, work)
    solve(f, y, ridge, at, work, slope, step)
    for j in range(len(step)):
        step[j] = -step[j]
    return -dot(slope, step)


@subroutine
def _border(
    f: Objective,
    y: ResponseArrays,
    ridge: float,
    at: Pointwise,
    work: Workspace,
    x: Unknowns,
    r: int,
    noise: float,
) -> float:
    """Extend the coefficients' step to the constants, and return what it adds to the decrement.

    With C the mixed block of the Hessian, the constants' profile has the Hessian D − Cᵀ·H⁻¹·C.
    """
    state, step, weights = x.state[r], work.vectors[STEP], y.weights
    C, solved = x.border[0], x.border[1]
    for c in range(len(C)):
        pull_back(f, weights, 0.0, work.shaped[COEF], x.mixed[c], work.shaped[TRIAL])
        copy(work.vectors[TRIAL], C[c])
        solve(f, y, ridge, at, work, C[c], solved[c])
        state[constants.SLOPE, c] = dot(x.first[c], weights) + dot(C[c], step)
        for d in range(c + 1):
            x.schur[0, c, d] = dot(x.second[c, d], weights) - dot(C[c], solved[d])
    decrement = constants.profile_step(state, x.schur, x.far, noise)
    for c in range(len(C)):
        axpy(-state[constants.STEP, c], solved[c], step)
    return decrement


@subroutine
def _try(
    f: Objective, y: ResponseArrays, ridge: float, t: float, at: Pointwise, work: Workspace
) -> tuple[float, float, float]:
    """Evaluate at coef + t·step. Returns the objective, the loss and the loss's magnitude."""
    trial = work.shaped[TRIAL]
    copy(work.vectors[COEF], work.vectors[TRIAL])
    if t:
        axpy(t, work.vectors[STEP], work.vectors[TRIAL])
    evaluate_at(f, y, trial, at)
    loss = magnitude = squares = 0.0
    for i in range(len(at.loss)):
        loss += y.weights[i] * at.loss[i]
        magnitude += y.weights[i] * abs(at.loss[i])
    for a in range(len(trial)):
        squares += dot(trial[a, f.unpenalised :], trial[a, f.unpenalised :])
    penalty = ridge / 2 * squares
    return loss + penalty if loss < math.inf else math.inf, loss, magnitude + penalty


@subroutine
def _minimise(
    f: Objective,
    y: ResponseArrays,
    ridge: float,
    at: Pointwise,
    work: Workspace,
    x: Unknowns | None,
    r: int,
) -> tuple[int, float, float]:
    """Descend from the workspace's coefficients.

    Returns the status, the loss, and the loss that rounding η alone could cause.
    """
    coef, slope, step = work.vectors[COEF], work.vectors[SLOPE], work.vectors[STEP]
    small = base = magnitude = rounding = t = 0.0
    for weight in y.weights:
        small += 1e-6 * weight / len(y.weights)
    value = loss = decrement = math.inf
    blocked, work.factored[ALIASED] = 0, 0.0
    for iteration in range(_ITERATIONS):
        # Fisher scoring crawls where the family is wrong. Differences of slopes give the Hessian.
        hit, inexact = False, f.inexact or iteration > _SLOW
        f = Objective(f.A, f.entries, f.free, f.unpenalised, f.constant_curvature, inexact)
        while True:
            if x is not None:
                base = constants.move(x, r, y, t)
            new, new_loss, new_magnitude = _try(f, y, ridge, t, at, work)
            new += base
            # Where the loss is too noisy to show a fall, the slope along the step still does.
            if new <= value + 1e-7 * magnitude and new < math.inf:
                pull_back(f, y.weights, ridge, work.shaped[TRIAL], at.gradient, work.shaped[SLOPE])
                fell = t == 0 or new <= value - 0.1 * t * decrement
                if fell or dot(slope, step) <= 0.8 * decrement:
                    break
            hit |= new == math.inf
            if t < 1e-100:
                return INFEASIBLE if t == 0 else BOUNDARY if hit else STALLED, loss, rounding
            t *= min(0.5, max(0.1, t * decrement / (2 * (new - value + t * decrement))))
        straight = value - new > 0.7 * t * decrement
        copy(work.vectors[TRIAL], coef)
        value, loss, magnitude, before = new, new_loss, new_magnitude + abs(base), decrement
        blocked += hit
        if x is not None:
            axpy(t, x.state[r, constants.STEP], x.state[r, constants.LINE])
            constants.differentiate(x, r, y, at)
        elif blocked > 12:
            return BOUNDARY, loss, rounding

        # A Hessian costs many gradients, so the last one serves while it converges as fast.
        regular = not (work.factored[DEAD] or work.factored[DAMPING])
        stale = t == 1 and len(work.factor) == 1 and len(coef) > _CHEAP and regular
        decrement = _newton_step(f, y, ridge, at, work, stale)
        if stale and not decrement < _CONTRACTION * before:
            decrement = _newton_step(f, y, ridge, at, work, False)
        longest = rounding = 0.0
        for j in range(len(coef)):
            rounding += 1e-30 * work.vectors[DIAGONAL, j] * coef[j] ** 2
            longest = max(longest, abs(step[j]))
        tolerance = _TOLERANCE * magnitude + rounding
        if x is not None:
            decrement += _border(f, y, ridge, at, work, x, r, 10 * tolerance)
        # Near a finite, interior minimum the decrement collapses. If it lingers, look ahead.
        elif not f.constant_curvature and decrement <= max(tolerance, small):
            lingers = decrement > 0.05 * before
            for probe in range(0 if lingers and decrement <= tolerance else 1, 2):
                if probe and not (longest > 1e-4 and (lingers or t == 0)):
                    break
                far = _try(f, y, ridge, max(8.0, probe / longest), at, work)[0]
                if probe and far <= value:
                    return SEPARATED, loss, rounding
                if not probe and far == math.inf:
                    return BOUNDARY, loss, rounding
        if not decrement < math.inf:
            break
        if decrement <= tolerance:
            # The last step is too small to change the objective, but trades loss for ridge.
            for a in range(len(f.free)):
                moved = work.shaped[STEP, a, f.unpenalised :]
                loss -= ridge * dot(moved, work.shaped[COEF, a, f.unpenalised :])
            axpy(1.0, step, coef)
            return SINGULAR if work.factored[DEAD] > 0 else CONVERGED, loss, rounding
        # A damped step has no natural length, so it grows while the loss falls in a straight line.
        t = max(4 * t, 1.0) if work.factored[DAMPING] and straight else 1.0
    return STALLED, loss, rounding


@subroutine
def _hand_over(
    f: Objective,
    y: ResponseArrays,
    ridge: float,
    before: Floats,
    start: Floats,
    at: Pointwise,
    work: Workspace,
) -> float:
    """Hand the leaving columns' part of η to those that stay, as the quadratic model best can.

    The result is left in the workspace. Returns its loss.
    """
    m, s = f.free.shape
    evaluate(y, before, start, at)
    if not dot(at.loss, y.weights) < math.inf:
        return math.inf
    for a in range(m):
        for j in range(len(before)):
            start[a, j] = 0.0 if j < s else -start[a, j]
    add_hessian_product(before, start, at)
    pull_back(f, y.weights, ridge, work.shaped[COEF], at.gradient, work.shaped[SLOPE])
    _newton_step(
        Objective(f.A, f.entries, f.free, f.unpenalised, f.constant_curvature, False),
        y,
        ridge,
        at,
        work,
        False,
    )
    axpy(1.0, work.vectors[STEP], work.vectors[COEF])
    return _try(f, y, ridge, 0.0, at, work)[1]


@compiled
def minimise(
    f: Objective,
    block: BlockArrays,
    ridge: Floats,
    neighbour: tuple[Floats, Floats] | None,
    x: Unknowns | None,
    at: Pointwise,
    work: Workspace,
    coef: Floats,
    status: Ints,
    losses: Floats,
) -> None:
    """Fit q responses, each from the better of two points.

    One is `coef` (q, m, s), which receives the result. The other is a neighbouring fit: its
    columns, which are f.A and then l that leave, and its coefficients (q, m, s + l), which are
    consumed, and are ignored if there are none. `losses` (q, 2) receives the loss and its rounding.
    """
    m, s = f.free.shape
    current = work.shaped[COEF]
    for r in range(len(coef)):
        y, warm = response(block, r), False
        if neighbour is not None:
            before, start = neighbour[0], neighbour[1][r]
            warm = start.shape[1] > 0
            for a in range(m if warm else 0):
                copy(start[a, :s], current[a])
            if start.shape[1] > s:
                loss = _hand_over(f, y, ridge[r], before, start, at, work)
                evaluate_at(f, y, coef[r], at)
                warm = loss < math.inf and loss <= dot(at.loss, y.weights)
        for a in range(0 if warm else m):
            copy(coef[r, a], current[a])
        status[r], losses[r, 0], losses[r, 1] = _minimise(f, y, ridge[r], at, work, x, r)
        for a in range(m):
            copy(current[a], coef[r, a])
