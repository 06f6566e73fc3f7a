"""A response's scores and information, in its coefficients and its estimated constants."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm import constants
from l20dsl.engine.glm.pointwise import BlockArrays, Pointwise, evaluate, pointwise, response
from l20dsl.engine.jit import compiled
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate

_WIDTH = 1e-5  # of a difference in η, in one observation's standard errors


class Information(NamedTuple):
    """Derivatives of −loglik at each observation, as if its weight were 1; 0 where it is missing.

    They are in η's m components and then in the u unknown constants, each on the scale of
    `constants.to_line`.
    """

    score: Floats  # (m + u, n)
    curvature: Floats  # in η, as a kernel gives it: (1 + 2·rank, m, n)
    mixed: Floats  # (u, m, n)
    second: Floats  # (u, u, n)
    along: Callable[[Floats], tuple[Floats, Floats]] | None = None  # for coupled rows: see `_along`

    def scores(self, A: Floats) -> Floats:
        """Return the rows' scores in the coefficients on A and the constants, (m·s + u, n)."""
        if self.along:
            return self.along(A)[0]
        m = self.curvature.shape[1]
        return np.vstack(((self.score[:m, None] * A).reshape(-1, A.shape[1]), self.score[m:]))

    def in_eta(self, rows: Ints | slice) -> Floats:
        """Return the Hessian in η at these observations, (len(rows), m, m)."""
        W = self.curvature[:, :, rows]
        return W[1::2].T @ W[2::2].T.transpose(0, 2, 1) + W[0].T[:, None] * np.eye(W.shape[1])

    def summed(self, weights: Floats, A: Floats) -> Floats:
        """Return the Hessian in the coefficients on A, by component, and then the constants."""
        if self.along:
            H = (self.along(A)[1] * weights) @ A.T
            return (H + H.T) / 2
        (u, m, _), s, W = self.mixed.shape, len(A), self.curvature
        H = np.zeros((m * s + u, m * s + u))
        for a in range(m):
            own = slice(a * s, (a + 1) * s)
            row = np.einsum("rn,rbn->bn", W[1::2, a], W[2::2, : a + 1])
            row[a] += W[0, a]
            H[own, : own.stop] = (
                A @ ((row * weights)[:, None] * A).reshape(own.stop, -1).T if s else 0
            )
            H[m * s :, own] = (self.mixed[:, a] * weights) @ A.T
        H[m * s :, m * s :] = self.second @ weights
        return np.tril(H) + np.tril(H, -1).T


@compiled
def _differentiate(
    block: BlockArrays, A: Floats, coef: Floats, x: constants.Unknowns | None, at: Pointwise
) -> None:
    y = response(block, 0)
    if x is not None:
        constants.move(x, 0, y, 0.0)
    evaluate(y, A, coef, at)
    if x is not None:
        constants.differentiate(x, 0, y, at)


def information(
    block: Block, estimate: Estimate, r: int, A: Floats, *, observed: bool, held: bool = False
) -> Information:
    """Return response r's derivatives at an estimate whose columns are A.

    Unless `observed`, the curvature in η is the kernel's own: the Fisher information, if it has
    that. With `held`, the constants count as known.
    """
    one, own, (m, s) = (
        block.part(slice(r, r + 1)),
        estimate.part(slice(r, r + 1)),
        estimate.coef.shape[1:],
    )
    n, x, terms, scale = A.shape[1], None, own.terms, own.scale[0]
    if block.unknown and not held:
        terms, scale = np.empty_like(terms), 1.0
        x = constants.unknowns(one, block.unknown, own.fitted_constants(block), terms, s)
    at = pointwise(block.kernel.rank, m, n)
    _differentiate(BlockArrays.of(one, terms), A, own.coef[0], x, at)
    curvature, none = at.curvature, (np.empty((0, m, n)), np.empty((0, 0, n)))
    if block.coupled:
        return Information(at.gradient, curvature, *none, partial(_along, one, terms[0], at.eta))
    if observed and not block.kernel.observed:
        curvature = _observed(one, terms[0], at)
    if x is None:
        return Information(scale * at.gradient, scale * curvature, *none)
    second = x.second + (x.second * np.tri(len(x.second), k=-1)[:, :, None]).transpose(1, 0, 2)
    return Information(np.vstack((at.gradient, x.first)), curvature, x.mixed, second)


def _along(one: Block, terms: Floats, eta: Floats, A: Floats) -> tuple[Floats, Floats]:
    """Return the derivatives, each (s, n), of the rows' losses and gradients along A's rows."""
    losses, gradients = np.zeros((2, *A.shape))
    for j, column in enumerate(A):
        up, down = (one.kernel.evaluate(eta + h * column, terms) for h in (_WIDTH, -_WIDTH))
        if np.ptp(column):
            losses[j], gradients[j] = up[0] - down[0], up[1][0] - down[1][0]
    return losses * (one.weights > 0) / (2 * _WIDTH), gradients / (2 * _WIDTH)


def _observed(one: Block, terms: Floats, at: Pointwise) -> Floats:
    """Return the observed Hessian in η, by central differences of the kernel's gradient."""
    (m, n), W = at.eta.shape, at.curvature
    diagonal = np.abs(W[0] + (W[1::2] * W[2::2]).sum(axis=0))
    widths = _WIDTH / np.sqrt(
        np.maximum(diagonal, diagonal.mean(axis=1, keepdims=True)) + 1e-4 * _WIDTH
    )
    curvature = np.zeros((1 + 2 * m, m, n))
    for a, axis in enumerate(np.eye(m)[:, :, None]):
        (up, ahead, _), (down, behind, _) = (
            one.kernel.evaluate(at.eta + sign * axis * widths, terms) for sign in (1, -1)
        )
        with np.errstate(invalid="ignore"):
            inside, row = (
                np.isfinite(up + down) & (one.weights[0] > 0),
                (ahead - behind) / (2 * widths[a]),
            )
        expected = axis * W[0] + np.einsum("rn,rbn->bn", W[1::2, a], W[2::2])
        curvature[1 + 2 * a], curvature[2 + 2 * a] = axis, np.where(inside, row, expected)
    return curvature if m > 1 else curvature[2:]
