"""The ridges that cross-validation tries, and the path at each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from l20dsl.engine.glm.holdout import stacked
from l20dsl.engine.solution import Answer, Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.selection import solvers
from l20dsl.selection.options import Options, whole_number
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.report import Reporter
from l20dsl.selection.runs import follow

_MOST_RIDGES = 100
_FACTORS = (2.0, 8.0, 32.0, 128.0)  # of the ridge that suits the unshrunken coefficients
_WHOLE_PATHS = 3  # how many of those are tried where each gets a whole path
_LADDER = 5  # sizes from the default one up, and the most at one automatic ridge
_BELOW = 0.6  # of the default size: one more, for the weakest ridge
_LARGEST = 30  # the least top of that ladder, since shrinkage makes room for more rows


class Setting(NamedTuple):
    """A path that every fold must repeat: all sizes to `k_max`, the `penalties`, or a `ladder`."""

    ridge: float
    k_max: int
    penalties: Penalties = None
    ladder: tuple[int, ...] = ()


class Solved(NamedTuple):
    """A setting's answers on one set of rows."""

    setting: Setting
    reporter: Reporter
    answers: list[Answer]


def read_ridges(ridge: Any) -> tuple[float, ...] | None:
    """Return the distinct ridges in rising order, or None for "auto"."""
    if isinstance(ridge, str) and ridge == "auto":
        return None
    values = np.asarray(ridge, object).reshape(-1).tolist()
    if not values or not all(isinstance(v, Real) and 0 <= float(v) < math.inf for v in values):
        raise ValueError(
            f'ridge must be a finite number, 0 or more, a list of such, or "auto", not {ridge!r}'
        )
    if len(values) > _MOST_RIDGES:
        raise ValueError(f"ridge has {len(values)} values, and at most {_MOST_RIDGES} are tried")
    return tuple(sorted(set(map(float, values))))


def plan(
    ridges: Sequence[float] | None, k_max: int | None, reporter: Reporter, options: Options
) -> list[Solved]:
    """Solve on all the rows, which decides the settings that the folds repeat."""
    if ridges is None:
        pilot, count = _pilot(_at(reporter, 0.0), options), len(reporter.working.problem.groups)
        coef = stacked(pilot)[:, int(reporter.working.problem.intercept) :]
        # The precision of the normal prior that fits these coefficients (Hoerl, Kennard, Baldwin).
        suited = np.count_nonzero(coef) / np.square(coef).sum() if coef.any() else 1.0
        ridges = [float(f"{factor * suited:.2g}") for factor in _FACTORS]
        if options.solver == "swap" and options.effort <= 1:
            ladders = _ladders(len(pilot.support), k_max, count)
            settings = [Setting(r, k[-1], None, k) for r, k in zip(ridges, ladders, strict=True)]
            return repeat(settings, reporter, options)
        ridges = ridges[:_WHOLE_PATHS]
    solved = []
    for ridge in ridges:
        answers, penalties = follow(k_max, own := _at(reporter, ridge), options)
        solved.append(Solved(Setting(ridge, len(answers) - 1, penalties), own, answers))
    return solved


def repeat(settings: Sequence[Setting], reporter: Reporter, options: Options) -> list[Solved]:
    """Solve at these settings, which share the reporter's working set."""
    solved = []
    for setting in settings:
        own = _at(reporter, setting.ridge)
        if setting.ladder:
            answers = list(_climb(own.search, setting.ladder))
        else:
            answers, _ = solvers.answers(own, options, setting.k_max, setting.penalties)
        solved.append(Solved(setting, own, answers))
    return solved


def _ladders(default: int, k_max: int | None, count: int) -> Iterator[tuple[int, ...]]:
    """Yield the sizes for each automatic ridge. Each starts one higher than the one before.

    Many rows under a weak ridge overfit, and a few under a strong one underfit.
    """
    top = max(_LARGEST, 3 * default // 2) if k_max is None else whole_number("k_max", k_max, 0)
    top = min(top, count)
    least = max(min(default, top // 2), 1)
    sizes = np.append(_BELOW * least, np.geomspace(least, max(top, 1), _LADDER)).round()
    for first in range(len(_FACTORS)):
        yield tuple(sorted({0, *map(int, sizes[first:][:_LADDER].clip(max=top))}))


def _climb(search: Swap, ladder: Sequence[int]) -> Iterator[Answer]:
    """Yield a fit of each size from one descent, which predicts as well as a thorough search."""
    solution, refitter = search.origin, search.refitter
    search.screen(solution, ladder[-1])
    for k in ladder:
        solution = search.stride(k, solution)
        if k and k == ladder[1] and search.screen(solution, ladder[-1]):
            solution = search.stride(k, solution)
        yield Answer(refitter.tempered(refitter.finish(solution)), stopped=search.clock.reason)


def _at(reporter: Reporter, ridge: float) -> Reporter:
    return replace(reporter, regression=replace(reporter.regression, ridge=ridge))


def _pilot(reporter: Reporter, options: Options) -> Solution:
    """Return the default fit, or the best on one row if that has none."""
    if options.k is not None or options.penalty is not None:
        follow(None, reporter, options)  # raises the error for a size on a path
    options = replace(options, solver="swap", refit=False)
    pilot = solvers.answer(reporter, options).solution
    return pilot if pilot.support else solvers.answer(reporter, Options(k=1)).solution
