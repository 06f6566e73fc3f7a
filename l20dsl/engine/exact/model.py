"""The least-squares problem at the root of the tree.

It is the objective's quadratic model at a solution. If every loss is quadratic, its value on any
subset is a lower bound. Otherwise it only orders the candidates and says which bounds to try.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.clock import Clock
from l20dsl.engine.exact.qr.factors import Root
from l20dsl.engine.glm.coefficients import penalised_loss
from l20dsl.engine.problem import Block, Estimate, Problem, Solution
from l20dsl.engine.swap.expansion import expand

_CHUNK_WORK = 1 << 29  # multiply-adds of one QR factorisation, between looks at the clock
_FAINTEST = 1e-12  # curvature below this share of the mean is raised to it, in a guide


class Layer(NamedTuple):
    """Targets that share their weights, with the loss ‖targets − B·A·diag(root)‖² + ridge·‖B‖²."""

    root: Floats  # (n,)
    targets: Floats  # (r, n)
    ridge: float
    uses: Bools  # (fixed columns,)
    floor: Floats  # (r,): see `factors.profiled`
    half_n: Floats  # (r,)
    constant: float  # what the responses' objective has besides this loss and their base
    exact: bool


def searched(problem: Problem, solution: Solution) -> list[tuple[Block, Estimate]]:
    """Return the blocks that the groups enter, with their estimates."""
    pairs = zip(problem.blocks, solution.estimates, strict=True)
    return [(block, estimate) for block, estimate in pairs if block.enters[:, -1].any()]


def floors(block: Block, estimate: Estimate) -> Floats:
    """Return each response's scaled loss at the least dispersion, or 0 if none is estimated."""
    if not block.scaled:
        return np.zeros(block.q)
    return block.totals / 2 * estimate.scale / estimate.largest_scale


def settled(problem: Problem, solution: Solution) -> float:
    """Return the part of the objective that no choice of groups changes."""
    total = 0.0
    for block, estimate in zip(problem.blocks, solution.estimates, strict=True):
        total += estimate.base.sum()
        if not block.enters[:, -1].any():
            total += (penalised_loss(estimate, problem.intercept) - estimate.slack).sum()
    return float(total)


def layers(problem: Problem, ridge: float, solution: Solution, A: Floats) -> Iterator[Layer]:
    """Yield the model at a solution whose columns are A."""
    weights, slopes = problem.predictors.weights, slice(int(problem.intercept), None)
    for block, estimate in searched(problem, solution):
        # With a dispersion the ridge's weight varies by subset, and only leaving it out is safe.
        held = replace(estimate, ridge=np.full(block.q, 0.0 if block.scaled else ridge))
        e = expand(replace(problem, blocks=(block,)), replace(solution, estimates=(held,)), A)
        count = len(e.weights)
        exact = block.kernel.quadratic and (block.steady or count == block.q)
        floor = floors(block, estimate)
        loss = (estimate.scale * estimate.loss).reshape(count, -1).sum(axis=1)
        for layer, local in enumerate(e.weights):
            at = slice(e.first[layer], e.first[layer + 1])
            root = np.sqrt((local if exact else np.maximum(local, _FAINTEST * weights)) / 2)
            residual = -e.score[at] * weights / (2 * np.where(root > 0, root, 1))
            # The intercept's share is left out: it is in every fit, and may be huge.
            fitted = np.einsum("cj,jn->cn", e.coef[at, slopes], A[slopes]) * root
            yield Layer(
                root,
                fitted + residual,
                float(e.ridge[layer]) / 2,
                e.uses[layer],
                floor[at] if block.scaled else np.zeros(len(residual)),
                block.totals[at] / 2 if block.scaled else np.full(len(residual), weights.sum() / 2),
                0.0 if exact else float(loss[layer] - np.square(residual).sum()),
                exact,
            )


def rows(parts: list[Layer], w: int) -> int:
    """Return how many rows the model has on w columns."""
    return w if any(part.ridge for part in parts) else min(len(parts[0].root), w)


def compress(
    problem: Problem, parts: list[Layer], values: Floats, constant: float, clock: Clock
) -> Root | None:
    """Reduce the layers to at most w rows by QR, for all of the problem's columns, (w, n).

    Returns None if time runs out first.
    """
    w, n = values.shape
    height = rows(parts, w)
    first = np.cumsum([0, *(len(part.targets) for part in parts)])
    X, Y = np.zeros((len(parts), w, height)), np.zeros((first[-1], height))
    tail, step = np.zeros(len(Y)), max(height, _CHUNK_WORK // (w * height))
    for layer, part in enumerate(parts):
        at = slice(first[layer], first[layer + 1])
        used = np.append(part.uses, np.ones(w - problem.fixed))
        R = np.diag(used)[int(problem.intercept) :] * part.ridge**0.5 if part.ridge else X[0].T[:0]
        Z = np.zeros((len(R), len(part.targets)))
        for lo in range(0, n, step):
            if (layer or lo) and clock.expired():
                return None
            chunk = slice(lo, lo + step)
            Q, R = np.linalg.qr(np.vstack((R, (values[:, chunk] * part.root[chunk]).T * used)))
            targets = np.vstack((Z, part.targets[:, chunk].T))
            Z = Q.T @ targets
            tail[at] += np.square(targets - Q @ Z).sum(axis=0)
        X[layer, :, : len(R)], Y[at, : len(R)] = np.roll(R.T, -problem.fixed, axis=0), Z.T
    floor = np.concatenate([part.floor for part in parts])
    half_n = np.concatenate([part.half_n for part in parts])
    return Root(X, Y, tail, floor, half_n, first, constant + sum(part.constant for part in parts))
