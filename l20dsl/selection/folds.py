"""Divide the rows for cross-validation, subsamples and inference, keeping each cluster whole.

A part is a count for each row, so X is never split.
"""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError
from l20dsl.selection.options import whole_number
from l20dsl.selection.regression import Regression


def strata(regression: Regression) -> Ints:
    """Return each row's class, if some response has classes or is binary; −1 for weight zero."""
    used = regression.sampling.mass > 0
    for responses in regression.observed:
        support, y = responses.family.declaration.supports[0], responses.y[0]
        if support.kind == "classes":
            return np.where(used, y.argmax(axis=0), -1)
        if support.discrete and not support.constants and support.hi - support.lo == 1:
            return np.where(used, y[0] > support.lo, -1)
    return np.where(used, 0, -1)


def shuffled(labels: Ints, sampling: Sampling, rng: np.random.Generator) -> Ints:
    """Return the place of each row's unit when the units are shuffled and then sorted by stratum.

    A unit is a cluster, whose stratum is the rarest among its rows, or else a row. Rows of weight
    zero get −1. Dealing the places out in turn gives every part its share of each stratum.
    """
    used, unit, stratum = labels >= 0, np.arange(len(labels)), labels
    if sampling.clusters is not None:
        unit, rarity = sampling.clusters, np.argsort(np.argsort(-np.bincount(labels[used])))
        stratum = np.full(unit.max() + 1, -1)
        np.maximum.at(stratum, unit[used], rarity[labels[used]])
    order, place = rng.permutation(np.flatnonzero(stratum >= 0)), np.full(len(stratum), -1)
    place[order[np.argsort(stratum[order], kind="stable")]] = np.arange(len(order))
    return np.where(used, place[unit], -1)


def splits(regression: Regression, folds: Any, seed: int) -> list[tuple[Floats, Floats]]:
    """Return how often each row is in each fold's training set and test set."""
    sampling, labels = regression.sampling, strata(regression)
    if isinstance(folds, numbers.Number | str) or folds is None:
        count = whole_number("folds", folds, 2)
        place = shuffled(labels, sampling, np.random.default_rng(seed))
        if count > place.max() + 1:
            units = "rows" if sampling.clusters is None else "clusters"
            raise ValueError(f"folds={count} is more than the {place.max() + 1} {units} in use")
        return [(place % count != fold, place % count == fold) for fold in range(count)]
    if hasattr(folds, "split"):
        groups = () if sampling.clusters is None else (sampling.clusters,)
        folds = folds.split(np.empty((len(labels), 1)), labels, *groups)
    found = [_read_split(pair, sampling, f"fold {number}") for number, pair in enumerate(folds)]
    if not found:
        raise ValueError("folds holds no splits")
    return found


def _read_split(pair: Any, sampling: Sampling, fold: str) -> tuple[Floats, Floats]:
    if not (hasattr(pair, "__len__") and len(pair) == 2):
        raise ValueError("folds must be a count, a splitter, or (train, test) pairs of row indices")
    train, test = (_membership(rows, sampling.mass, fold) for rows in pair)
    if (train * test).any():
        raise DataError(f"folds: {fold} both trains and tests on row {(train * test).argmax()}")
    if (clusters := sampling.clusters) is not None:
        leaked = np.bincount(clusters, train * sampling.mass)[clusters] * test * sampling.mass > 0
        if leaked.any():
            raise DataError(
                f"folds: {fold} tests on row {leaked.argmax()} and trains on its cluster; "
                "give a number of folds, or a splitter that heeds groups, such as GroupKFold"
            )
    return train, test


def _membership(rows: Any, weights: Floats, fold: str) -> Floats:
    n = len(weights)
    try:
        counts = np.bincount(np.arange(n)[np.asarray(rows)], minlength=n)
    except (IndexError, ValueError):
        raise DataError(f"folds: {fold} must list some of the rows 0 to {n - 1}") from None
    if not counts @ weights:
        raise DataError(f"folds: {fold} has a side with no rows of nonzero weight")
    return counts.astype(np.float64)
