"""The objective as weighted least squares.

It is the objective's quadratic model at a solution. If every loss is quadratic, its value on any
subset is a lower bound. Otherwise it only orders the candidates and says which bounds to try.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.exact.framework.goal import Goal
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Estimate, Solution
from l20dsl.engine.swap.expansion import expand

_FAINTEST = 1e-12  # curvature below this share of the mean is raised to it, in a guide


class Layer(NamedTuple):
    """Targets that share their weights, with the loss ‖targets − B·A·diag(root)‖² + ridge·‖B‖²."""

    root: Floats  # (n,)
    targets: Floats  # (r, n)
    units: Floats  # (r,): B's size for a coefficient of 1, if the layer is exact
    ridge: float
    uses: Bools  # (fixed columns,)
    floor: Floats  # (r,): see `floors`
    half_n: Floats  # (r,)
    constant: float  # what the responses' objective has besides this loss and their base
    exact: bool


def floors(block: Block, estimate: Estimate) -> Floats:
    """Return each response's scaled loss at the least dispersion, or 0 if none is estimated."""
    if not block.dispersion_only:
        return np.zeros(block.q)
    return block.totals / 2 * estimate.scale / estimate.largest_scale


def layers_at(goal: Goal, solution: Solution) -> list[Layer]:
    """Return the model at a solution."""
    problem, A, layers = goal.problem, goal.refitter.working.matrix(solution.support), []
    weights, slopes = problem.predictors.weights, slice(int(problem.intercept), None)
    for block, estimate in goal.searched(solution):
        # With a dispersion the ridge's weight varies by subset, and only leaving it out is safe.
        held = replace(
            estimate, ridge=np.full(block.q, 0.0 if block.dispersion_only else goal.ridge)
        )
        e = expand(replace(problem, blocks=(block,)), replace(solution, estimates=(held,)), A)
        count = len(e.weights)
        exact = block.kernel.quadratic and (block.constant_curvature or count == block.q)
        floor = floors(block, estimate)
        loss = (estimate.scale * estimate.loss).reshape(count, -1).sum(axis=1)
        for layer, local in enumerate(e.weights):
            at = slice(e.first[layer], e.first[layer + 1])
            root = np.sqrt((local if exact else np.maximum(local, _FAINTEST * weights)) / 2)
            residual = -e.score[at] * weights / (2 * np.where(root > 0, root, 1))
            # The intercept's share is left out: it is in every fit, and may be huge.
            fitted = np.einsum("cj,jn->cn", e.coef[at, slopes], A[slopes]) * root
            layers.append(
                Layer(
                    root,
                    fitted + residual,
                    e.unit[at],
                    float(e.ridge[layer]) / 2,
                    e.uses[layer],
                    floor[at] if block.dispersion_only else np.zeros(len(residual)),
                    block.totals[at] / 2
                    if block.dispersion_only
                    else np.full(len(residual), weights.sum() / 2),
                    0.0 if exact else float(loss[layer] - np.square(residual).sum()),
                    exact,
                )
            )
    return layers
