"""A first η for each response, inside the domain for every observation."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from l20dsl.compiler.arrays import OPERATIONS
from l20dsl.compiler.interpreter import interpret
from l20dsl.compiler.program import Guess, Program
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError

Loss = Callable[[Floats, Floats], Floats]
"""Maps η (m, n) and terms (t, n) to the loss (n,)."""

_LEVELS = np.array([0, 1, -1, 0.3, -0.3])
_SAMPLED_ROWS = 16
_RANDOM_POINTS = 2048
_MOST_AXES = 16


def guessed(guess: Guess, y: Floats, constants: Floats, weights: Floats) -> Floats:
    """Return the η, (q, 1), at which E[T] is the weighted mean of T. It need not be finite."""
    statistic, total = y[:, 0], weights.sum()
    if guess.statistic is None and guess.eta is None:
        return (statistic @ weights / total)[:, None]
    if guess.statistic is not None:
        pairs = zip(y, constants, strict=True)
        statistic = np.vstack([_apply(guess.statistic, *pair) for pair in pairs])
    mean = (statistic @ weights / total)[None]
    if guess.eta is None:
        return mean.T
    typical = constants[:, :, 0] if constants.shape[2] == 1 else constants @ weights / total
    return _apply(guess.eta, mean, typical.T).T


def searched(loss: Loss, terms: Floats, m: int, first: Floats | None) -> Floats:
    """Return `first` if its loss is finite in every row, or else the best such candidate, (m,)."""
    n = terms.shape[1]

    def feasible(eta: Floats) -> bool:
        return bool(np.isfinite(loss(np.repeat(eta[:, None], n, axis=1), terms)).all())

    if first is not None and feasible(first):
        return first
    sample = terms[:, :: -(-n // _SAMPLED_ROWS)]
    for candidates in _candidates(m):
        eta = np.repeat(candidates.T, sample.shape[1], axis=1)
        losses = loss(eta, np.tile(sample, len(candidates))).reshape(len(candidates), -1)
        with np.errstate(over="ignore"):
            totals = losses.sum(axis=1)
        for index in np.argsort(totals)[: np.isfinite(totals).sum()]:
            if feasible(candidates[index]):
                return candidates[index]
    raise DataError("no linear predictor was found inside the family's domain for every row")


def _candidates(m: int) -> Iterator[Floats]:
    """Yield plain points first, and then points of every size and sign."""
    axes = np.eye(m)[: m * (1 < m <= _MOST_AXES)]
    yield np.vstack([np.outer(_LEVELS, np.ones(m)), axes, -axes])
    yield np.outer(10 * _LEVELS, np.ones(m))
    rng = np.random.default_rng(0)
    for decades in 1, 9:
        sizes = 10.0 ** rng.uniform(-decades, decades, (_RANDOM_POINTS, 1))
        centres = rng.integers(-1, 2, sizes.shape) * 4.0
        yield sizes * (centres + rng.normal(size=(_RANDOM_POINTS, m)))


def _apply(program: Program, x: Floats, constants: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return interpret(program, {"x": x, "constants": constants}, OPERATIONS)["value"]
