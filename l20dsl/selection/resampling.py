"""Cross-validation and stability selection. A fold is a set of weights, so X is never split."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.holdout import held_out_losses
from l20dsl.engine.problem import Subset
from l20dsl.results.path import CrossValidation, Stability
from l20dsl.selection import solvers
from l20dsl.selection.folds import shuffled, splits, strata
from l20dsl.selection.options import Options, whole_number
from l20dsl.selection.parallel import in_parallel
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.regression import Regression
from l20dsl.selection.runs import F, Wrap, run_path, solve


def run_cross_validation(
    regression: Regression,
    options: Options,
    folds: Any,
    k_max: int | None,
    n_jobs: int | None,
    wrap: Wrap[F],
) -> CrossValidation[F]:
    """Score a path on held-out rows, selecting afresh in each fold."""
    parts = splits(regression, folds, options.seed)
    path = run_path(regression, options, k_max, wrap)
    shared = regression, options, len(path) - 1, path.penalties
    tasks = [(*shared, *split) for split in parts]
    work = math.prod(regression.design.shape) * len(path)
    scores = np.array(in_parallel(_fold_losses, tasks, n_jobs, "folds", work))
    return CrossValidation(
        path, scores, np.array([test @ regression.sampling.mass for _, test in parts])
    )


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


def _fold_losses(
    regression: Regression,
    options: Options,
    k_max: int,
    penalties: Penalties,
    train: Floats,
    test: Floats,
) -> Floats:
    """Return the mean held-out −loglik at each step of the path."""
    follow = partial(solvers.answers, k_max=k_max, penalties=penalties)
    fold, rest = regression.split(train, test)
    reporter, (answers, _) = solve(fold, options, follow)
    held_out, _ = rest.pose()
    return held_out_losses(
        reporter.working.problem, [found.solution for found in answers], held_out
    )
