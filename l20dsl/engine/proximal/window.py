"""The columns that an iteration can use, gathered from X: the fixed ones, then some groups."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.glm.coefficients import COLLINEAR
from l20dsl.engine.linear import gram, orthonormalise
from l20dsl.engine.problem import Problem, Solution, Subset


class Window:
    """`A`, (w, n), holds the columns of `groups`, which ascend, after the fixed ones.

    Coefficients on a window are (d, w), with a row for each column of η, block after block.
    `enters`, of that shape, says which of them exist.
    """

    def __init__(self, problem: Problem, groups: Ints, A: Floats) -> None:
        self.problem, self.groups, self.A, self.fixed = problem, groups, A, problem.fixed
        self.sizes = problem.groups.sizes[groups]
        self.enters = np.concatenate(
            [np.tile(b.entering(len(A)), (b.q, 1)) for b in problem.blocks]
        )
        self._owner = np.repeat(np.arange(len(groups)), self.sizes)

    def total(self, values: Floats) -> Floats:
        """Sum a value for each column over each group."""
        return np.asarray(np.bincount(self._owner, values[self.fixed :], len(self.groups)), float)

    def each(self, values: NDArray[Any], fixed: float) -> NDArray[Any]:
        """Give each column its group's value, and the fixed columns this one."""
        out = np.full(len(self.A), fixed, values.dtype)
        out[self.fixed :] = values[self._owner]
        return out

    def columns(self, active: Bools) -> Ints:
        """Return the places of the fixed columns and of these groups' columns."""
        return self.each(active, True).nonzero()[0]

    def support(self, active: Bools) -> Subset:
        """Return the problem's numbers for these groups."""
        return tuple(self.groups[active].tolist())

    def place(self, solution: Solution) -> Floats:
        """Return a solution's coefficients on the window, which must hold its groups."""
        active = np.zeros(len(self.groups), bool)
        active[self.groups.searchsorted(solution.support)] = True
        coef = np.zeros(self.enters.shape)
        coef[:, self.columns(active)] = np.concatenate(
            [row for e in solution.estimates for row in e.coef]
        )
        return coef

    def independent(self, active: Bools) -> Bools:
        """Return the active groups, less those that the columns before them already span.

        Under a ridge such a group still lowers the objective, so it stays.
        """
        if self.problem.ridge:
            return active
        columns = self.columns(active)
        factor, alive = np.empty((len(columns), len(columns))), np.zeros(len(self.A))
        orthonormalise(self.A[columns], self.problem.predictors.weights, factor, COLLINEAR)
        alive[columns] = factor.diagonal()
        return self.total(alive) > 0

    def correlations(self, columns: Ints) -> Floats:
        """Return the weighted mean products of these columns, on and below the diagonal."""
        predictors, products = self.problem.predictors, np.zeros((len(columns), len(columns)))
        gram(self.A[columns], predictors.weights, products)
        return np.tril(products) / predictors.total

    @cached_property
    def squared_norm(self) -> float:
        """‖A‖₂² under the weights, which is at most that of X with its intercept."""
        largest = np.linalg.eigvalsh(self.correlations(np.arange(len(self.A))))[-1]
        return float(largest) * self.problem.predictors.total
