"""The loss of a problem's solutions on rows that it did not see."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.pointwise import Pointwise, evaluate, pointwise
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import dot, weighted_sums
from l20dsl.engine.problem import Problem, Solution


@compiled
def _loss(
    address: int,
    A: Floats,
    weights: Floats,
    terms: Floats,
    offset: Floats,
    coef: Floats,
    scale: Floats,
    at: Pointwise,
) -> float:
    total = 0.0
    for r in range(len(coef)):
        evaluate(address, A, terms[r], offset[r if len(offset) > 1 else 0], coef[r], at)
        total += scale[r] * dot(at.loss, weights)
    return total


def held_out_losses(problem: Problem, solutions: Sequence[Solution], held_out: Problem) -> Floats:
    """Return each solution's mean −loglik on the same problem posed on other rows."""
    fitted, weights = problem.predictors, held_out.predictors.weights
    supports = [problem.columns(solution.support) for solution in solutions]
    columns = np.unique(np.concatenate(supports))
    values = np.ones((len(columns) + 1, len(weights)))
    fitted.design.gather(columns, held_out.predictors.rows, values[:-1])
    values[:-1] -= fitted.centre[columns, None]
    values[:-1] /= fitted.scale[columns, None]
    rows = [[-1] * problem.intercept + columns.searchsorted(used).tolist() for used in supports]

    losses, total = np.zeros(len(solutions)), held_out.predictors.total
    for b, block in enumerate(held_out.blocks):
        at, constants = pointwise(block.kernel.rank, block.m, len(weights)), block.constants.copy()
        for i, solution in enumerate(solutions):
            e = solution.estimates[b]
            if i == 0 or (block.unknown and not block.scaled):
                for place, *_ in block.unknown:
                    constants[:, place] = e.constants[:, place, :1]
                terms, base = block.kernel.prepare(block.y, constants)
                fixed = weighted_sums(base, weights).sum()
            A, address = values.take(rows[i], axis=0), block.kernel.address
            losses[i] += fixed + _loss(
                address, A, weights, terms, block.offset, e.coef, e.scale, at
            )
            if block.scaled:
                losses[i] -= total / 2 * np.log(e.scale).sum()
    return losses / total
