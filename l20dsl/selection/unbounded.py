"""Columns that make a likelihood unbounded, and so would win any search.

A column that marks a single row lets a density with several parameters, such as the beta or a
normal with a modelled variance, close in on that row's y. Like a constant column, it is left out.
"""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Ints
from l20dsl.engine.problem import Problem
from l20dsl.engine.solution import SEPARATED, Solution
from l20dsl.selection.report import Reporter

_CELLS = 1 << 22  # of X, gathered at a time


class UnboundedError(Exception):
    """The search has met such a column, and must start again without them."""


def has_collapsed(reporter: Reporter, solution: Solution) -> bool:
    """Return whether a fit ran off along a column that marks a single row."""
    problem = reporter.working.problem
    parts = zip(reporter.regression.observed, problem.blocks, solution.estimates, strict=True)
    ran_off = any(
        block.m > 1
        and (estimate.status >= SEPARATED).any()
        and not all(support.discrete for support in responses.family.declaration.supports)
        for responses, block, estimate in parts
    )
    return ran_off and len(_marking(problem, solution.support)) > 0


def markers(problem: Problem) -> Ints:
    """Return every candidate column that marks a single row."""
    count, step = len(problem.groups), 1 + _CELLS // problem.predictors.n
    batches = (tuple(range(first, min(first + step, count))) for first in range(0, count, step))
    return np.concatenate([_marking(problem, batch) for batch in batches])


def _marking(problem: Problem, groups: tuple[int, ...]) -> Ints:
    """Return those of these groups' columns that stand alone, and differ in one row only."""
    columns = problem.groups.columns_of(tuple(g for g in groups if problem.groups.sizes[g] == 1))
    values = problem.predictors.gather(columns)
    differing = np.count_nonzero(values != values[:, :1], axis=1)
    lone_first = (values[:, 1:] == values[:, -1:]).all(axis=1) & (differing > 0)
    return columns[(differing == 1) | lone_first]
