"""A family as a probability distribution: its density, tails, mean and draws, and their check.

The functions here take a `Declaration`, η as (m, n), y as (columns, n), and the constants in their
declared order as (c, n) or (c, 1). A row whose η is outside the domain is a `DataError`.
"""

from l20dsl.distribution.acceptance import checked_kernel
from l20dsl.distribution.density import logpdf
from l20dsl.distribution.line import cdf, quantile, survival, tails
from l20dsl.distribution.means import mean, prediction
from l20dsl.distribution.members import require_inside
from l20dsl.distribution.sampling import sample

__all__ = [
    "cdf",
    "checked_kernel",
    "logpdf",
    "mean",
    "prediction",
    "quantile",
    "require_inside",
    "sample",
    "survival",
    "tails",
]
