"""A first η for each response, inside the domain for every observation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, product

import numpy as np

from l20dsl.compiler.backends.interpreter import interpret
from l20dsl.compiler.program import Guess, Program
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError

Loss = Callable[[Floats, Floats], Floats]
"""Maps η (m, n) and terms (t, n) to the loss (n,)."""

_LEVELS = np.array([0, 1, -1, 0.3, -0.3])
_SAMPLED_ROWS = 16
_RANDOM_POINTS = 2048
_MOST_AXES = 16
_NEAR_ZERO = 30
# A landmark must lower the mean loss by this much to be preferred to 0. A smaller gain is often
# that of a shape parameter far out, where the likelihood is too flat for Newton's method to return.
_LEAST_GAIN = 0.5


def guessed(guess: Guess, y: Floats, constants: Floats, weights: Floats) -> Floats:
    """Return the η, (q, 1), at which E[T] is the weighted mean of T. It need not be finite."""
    statistic, total = y[:, 0], weights.sum()
    if guess.statistic is not None:
        pairs = zip(y, constants, strict=True)
        statistic = np.vstack([_apply(guess.statistic, *pair) for pair in pairs])
    mean = (statistic @ weights / total)[None]
    if guess.eta is None:
        return mean.T
    typical = constants[:, :, 0] if constants.shape[2] == 1 else constants @ weights / total
    return _apply(guess.eta, mean, typical.T).T


def is_near_zero(y: Floats) -> bool:
    """Whether 0 is near y, by size and by y's own spread, and so a fair start under any link."""
    return bool(np.abs(y).max() < _NEAR_ZERO and (np.abs(y.mean(-1)) <= 3 * y.std(-1)).all())


def landmarks(y: Floats, m: int) -> Floats:
    """Return candidates, (k, m), whose components are 0 or the location or scale of y.

    Nothing says which part a component plays, or through which link, so each is tried in all.
    """
    least, lower, median, upper, most = np.quantile(y, [0, 0.25, 0.5, 0.75, 1])
    sizes = np.array([np.abs(y).mean(), (upper - lower) or y.std()])
    logs = np.log(sizes[sizes > 0])
    levels = np.array([0, median, least, most, *logs, *-logs, *2 * logs[1:]])
    if len(levels) ** m <= _RANDOM_POINTS:
        return np.array(list(product(levels, repeat=m)))
    rng = np.random.default_rng(0)
    few = rng.choice(levels, (_RANDOM_POINTS, m)) * (rng.random((_RANDOM_POINTS, m)) < 2 / m)
    return np.vstack([np.outer(levels, np.ones(m)), few])


def searched(loss: Loss, terms: Floats, first: Floats) -> Floats:
    """Return the best η, (m,), of the `first` (k, m) or else of others, that suits every row."""
    n, m = terms.shape[1], first.shape[1]

    def feasible(eta: Floats) -> bool:
        return bool(np.isfinite(loss(np.repeat(eta[:, None], n, axis=1), terms)).all())

    if len(first) == 1 and feasible(first[0]):
        return first[0]
    sample = terms[:, :: -(-n // _SAMPLED_ROWS)]
    for candidates in chain([first] * (len(first) > 1), _candidates(m)):
        eta = np.repeat(candidates.T, sample.shape[1], axis=1)
        losses = loss(eta, np.tile(sample, len(candidates))).reshape(len(candidates), -1)
        with np.errstate(over="ignore"):
            means = losses.mean(axis=1)
        means += _LEAST_GAIN * np.count_nonzero(candidates, axis=1) * (candidates is first)
        for index in np.argsort(means)[: np.isfinite(means).sum()]:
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
    return interpret(program, {"x": x, "constants": constants})["value"]
