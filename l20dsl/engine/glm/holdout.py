"""The loss of fits on rows that they did not see."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.designs.interface import Design
from l20dsl.engine.glm.dispersion import copula, standardised_residuals
from l20dsl.engine.glm.joint import constants_at
from l20dsl.engine.glm.pointwise import evaluate_block
from l20dsl.engine.linear import product
from l20dsl.engine.problem import Block, Problem
from l20dsl.engine.solution import Estimate, Solution

_MARGIN = 10.0  # of −loglik, which a right model's observation passes about once in 10⁵
_EXTREME = 2.0  # standard deviations of the predictions, from their mean
_ROUNDS = 5  # of setting wild observations aside, each of which can expose more


def row_losses(block: Block, eta: Floats) -> Floats:
    """Return −loglik, (q, n), at the block's constants and at η, (q, m, n), offset included.

    It is 0 where a response is missing, and +inf outside the domain.
    """
    terms, base = block.kernel.prepare(block.y, block.constants)
    loss = evaluate_block(block, terms, np.array(eta, order="C"))[0]
    if block.correlation is not None:
        z = standardised_residuals(block, terms, np.array(eta, order="C"))
        loss += copula(block.correlation, z) / block.q
    loss += base
    return np.where(block.weights > 0, loss, 0.0) if block.gaps else loss


def held_out_predictors(
    problem: Problem, solutions: Sequence[Solution], design: Design, rows: Ints
) -> list[Floats]:
    """Return each solution's η, (d, len(rows)), on these rows of a design, without offsets."""
    fitted, supports = problem.predictors, [problem.columns(s.support) for s in solutions]
    columns = np.unique(np.concatenate(supports))
    values = np.ones((len(columns) + 1, len(rows)))
    design.gather(columns, rows, values[:-1])
    values[:-1] -= fitted.centre[columns, None]
    values[:-1] /= fitted.scale[columns, None]
    return [
        product(stacked(s), values[[-1] * problem.intercept + columns.searchsorted(used).tolist()])
        for s, used in zip(solutions, supports, strict=True)
    ]


def stacked(solution: Solution) -> Floats:
    """Return all the blocks' coefficients, (d, s)."""
    return np.concatenate(
        [e.coef.reshape(math.prod(e.coef.shape[:2]), e.coef.shape[2]) for e in solution.estimates]
    )


def with_estimates(block: Block, constants: Floats) -> Block:
    """Return the block with its unknown constants taken from those of a fit on other rows."""
    own, places = block.constants.copy(), [c.place for c in block.unknown]
    own[:, places] = constants[:, places, :1]
    return replace(block, constants=own)


class HeldOut:
    """A block of held-out rows, which scores the predictions of fits that did not see them.

    Unknown constants are estimated from the predictions' own errors. Those of the training rows
    would punish every good fit for its confidence.

    So that one extrapolation cannot decide alone, a loss has a ceiling, above which it is cut off
    and has no say in the constants. It lies a margin above the empty fit's worst. A variance is
    swamped by far less, so if `robust`, an error in a row of extreme predictions counts as three
    standard deviations at most.
    """

    def __init__(
        self, block: Block, empty: Estimate, eta: Floats, confined: bool, robust: bool
    ) -> None:
        """`empty` is the empty fit on the same responses, and `eta` the empty fits' predictions.

        `confined` says that η has a domain, outside which a loss stays +inf.
        """
        self.block, self._confined = with_estimates(block, empty.constants), confined
        self._robust = robust and block.dispersion_only and not block.correlated
        self._start = replace(Estimate.at_zero(self.block, 0, 0.0), edge=empty.edge)
        self._empty = self._without(np.zeros(0, bool), eta := self._with_offset(eta))
        losses = row_losses(self._empty, eta)
        counted = np.isfinite(losses) & (block.weights > 0)
        self._ceiling = _MARGIN + losses.max(axis=1, keepdims=True, where=counted, initial=-np.inf)
        self._ceiling[~counted.any(axis=1)] = np.inf

    def calibrated(self, eta: Floats) -> Block:
        """Return the block at the constants that suit the errors of η, (q·m, n)."""
        block, ceiling, left_out = self._empty, self._ceiling, np.empty(0, bool)
        shifted = self._with_offset(eta)
        for _ in range(_ROUNDS if block.unknown else 0):
            wild = ~(row_losses(block, shifted) <= ceiling) & (block.weights > 0)
            if np.array_equal(wild, left_out):
                break
            block, left_out = self._without(wild, shifted), wild
            ceiling = self._ceiling_at(block, eta)
        return block

    def losses(self, calibrated: Block, eta: Floats) -> Floats:
        """Return each row's bounded and weighted loss, summed over the responses."""
        losses, weights = row_losses(calibrated, self._with_offset(eta)), self.block.weights
        inside = losses != np.inf if self._confined else True
        np.fmin(losses, self._ceiling_at(calibrated, eta), losses, where=inside)
        return np.einsum("qn,qn->n", losses, weights)

    def _ceiling_at(self, block: Block, eta: Floats) -> Floats:
        if not self._robust:
            return self._ceiling
        squares = np.square(eta - eta.mean(axis=1, keepdims=True))
        extreme = (squares > _EXTREME**2 * squares.mean(axis=1, keepdims=True)).any(axis=0)
        exact = block.kernel.prepare(block.y, block.constants)[1]  # the loss at no error
        return np.minimum(self._ceiling, np.where(extreme, exact + 3**2 / 2, np.inf))

    def _with_offset(self, eta: Floats) -> Floats:
        block, eta = self.block, eta.reshape(self.block.q, self.block.m, -1)
        return eta + block.offset if block.offset.shape[2] else eta

    def _without(self, wild: Bools, eta: Floats) -> Block:
        """Return the block at the constants that suit all but the wild observations."""
        block = tame = self.block
        if not block.unknown:
            return block
        if wild.any():
            weights = block.weights * ~(wild.any(axis=0) if block.correlated else wild)
            if not weights.any(axis=1).all():
                return self._empty
            tame, eta = replace(block, weights=weights), np.where(wild[:, None], 0.0, eta)
        estimate = constants_at(tame, self._start, eta)
        correlation = estimate.correlation if block.correlated else None
        return replace(block, constants=estimate.fitted_constants(tame), correlation=correlation)
