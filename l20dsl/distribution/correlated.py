"""The joint density and draws of correlated normal responses, which lie along the last axis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.dtypes import Floats
from l20dsl.errors import DataError


def logpdf(y: ArrayLike, mean: ArrayLike, constants: Mapping[str, Any] | None) -> Floats:
    """Return the log-density of each row: −½·‖L⁻¹(y − mean)‖² − log det(√(2π)·L)."""
    residuals = np.atleast_1d(np.subtract(y, mean, dtype=np.float64))
    factor = _cholesky(constants or {}, residuals.shape[-1])
    squares = np.square(residuals @ np.linalg.inv(factor).T).sum(axis=-1)
    return -squares / 2 - np.log(np.sqrt(2 * np.pi) * np.diag(factor)).sum()


def sample(
    mean: ArrayLike, constants: Mapping[str, Any] | None, rng: np.random.Generator
) -> Floats:
    """Return a draw of each row."""
    mean = np.atleast_1d(np.asarray(mean, np.float64))
    return mean + rng.standard_normal(mean.shape) @ _cholesky(constants or {}, mean.shape[-1]).T


def _cholesky(constants: Mapping[str, Any], q: int) -> Floats:
    """Return L, where LLᵀ is the covariance. A fit's constants also hold its diagonal."""
    if constants.keys() - {"variance"} != {"covariance"}:
        raise DataError('correlated responses need constants={"covariance": ...}, and no others')
    matrix = np.asarray(constants["covariance"], np.float64)
    if matrix.shape != (q, q) or not np.allclose(matrix, matrix.T, atol=0):
        raise DataError(f"the covariance of {q} responses is a symmetric {q} x {q} matrix")
    if not np.allclose(constants.get("variance", np.diag(matrix)), np.diag(matrix), atol=0):
        raise DataError("the variance is not the diagonal of the covariance")
    try:
        return np.asarray(np.linalg.cholesky(matrix), np.float64)
    except np.linalg.LinAlgError:
        raise DataError("the covariance is not positive definite") from None
