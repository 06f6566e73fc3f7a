"""Stability selection. A subsample is a set of weights, so X is never split."""

from __future__ import annotations

import math

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.problem import Subset
from l20dsl.results.path import Stability
from l20dsl.selection import solvers
from l20dsl.selection.folds import shuffled, strata
from l20dsl.selection.options import Options, whole_number
from l20dsl.selection.parallel import in_parallel
from l20dsl.selection.regression import Regression
from l20dsl.selection.runs import solve


def run_stability(
    regression: Regression, options: Options, subsamples: int, n_jobs: int | None
) -> Stability:
    """Count how often each group is selected on random halves of the rows."""
    options.require_size()
    subsamples, rng = whole_number("subsamples", subsamples, 1), np.random.default_rng(options.seed)
    labels = strata(regression)
    halves = (shuffled(labels, regression.sampling, rng) % 2 == 0 for _ in range(subsamples))
    tasks = [(regression, options, half) for half in halves]
    counts = np.zeros(len(regression.groups))
    work = math.prod(regression.design.shape)
    for support in in_parallel(_selection, tasks, n_jobs, "subsamples", work):
        counts[list(support)] += 1
    return Stability(regression.group_names(range(len(counts))), counts / subsamples, subsamples)


def _selection(regression: Regression, options: Options, half: Floats) -> Subset:
    _, found = solve(regression.restricted(half), options, solvers.answer)
    return found.solution.support
