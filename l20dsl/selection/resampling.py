"""Cross-validation and stability selection. A fold is a set of weights, so X is never split."""

from __future__ import annotations

import math
import numbers
from functools import partial
from typing import Any

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.holdout import held_out_losses
from l20dsl.engine.problem import Subset
from l20dsl.errors import DataError
from l20dsl.results.path import CrossValidation, Stability
from l20dsl.selection import solvers
from l20dsl.selection.options import Options, whole_number
from l20dsl.selection.parallel import in_parallel
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.regression import Layout, Regression
from l20dsl.selection.runs import F, Wrap, path_and_layouts, solve


def run_cross_validation(
    regression: Regression,
    options: Options,
    folds: Any,
    k_max: int | None,
    n_jobs: int | None,
    wrap: Wrap[F],
) -> CrossValidation[F]:
    """Score a path on held-out rows, selecting afresh in each fold."""
    splits = _splits(regression, folds, options.seed)
    path, layouts = path_and_layouts(regression, options, k_max, wrap)
    shared = regression, options, layouts, len(path) - 1, path.penalties
    tasks = [(*shared, *split) for split in splits]
    work = math.prod(regression.design.shape) * len(path)
    scores = np.array(in_parallel(_fold_losses, tasks, n_jobs, "folds", work))
    return CrossValidation(
        path, scores, np.array([test @ regression.sampling.mass for _, test in splits])
    )


def run_stability(
    regression: Regression, options: Options, subsamples: int, n_jobs: int | None
) -> Stability:
    """Count how often each group is selected on random halves of the rows."""
    options.require_size()
    subsamples, rng = whole_number("subsamples", subsamples, 1), np.random.default_rng(options.seed)
    strata, layouts = _strata(regression)
    halves = (_deal(strata, 2, rng) == 0 for _ in range(subsamples))
    tasks = [(regression, options, layouts, half) for half in halves]
    counts = np.zeros(len(regression.groups))
    work = math.prod(regression.design.shape)
    for support in in_parallel(_selection, tasks, n_jobs, "subsamples", work):
        counts[list(support)] += 1
    return Stability(regression.group_names(range(len(counts))), counts / subsamples, subsamples)


def _selection(
    regression: Regression, options: Options, layouts: tuple[Layout, ...], half: Floats
) -> Subset:
    _, found = solve(regression.restricted(half), options, solvers.answer, layouts)
    return found.solution.support


def _fold_losses(
    regression: Regression,
    options: Options,
    layouts: tuple[Layout, ...],
    k_max: int,
    penalties: Penalties,
    train: Floats,
    test: Floats,
) -> Floats:
    """Return the mean held-out −loglik at each step of the path."""
    follow = partial(solvers.answers, k_max=k_max, penalties=penalties)
    reporter, (answers, _) = solve(regression.restricted(train), options, follow, layouts)
    held_out, _ = regression.restricted(test).pose(layouts)
    return held_out_losses(
        reporter.working.problem, [found.solution for found in answers], held_out
    )


def _strata(regression: Regression) -> tuple[Ints, tuple[Layout, ...]]:
    """Return each row's class, if some response has classes or is binary; −1 for weight zero."""
    problem, layouts = regression.pose()
    strata = np.where(regression.sampling.mass > 0, 0, -1)
    for block, observed in zip(problem.blocks, regression.observed, strict=True):
        support, y = observed.family.declaration.supports[0], block.y[0]
        if support.kind == "classes":
            strata[strata == 0] = y.argmax(axis=0)
            break
        if support.discrete and not support.constants and support.hi - support.lo == 1:
            strata[strata == 0] = y[0] - support.lo
            break
    return strata, layouts


def _deal(strata: Ints, hands: int, rng: np.random.Generator) -> Ints:
    """Shuffle the rows and deal them out stratum by stratum; rows of weight zero get −1."""
    rows = rng.permutation(np.flatnonzero(strata >= 0))
    hand = np.full(len(strata), -1)
    hand[rows[np.argsort(strata[rows], kind="stable")]] = np.arange(len(rows)) % hands
    return hand


def _splits(regression: Regression, folds: Any, seed: int) -> list[tuple[Floats, Floats]]:
    """Return how often each row is in each fold's training set and test set."""
    n, (strata, _) = len(regression.sampling.mass), _strata(regression)
    if isinstance(folds, numbers.Number | str) or folds is None:
        count = whole_number("folds", folds, 2)
        if count > (strata >= 0).sum():
            raise ValueError(f"folds={count} is more than the {(strata >= 0).sum()} rows in use")
        hand = _deal(strata, count, np.random.default_rng(seed))
        return [(hand != fold, hand == fold) for fold in range(count)]
    pairs = folds.split(np.empty((n, 1)), strata) if hasattr(folds, "split") else folds
    splits = []
    for number, pair in enumerate(pairs):
        if not (hasattr(pair, "__len__") and len(pair) == 2):
            raise ValueError(
                "folds must be a count, a splitter, or (train, test) pairs of row indices"
            )
        train, test = (
            _membership(rows, regression.sampling.mass, f"fold {number}") for rows in pair
        )
        if (train * test).any():
            raise DataError(
                f"folds: fold {number} both trains and tests on row {(train * test).argmax()}"
            )
        splits.append((train, test))
    if not splits:
        raise ValueError("folds holds no splits")
    return splits


def _membership(rows: Any, weights: Floats, fold: str) -> Floats:
    n = len(weights)
    try:
        counts = np.bincount(np.arange(n)[np.asarray(rows)], minlength=n)
    except (IndexError, ValueError):
        raise DataError(f"folds: {fold} must list some of the rows 0 to {n - 1}") from None
    if not counts @ weights:
        raise DataError(f"folds: {fold} has a side with no rows of nonzero weight")
    return counts.astype(np.float64)
