"""A family as a probability distribution: its density, mean and draws, and the check of its φ.

The functions here take a `Declaration`, η as (m, n), y as (columns, n), and the constants in their
declared order as (c, n) or (c, 1). A row whose η is outside the domain is a `DataError`.
"""

from l20dsl.distribution.likelihood import cdf, logpdf
from l20dsl.distribution.means import mean
from l20dsl.distribution.sampling import sample

__all__ = ["cdf", "logpdf", "mean", "sample"]
