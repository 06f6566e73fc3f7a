"""Compile the search in a second process, while the first derives a family and compiles Newton."""

import numpy as np

from l20dsl import cache
from l20dsl.engine.swap import gram, local_search
from l20dsl.engine.swap.condensing import Basis
from l20dsl.engine.swap.expansion import Expansion


def begin() -> None:
    """Start the rehearsal, unless the cache shows that it has been done."""
    cache.fill_elsewhere(rehearse, (gram.__name__, local_search.__name__))


def rehearse() -> None:
    """Search among two columns."""
    values, ones, none = np.eye(2), np.ones((1, 2)), np.empty(0, np.int64)
    uses, coef = np.empty((1, 0), bool), np.empty((1, 0))
    e = Expansion(ones, coef, ones, np.zeros(1), np.arange(2), uses, np.ones(1))
    t = gram.allocate(Basis(values, np.ones(2, np.int64), 1, {}, {}, none, e), 2, 0.0)
    gram.load(t, ones[0], e.score, e.coef, e.ridge, none, e.uses, 0)
    local_search.search(t, local_search.elite_pool(1, 1, 0), none, 1, 0, 0.0, 0, 0)
