"""The Hessian of one response's objective in its coefficients: formed, factored and solved."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.entries import Entries, add_combination, correlate, cross_products
from l20dsl.engine.glm.pointwise import (
    Pointwise,
    ResponseArrays,
    add_hessian_product,
    curvature_entry,
    predict,
    run_kernel,
)
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import axpy, cholesky, copy, dot, fill, inner, solve_lower, solve_upper

_PIVOT = 1e-13
_DIRECT = 200  # the most coefficients of one response whose whole Hessian is factored
_CONJUGATE_STEPS = 300
_NUDGE = 1e-6  # of standardised coefficients, in a difference of slopes


class Objective(NamedTuple):
    """Σᵢ wᵢ·loss(ηᵢ) + (ridge/2)·‖coef‖², with η = offset + coef·A, for coef (m, s)."""

    A: Floats  # (s, n)
    entries: Entries  # the same, if it is sparse
    free: Bools  # (m, s): the coefficients that may move
    unpenalised: int  # leading columns that the ridge leaves alone
    constant_curvature: bool  # whether it is one number for each response, at all rows and η
    inexact: bool  # whether the curvature only approximates the Hessian, as for coupled rows


class Workspace(NamedTuple):
    """Buffers for one response at a time."""

    vectors: Floats  # (VECTORS, m·s), named below
    shaped: Floats  # the same memory as (VECTORS, m, s)
    gram: Floats  # (s, s)
    factor: Floats  # the Cholesky factor of the Hessian, or of each component's block of it
    factored: Floats  # (FACTS,): what is behind `factor`, named below


COEF, TRIAL, SLOPE, STEP, DIAGONAL, _RESIDUAL, _DIRECTION, _IMAGE, VECTORS = range(9)
# A row's curvature; the ridge; how many pivots are dead; how many stay so if damped; the damping.
_CURVATURE, _RIDGE, DEAD, ALIASED, DAMPING, FACTS = range(6)


def workspace(m: int, s: int) -> Workspace:
    """Allocate the buffers."""
    factor = (1, m * s, m * s) if m * s <= _DIRECT or m <= 3 else (m, s, s)
    vectors = np.zeros((VECTORS, m * s))
    shaped = vectors.reshape(VECTORS, m, s)
    return Workspace(vectors, shaped, np.empty((s, s)), np.empty(factor), np.zeros(FACTS))


@subroutine
def evaluate_at(f: Objective, y: ResponseArrays, coef: Floats, at: Pointwise) -> None:
    """Run the kernel at the objective's η for these coefficients."""
    sparse = len(f.entries.level) > 0
    predict(y, f.A[: 0 if sparse else len(f.A)], coef, at)
    for a in range(len(coef) if sparse else 0):
        add_combination(f.entries, coef[a], at.eta[a])
    run_kernel(y, y.terms, at)


@subroutine
def pull_back(
    f: Objective, weights: Floats, ridge: float, coef: Floats, gradient: Floats, out: Floats
) -> None:
    """out ← gradient·diag(weights)·Aᵀ + ridge·coef, on the free coefficients."""
    if len(f.entries.level):
        for a in range(len(out)):
            correlate(f.entries, gradient[a], weights, out[a])
    else:
        inner(gradient, weights, f.A, out, False)
    for a in range(len(out)):
        for j in range(len(f.A)):
            pull = ridge * coef[a, j] if j >= f.unpenalised else 0.0
            out[a, j] = out[a, j] + pull if f.free[a, j] else 0.0


@subroutine
def _extent(free: Bools) -> int:
    """Return how many leading columns hold all the free ones."""
    extent = 0
    for j in range(len(free)):
        extent = j + 1 if free[j] else extent
    return extent


@subroutine
def _form_and_factor(
    f: Objective, weights: Floats, ridge: float, damping: float, at: Pointwise, work: Workspace
) -> int:
    """Factor the Hessian plus `damping` times the scores' outer products; count dead pivots."""
    m, s = f.free.shape
    whole, dead = len(work.factor) == 1, 0
    for a in range(m):
        H, top = work.factor[0 if whole else a], a * s if whole else 0
        for b in range(0 if whole else a, a + 1):
            left, own, other = b * s if whole else 0, _extent(f.free[a]), _extent(f.free[b])
            if own and other:
                curvature_entry(at.curvature, a, b, weights, at.loss)
                for i in range(len(weights) if damping else 0):
                    at.loss[i] += damping * weights[i] * at.gradient[a, i] * at.gradient[b, i]
                if len(f.entries.level):
                    cross_products(f.entries, at.loss, work.vectors[_IMAGE], work.gram)
                else:
                    inner(f.A[: max(own, other)], at.loss, f.A[: min(own, other)], work.gram, True)
            for i in range(s):
                for j in range(s):
                    both = f.free[a, i] and f.free[b, j]
                    H[top + i, left + j] = work.gram[max(i, j), min(i, j)] if both else 0.0
        for j in range(s):
            work.shaped[DIAGONAL, a, j] = abs(H[top + j, top + j])
            if not f.free[a, j]:
                dead -= 1
            elif j >= f.unpenalised:
                H[top + j, top + j] += ridge
    for block in range(len(work.factor)):
        dead += cholesky(work.factor[block], work.factor.shape[1], _PIVOT)
    return dead


@subroutine
def factor(f: Objective, weights: Floats, ridge: float, at: Pointwise, work: Workspace) -> None:
    """Factor the Hessian, damped where it is indefinite, or flat although the loss has a slope.

    The damping is a multiple of the scores' outer products (BHHH), which have the Hessian's units.
    A heavy trial of it tells the pivots that it can revive from those of aliased columns.
    """
    facts, curvature = work.factored, at.curvature[0, 0, 0]
    if f.constant_curvature and facts[_CURVATURE] == curvature and facts[_RIDGE] == ridge:
        return
    damping, plain, dead = 0.0, 0, 0
    for attempt in range(12):
        facts[DAMPING], dead = damping, _form_and_factor(f, weights, ridge, damping, at, work)
        if attempt == 1:
            facts[ALIASED], damping = (dead, 0.25) if dead < plain else (plain, 0.0)
        elif f.constant_curvature or dead <= facts[ALIASED]:
            break
        else:
            plain, damping = dead, 8 * damping if attempt else 1e8
    facts[_CURVATURE], facts[_RIDGE], facts[DEAD] = curvature, ridge, dead


@subroutine
def _multiply(
    f: Objective, y: ResponseArrays, ridge: float, at: Pointwise, work: Workspace
) -> None:
    """image ← H·direction. If inexact, that is the slope's change along the direction."""
    v, point, length = work.vectors, work.shaped[_DIRECTION], 1.0
    if f.inexact:
        length, point = _NUDGE / math.sqrt(dot(v[_DIRECTION], v[_DIRECTION])), work.shaped[TRIAL]
        copy(v[COEF], v[TRIAL])
        axpy(length, v[_DIRECTION], v[TRIAL])
        evaluate_at(f, y, point, at)
    else:
        for a in range(len(at.gradient)):
            fill(at.gradient[a], 0.0)
        add_hessian_product(f.A, point, at)
    pull_back(f, y.weights, ridge, point, at.gradient, work.shaped[_IMAGE])
    for j in range(v.shape[1] if f.inexact else 0):
        v[_IMAGE, j] = (v[_IMAGE, j] - v[SLOPE, j]) / length


@subroutine
def solve(
    f: Objective,
    y: ResponseArrays,
    ridge: float,
    at: Pointwise,
    work: Workspace,
    target: Floats,
    out: Floats,
) -> None:
    """out ← H⁻¹·target, by the last factor, or by conjugate gradients if that is not H's own."""
    v, size = work.vectors, work.factor.shape[1]
    residual, direction, image = v[_RESIDUAL], v[_DIRECTION], v[_IMAGE]
    fill(direction, 0.0)
    copy(target, residual)
    first = before = 1.0
    for iteration in range(_CONJUGATE_STEPS):
        copy(residual, image)
        for block in range(len(work.factor)):
            solve_lower(work.factor[block], image[block * size : (block + 1) * size])
            solve_upper(work.factor[block], image[block * size : (block + 1) * size])
        left = dot(residual, image)
        if not iteration:
            copy(image, out)
            first = left
        direct = len(work.factor) == 1 and not f.inexact
        if direct or work.factored[DAMPING] or left <= 1e-4 * first:
            break
        for j in range(len(out)):
            direction[j] = left / before * direction[j] + image[j]
        _multiply(f, y, ridge, at, work)
        length, before = left / dot(direction, image), left
        if not length > 0:
            break
        fill(out[: 0 if iteration else len(out)], 0.0)
        axpy(length, direction, out)
        axpy(-length, image, residual)
