"""Where Newton's method starts."""

from __future__ import annotations

import numpy as np

from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.problem import Block, Estimate


def first_guess(block: Block, columns: Columns, ridge: float) -> Estimate:
    """Return a point on the fixed columns at which every row is inside the domain, if one is known."""
    start = Estimate.at_zero(block, len(columns.A), ridge)
    if columns.intercept:
        weights = block.weights.max(axis=0)
        start.coef[:, :, 0] = block.kernel.start(block.y, block.constants, weights)
        if block.offset.shape[2]:
            start.coef[:, :, 0] -= np.average(block.offset, 2, weights)
    return start
