"""The quadratic model of the loss at a solution, in a form that all families share.

Each response's curvature is written Wᵢ ≈ vᵢ·C, with C = L·Lᵀ its mean. That is exact for a scalar
family. In the coordinates Lᵀη the response is then a weighted least-squares problem with m
right-hand sides, and responses with the same weights form one *layer* that shares a Gram matrix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.pointwise import (
    BlockArrays,
    Pointwise,
    curvature_entry,
    evaluate,
    pointwise,
    response,
)
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import axpy, cholesky, copy, fill, product, weighted_dot, whiten
from l20dsl.engine.problem import MOST_LAYERS, Block, Problem
from l20dsl.engine.solution import Estimate, Solution


class Expansion(NamedTuple):
    """The model at one solution: r right-hand sides in L layers."""

    score: Floats  # (r, n): L⁻¹·gradient of each observation, unweighted
    coef: Floats  # (r, s): Lᵀ·coefficients
    weights: Floats  # (L, n): w·v
    ridge: Floats  # (L,)
    first: Ints  # (L + 1,): layer l has the right-hand sides first[l] : first[l + 1]
    uses: Bools  # (L, fixed columns)
    unit: Floats  # each response's L, flattened


@subroutine
def _convex_curvature(at: Pointwise, a: int, weights: Floats, total: float) -> float:
    """at.loss ← weights·W[a, a], with negative rows spread over the rest. Returns the sum."""
    curvature_entry(at.curvature, a, a, weights, at.loss)
    mean = negative = 0.0
    for i in range(len(weights)):
        mean, negative = mean + at.loss[i], negative + min(at.loss[i], 0.0)
    positive, mean = mean - negative, max(mean, -negative / 4)
    for i in range(len(weights) if negative else 0):
        share = max(at.loss[i], 0.0) / positive if positive else weights[i] / total
        at.loss[i] = share * mean
    return mean


@compiled
def _expand(
    block: BlockArrays,
    A: Floats,
    total: float,
    coef: Floats,
    scale: Floats,
    enters: Bools,
    at: Pointwise,
    factors: Floats,
    score: Floats,
    whitened: Floats,
    local: Floats,
) -> None:
    """Fill each response's factor L, score and whitened coefficients, and add its w·v to `local`.

    `local` has a row for each response, one row for their sum, or none for a constant curvature.
    """
    q, m, _ = coef.shape
    for r in range(q):
        y = response(block, r)
        evaluate(y, A, coef[r], at)
        L, weights, count = factors[r], y.weights, 0
        for a in range(m):
            count += enters[a]
        for a in range(m):
            for b in range(a + 1):
                mean = 0.0
                for k in range(1, len(at.curvature), 2):
                    mean += weighted_dot(at.curvature[k, a], weights, at.curvature[k + 1, b])
                L[a, b] = mean / total if enters[a] and enters[b] else 0.0
            mean = at.curvature[0, 0, 0] * total
            if len(local):
                mean = _convex_curvature(at, a, weights, total)
            L[a, a] = mean / total if enters[a] else 0.0
            if len(local) and L[a, a] > 0:
                axpy(1 / (L[a, a] * count), at.loss, local[r if len(local) > 1 else 0])
            copy(at.gradient[a], score[r, a])
        cholesky(L, m, 1e-10)
        root = math.sqrt(scale[r])
        for a in range(m):
            for b in range(a + 1):
                L[a, b] /= root
        whiten(L, score[r])
        for a in range(m):
            fill(whitened[r, a], 0.0)
            for b in range(a, m):
                L[b, a] *= scale[r]
                axpy(L[b, a], coef[r, b], whitened[r, a])


def expand_block(problem: Problem, block: Block, estimate: Estimate, A: Floats) -> Expansion:
    """Return the model of one block, at an estimate whose columns are A."""
    (q, m, s), n = estimate.coef.shape, A.shape[1]
    weights, total = problem.predictors.weights, problem.predictors.total
    factors = np.zeros((q, m, m))
    score: Floats = np.empty((q, m, n))
    coef: Floats = np.empty((q, m, s))
    local: Floats = np.zeros((0 if block.constant_curvature else q if q <= MOST_LAYERS else 1, n))
    given = A, total, estimate.coef, estimate.scale, block.enters[:, -1].copy()
    at = pointwise(block.kernel.rank, m, n)
    _expand(BlockArrays.of(block, estimate.terms), *given, at, factors, score, coef, local)
    score, coef = score.reshape(q * m, n), coef.reshape(q * m, s)

    if block.correlated:
        whitener = np.linalg.inv(np.linalg.cholesky(estimate.correlation))
        score, coef = product(whitener, score), whitener @ coef

    ridge, first = estimate.ridge, np.array([0, q * m])
    if block.constant_curvature and not ridge.any():
        uses = block.enters[:, :-1].copy()
        return Expansion(score, coef, weights[None], ridge[:1], first, uses, factors.ravel())
    if np.count_nonzero(ridge):
        ridge = ridge * m / (np.square(factors).sum(axis=(1, 2)) + 1e-300)
    if block.constant_curvature:
        local = weights[None] if (ridge == ridge[0]).all() else np.tile(weights, (q, 1))
    elif len(local) < q:
        local /= q
    if len(local) < q:
        ridge = np.median(ridge, keepdims=True)
    else:
        first = np.arange(0, q * m + 1, m)
    if m > 1:
        alive = factors.diagonal(axis1=1, axis2=2).ravel() > 0
        score, coef, first = score[alive], coef[alive], np.append(0, alive.cumsum())[first]
    uses = np.empty((len(local), problem.fixed), bool)
    uses[:] = block.enters[0, :-1] if m == 1 else block.enters[block.enters[:, -1], :-1].any(axis=0)
    # A partial likelihood has no intercept, but its model needs one to be free of η's level too.
    uses[:, : problem.intercept] |= block.coupled
    return Expansion(score, coef, local, ridge, first, uses, factors.ravel())


def expand(problem: Problem, solution: Solution, A: Floats) -> Expansion:
    """Return the model at a solution whose columns are A, for the blocks that the groups enter."""
    parts = [
        expand_block(problem, block, estimate, A)
        for block, estimate in zip(problem.blocks, solution.estimates, strict=True)
        if len(problem.blocks) == 1 or block.enters[:, -1].any()
    ]
    if len(parts) == 1:
        return parts[0]
    joined = Expansion(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
    sizes = np.concatenate([np.diff(part.first) for part in parts])
    return joined._replace(first=np.append(0, sizes.cumsum()))
