"""Compile the search in a second process, while the first derives a family and compiles Newton."""

import numpy as np

from l20dsl import jit
from l20dsl.engine import cross_products, predictors
from l20dsl.engine.designs.dense import Dense
from l20dsl.engine.problem import Groups, Problem
from l20dsl.engine.swap import gram, local_search, screening
from l20dsl.engine.swap.condensing import basis
from l20dsl.engine.swap.expansion import Expansion
from l20dsl.engine.working_set import WorkingSet

_MODULES = tuple(m.__name__ for m in (predictors, screening, cross_products, gram, local_search))


def begin() -> None:
    """Start the rehearsal, unless the cache shows that it has been done."""
    jit.compile_elsewhere(rehearse, _MODULES)


def rehearse() -> None:
    """Screen two columns and search among them, with no family."""
    ones, none, uses = np.ones((1, 2)), np.empty(0, np.int64), np.empty((1, 0), bool)
    X = predictors.Predictors(Dense(np.eye(2)), ones[0], None, centred=False)
    working = WorkingSet(Problem(X, (), none, Groups(np.arange(2), np.arange(3))))
    X.in_own_units(none, np.empty((1, 0)), none)
    screening.prospects(working.problem, ones, ones, thorough=False)
    e = Expansion(ones, np.empty((1, 0)), ones, np.zeros(1), np.arange(2), uses, np.ones(1))
    t = gram.allocate(basis(working, (), e), 2, 0.0)
    gram.load(t, ones[0], e.score, e.coef, e.ridge, none, e.uses, 0)
    local_search.search(t, local_search.elite_pool(1, 1, 0), none, 1, 0, 0.0, 0, 0)
