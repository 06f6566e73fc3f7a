"""A kernel's values at each observation, reached from compiled code through its address."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import combine, copy, fill
from l20dsl.engine.problem import Block
from l20dsl.pointers import invoke


class BlockArrays(NamedTuple):
    """A block as compiled code takes it."""

    address: int  # of the kernel
    terms: Floats  # (q, t, n)
    offset: Floats  # (q or 1, m, n or 0)
    weights: Floats  # (q or 1, n)
    gaps: bool  # whether some weight is 0

    @classmethod
    def of(cls, block: Block, terms: Floats) -> BlockArrays:
        return cls(block.kernel.address, terms, block.offset, block.weights, block.gaps)


class ResponseArrays(NamedTuple):
    """One response of `BlockArrays`."""

    address: int
    terms: Floats
    offset: Floats
    weights: Floats
    gaps: bool


@subroutine
def response(block: BlockArrays, r: int) -> ResponseArrays:
    """Return response r."""
    shift = block.offset[r if len(block.offset) > 1 else 0]
    weights = block.weights[r if len(block.weights) > 1 else 0]
    return ResponseArrays(block.address, block.terms[r], shift, weights, block.gaps)


class Pointwise(NamedTuple):
    """The kernel's input and outputs for one response, unweighted."""

    eta: Floats  # (m, n)
    loss: Floats  # (n,)
    gradient: Floats  # (m, n)
    curvature: Floats  # (1 + 2·rank, m, n)


def pointwise(rank: int, m: int, n: int) -> Pointwise:
    """Allocate the buffers."""
    return Pointwise(
        np.empty((m, n)), np.empty(n), np.empty((m, n)), np.empty((1 + 2 * rank, m, n))
    )


@subroutine
def run_kernel(y: ResponseArrays, terms: Floats, at: Pointwise) -> None:
    """Run the kernel at `at.eta`. All outputs are 0 where the response is missing."""
    m, n = at.eta.shape
    arrays = at.eta.ctypes, terms.ctypes, at.loss.ctypes, at.gradient.ctypes, at.curvature.ctypes
    invoke(y.address, n, m, arrays)
    for i in range(n if y.gaps else 0):
        if not y.weights[i]:
            at.loss[i] = 0.0
            for a in range(m):
                at.gradient[a, i] = 0.0
                for k in range(len(at.curvature)):
                    at.curvature[k, a, i] = 0.0


@subroutine
def predict(y: ResponseArrays, A: Floats, coef: Floats, at: Pointwise) -> None:
    """at.eta ← offset + coef·A. An empty offset is zero."""
    for a in range(len(at.eta)):
        fill(at.eta[a], 0.0)
        copy(y.offset[a], at.eta[a])
    combine(coef, A, at.eta)


@subroutine
def evaluate(y: ResponseArrays, A: Floats, coef: Floats, at: Pointwise) -> None:
    """Run the kernel at η = offset + coef·A."""
    predict(y, A, coef, at)
    run_kernel(y, y.terms, at)


@subroutine
def curvature_entry(curvature: Floats, a: int, b: int, weights: Floats, out: Floats) -> None:
    """out ← weights·W[a, b], for each observation."""
    fill(out, 0.0)
    if a == b:
        copy(curvature[0, a], out)
    for r in range(1, len(curvature), 2):
        u, v = curvature[r, a], curvature[r + 1, b]
        for i in range(len(out)):
            out[i] += u[i] * v[i]
    for i in range(len(out)):
        out[i] *= weights[i]


@subroutine
def add_hessian_product(A: Floats, change: Floats, at: Pointwise) -> None:
    """at.gradient ← at.gradient + W·(change·A), at O(m) a row. Overwrites η and the loss."""
    eta, curvature, along = at.eta, at.curvature, at.loss
    for a in range(len(eta)):
        fill(eta[a], 0.0)
    combine(change, A, eta)
    for r in range(0, len(curvature), 2):
        fill(along, 0.0)
        for a in range(len(eta) if r else 0):
            v, x = curvature[r, a], eta[a]
            for i in range(len(x)):
                along[i] += v[i] * x[i]
        for a in range(len(eta)):
            u, x, out = curvature[max(r - 1, 0), a], along if r else eta[a], at.gradient[a]
            for i in range(len(x)):
                out[i] += u[i] * x[i]


@compiled
def _evaluate_block(block: BlockArrays, at: Pointwise, score: Floats, loss: Floats) -> float:
    m, trace = len(at.eta), 0.0
    for r in range(len(loss)):
        y, eta = response(block, r), score[r]
        for a in range(m):
            copy(eta[a], at.eta[a])
        run_kernel(y, y.terms, at)
        copy(at.loss, loss[r])
        for a in range(m):
            copy(at.gradient[a], eta[a])
            curvature_entry(at.curvature, a, a, y.weights, at.loss)
            for i in range(len(at.loss)):
                trace += abs(at.loss[i])
    return trace


def evaluate_block(block: Block, terms: Floats, eta: Floats) -> tuple[Floats, float]:
    """Run the kernel for every response at η, (q, m, n), and overwrite that with the gradient.

    Returns the loss, (q, n), and the weighted sum of the curvature's traces.
    """
    q, m, n = eta.shape
    loss, at = np.empty((q, n)), pointwise(block.kernel.rank, m, n)
    return loss, _evaluate_block(BlockArrays.of(block, terms), at, eta, loss)
