"""The smooth part of a relaxation, and its gradient, for coefficients (w, d) in a flat array."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.pointwise import (
    BlockArrays,
    Pointwise,
    ResponseArrays,
    curvature_entry,
    pointwise,
    response,
    run_kernel,
)
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import axpy, cholesky, copy, dot, fill, solve_lower, solve_upper
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate

_NEWTON_STEPS = 100  # enough for the intercept of a response that is all zero
_STATIONARY = 1e-22  # of the loss: an intercept's decrement whose square root is below any tie


class GramLoss(NamedTuple):
    """constant + Σ ½·bᵀ(H − ridge·I)b − sᵀb, over d targets with coefficients b."""

    hessians: Floats  # (L, w, w)
    layer: Ints  # (d,): which of them each target has
    scores: Floats  # (d, w)
    ridge: float
    constant: float
    line: Floats  # (w,)


@subroutine
def gram_loss(f: GramLoss, coef: Floats, gradient: Floats) -> float:
    """Return the loss, and set its gradient."""
    (d, w), total = f.scores.shape, f.constant
    for c in range(d):
        fill(f.line, 0.0)
        for j in range(w):
            if coef[j * d + c]:
                axpy(coef[j * d + c], f.hessians[f.layer[c], j], f.line)
        for j in range(w):
            b, s = coef[j * d + c], f.scores[c, j]
            gradient[j * d + c] = f.line[j] - f.ridge * b - s
            total += b * (gradient[j * d + c] - s) / 2
    return total


class ProfiledBlock(NamedTuple):
    """A block whose intercepts are minimised out, with buffers for one response at a time."""

    arrays: BlockArrays
    has_intercept: Bools  # (m,)
    intercepts: Floats  # (q, m): the last that converged
    at: Pointwise
    hessian: Floats  # (m, m)
    newton: Floats  # (3, m): the intercepts, their gradient and their step

    @classmethod
    def of(cls, block: Block, null: Estimate, intercept: bool) -> ProfiledBlock:
        """Start at the intercepts of the null fit."""
        (q, m, _), n = null.coef.shape, block.weights.shape[1]
        terms, offset, weights = (
            np.require(array, requirements=["C", "W"])
            for array in (null.terms, block.offset, block.weights)
        )
        return cls(
            BlockArrays(block.kernel.address, terms, offset, weights, block.gaps),
            block.enters[:, 0] & intercept,
            null.coef[:, :, 0].copy() if intercept else np.zeros((q, m)),
            pointwise(block.kernel.rank, m, n),
            np.empty((m, m)),
            np.empty((3, m)),
        )


class KernelLoss(NamedTuple):
    """constant + the blocks' losses at η = offset + intercept + coefᵀ·values[rows]."""

    blocks: tuple[ProfiledBlock, ...]
    values: Floats  # (any, n)
    rows: Ints  # (w,)
    constant: float
    scores: Floats  # (d, n): the weighted gradient in η at the last evaluation


@subroutine
def _profile(block: ProfiledBlock, y: ResponseArrays, eta: Floats, intercepts: Floats) -> float:
    """Minimise one response's loss at offset + eta over its intercepts, by Newton's method.

    Returns the loss and leaves its gradient in `block.at`, or returns inf if there is no minimum.
    """
    at, H, trial, slope, step = (
        block.at,
        block.hessian,
        block.newton[0],
        block.newton[1],
        block.newton[2],
    )
    copy(intercepts, trial)
    before = math.inf
    for _ in range(_NEWTON_STEPS):
        for a in range(len(eta)):
            fill(at.eta[a], trial[a])
            axpy(1.0, eta[a], at.eta[a])
            axpy(1.0, y.offset[a], at.eta[a])
        run_kernel(y, y.terms, at)
        loss = dot(at.loss, y.weights)
        if not loss < before:
            if before == math.inf:
                break
            for a in range(len(eta)):
                step[a] /= 2
                trial[a] += step[a]
            continue
        size, rounding = abs(loss) + len(y.weights), 0.0
        for a in range(len(eta)):
            slope[a] = dot(at.gradient[a], y.weights) if block.has_intercept[a] else 0.0
            for b in range(a + 1):
                curvature_entry(at.curvature, a, b, y.weights, at.loss)
                H[a, b] = 0.0
                for i in range(len(at.loss) * (block.has_intercept[a] & block.has_intercept[b])):
                    H[a, b] += at.loss[i]
            rounding += 1e-30 * H[a, a] * trial[a] ** 2
            # Where the curvature vanishes, a slope must still count against convergence.
            H[a, a] += 1e-9 * abs(slope[a]) + 1e-12 * H[a, a]
        cholesky(H, len(H), 0.0)
        copy(slope, step)
        solve_lower(H, step)
        solve_upper(H, step)
        if dot(slope, step) <= _STATIONARY * size + rounding:
            copy(trial, intercepts)
            return loss
        axpy(-1.0, step, trial)
        before = loss + 1e-9 * size
    return math.inf


@subroutine
def kernel_loss(f: KernelLoss, coef: Floats, needed: Bools, gradient: Floats) -> float:
    """Return the loss, and set its gradient in the `needed` coefficients."""
    d, total, first = len(f.scores), f.constant, 0
    for c in range(d):
        fill(f.scores[c], 0.0)
    for j in range(len(f.rows)):
        for c in range(d):
            if coef[j * d + c]:
                axpy(coef[j * d + c], f.values[f.rows[j]], f.scores[c])
    for block in f.blocks:
        q, m = block.intercepts.shape
        for r in range(q):
            y, eta = response(block.arrays, r), f.scores[first : first + m]
            total += _profile(block, y, eta, block.intercepts[r])
            for a in range(m):
                row, slope = eta[a], block.at.gradient[a]
                for i in range(len(row)):
                    row[i] = y.weights[i] * slope[i]
            first += m
    for j in range(len(f.rows)):
        for c in range(d):
            wanted = needed[j * d + c]
            gradient[j * d + c] = dot(f.scores[c], f.values[f.rows[j]]) if wanted else 0.0
    return total
