"""The ridges that cross-validation tries, and the path at each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from l20dsl.engine.glm.holdout import stacked
from l20dsl.engine.problem import Answer, Solution
from l20dsl.selection import solvers
from l20dsl.selection.options import Options
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.report import Reporter
from l20dsl.selection.runs import follow

_MOST_RIDGES = 100
_FACTORS = (1.0, 4.0, 16.0)  # of the ridge that suits the unshrunken coefficients
_LADDER = 4  # sizes at each automatic ridge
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
            f'ridge must be a finite number, 0 or more, a sequence of them, or "auto", not {ridge!r}'
        )
    if len(values) > _MOST_RIDGES:
        raise ValueError(f"ridge has {len(values)} values, and at most {_MOST_RIDGES} are tried")
    return tuple(sorted(set(map(float, values))))


def plan(
    ridges: Sequence[float] | None, k_max: int | None, reporter: Reporter, options: Options
) -> list[Solved]:
    """Solve on all the rows, which decides the settings that the folds repeat."""

    def whole_path(ridge: float) -> Solved:
        own = _at(reporter, ridge)
        answers, penalties = follow(k_max, own, options)
        return Solved(Setting(ridge, len(answers) - 1, penalties), own, answers)

    solved = [whole_path(ridge) for ridge in ridges or (0.0,)]
    if ridges is not None:
        return solved
    problem, solutions = reporter.working.problem, [a.solution for a in solved[0].answers]
    pilot = _pilot(solutions, len(problem.groups))
    coef = stacked(pilot)[:, int(problem.intercept) :]
    if not coef.any():
        return solved
    # The precision of the normal prior that fits these coefficients (Hoerl, Kennard and Baldwin).
    suited = np.count_nonzero(coef) / np.square(coef).sum()
    ridges = [float(f"{factor * suited:.2g}") for factor in _FACTORS]
    if options.solver != "swap":
        return solved + [whole_path(ridge) for ridge in ridges[::2]]
    top = min(max(_LARGEST, len(solutions) - 1) if k_max is None else k_max, len(problem.groups))
    sizes = np.geomspace(max(len(pilot.support), 1), max(top, 1), _LADDER).round().clip(max=top)
    ladder = tuple(dict.fromkeys(map(int, sizes)))
    return solved + list(_solve([Setting(r, top, None, ladder) for r in ridges], reporter, options))


def repeat(settings: Sequence[Setting], reporter: Reporter, options: Options) -> list[Solved]:
    """Solve a fold at these settings, which share its working set."""
    return list(_solve(settings, reporter, options))


def _solve(settings: Sequence[Setting], reporter: Reporter, options: Options) -> Iterator[Solved]:
    for setting in settings:
        own = _at(reporter, setting.ridge)
        if setting.ladder:
            search, answers, solution = own.search, [], None
            for k in setting.ladder:
                solution = search.stride(k, solution)
                answers.append(solvers._settled(search, options, solution, k))
        else:
            answers, _ = solvers.answers(own, options, setting.k_max, setting.penalties)
        yield Solved(setting, own, answers)


def _at(reporter: Reporter, ridge: float) -> Reporter:
    return replace(reporter, regression=replace(reporter.regression, ridge=ridge))


def _pilot(solutions: Sequence[Solution], candidates: int) -> Solution:
    """Return the fit with some rows whose last row still gained more than noise would."""
    d = len(stacked(solutions[0]))
    level = math.log(max(candidates, 2))
    price = d / 2 + math.sqrt(d * level) + level  # Laurent and Massart's bound for χ²/2
    rest = [solution for solution in solutions if solution.support] or solutions
    return min(rest, key=lambda solution: price * len(solution.support) - solution.loglik)
