"""The loss of fits on rows that they did not see."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.dispersion import copula, standardised_residuals
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.problem import Block, Problem, Solution


def row_losses(block: Block, eta: Floats) -> Floats:
    """Return −loglik, (q, n), at the block's constants and at η, (q, m, n), offset included.

    It is 0 where a response is missing, and +inf outside the domain.
    """
    terms, base = block.kernel.prepare(block.y, block.constants)
    loss = evaluate_block(block, terms, np.array(eta, order="C"))[0]
    if block.correlation is not None:
        z = standardised_residuals(block, terms, np.array(eta, order="C"))
        loss += copula(block.correlation, z) / block.q
    return np.where(block.weights > 0, loss + base, 0.0)


def held_out_blocks(
    problem: Problem, solutions: Sequence[Solution], held_out: Problem
) -> Iterator[list[tuple[Block, Floats]]]:
    """Yield for each solution the blocks of `held_out` at its constants, each with its η."""
    fitted, other = problem.predictors, held_out.predictors
    supports = [problem.columns(solution.support) for solution in solutions]
    columns = np.unique(np.concatenate(supports))
    values = np.ones((len(columns) + 1, other.n))
    other.design.gather(columns, other.rows, values[:-1])
    values[:-1] -= fitted.centre[columns, None]
    values[:-1] /= fitted.scale[columns, None]
    for solution, used in zip(solutions, supports, strict=True):
        A = values[[-1] * problem.intercept + columns.searchsorted(used).tolist()]
        blocks = []
        for trained, block, estimate in zip(
            problem.blocks, held_out.blocks, solution.estimates, strict=True
        ):
            constants, places = block.constants.copy(), [c.place for c in block.unknown]
            constants[:, places] = estimate.fitted_constants(trained)[:, places, :1]
            correlation = estimate.correlation if block.correlated else None
            blocks.append(
                (
                    replace(block, constants=constants, correlation=correlation),
                    block.etas(estimate.coef, A),
                )
            )
        yield blocks


def held_out_losses(problem: Problem, solutions: Sequence[Solution], held_out: Problem) -> Floats:
    """Return each solution's mean −loglik on the same problem posed on other rows."""
    totals = [
        sum(block.sums(row_losses(block, eta)).sum() for block, eta in blocks)
        for blocks in held_out_blocks(problem, solutions, held_out)
    ]
    return np.array(totals) / held_out.predictors.total
