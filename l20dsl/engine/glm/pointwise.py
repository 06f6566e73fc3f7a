"""A kernel's values at each observation, reached from compiled code through its address."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from l20dsl.compiler.jit import intrinsic
from l20dsl.dtypes import Floats
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import combine, copy, fill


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


@intrinsic
def _call(
    context: Any, address: Any, n: Any, m: Any, a: Any, b: Any, c: Any, d: Any, e: Any
) -> Any:
    """Call the C function of `Kernel.address` on five arrays."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = zip(signature.args[3:], values[3:], strict=True)
        data = [context.make_array(kind)(context, builder, value).data for kind, value in arrays]
        arguments = [*values[1:3], *data]
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), arguments)

    return types.none(types.int64, types.int64, types.int64, a, b, c, d, e), generate


@subroutine
def evaluate(
    address: int, A: Floats, terms: Floats, offset: Floats, coef: Floats, at: Pointwise
) -> None:
    """Run the kernel at η = offset + coef·A. An empty offset is zero."""
    m, n = at.eta.shape
    for a in range(m):
        fill(at.eta[a], 0.0)
        copy(offset[a], at.eta[a])
    combine(coef, A, at.eta)
    _call(address, n, m, at.eta, terms, at.loss, at.gradient, at.curvature)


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
def bend(A: Floats, change: Floats, at: Pointwise) -> None:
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
