"""A single fit and a path, for any regression. `l20.fit` and `Model.fit` both end here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from l20dsl.data.regression import Layout, Regression
from l20dsl.engine import size
from l20dsl.engine.clock import Clock
from l20dsl.engine.swap import Swap
from l20dsl.errors import DataError
from l20dsl.fitting import solvers
from l20dsl.fitting.options import Options, whole_number
from l20dsl.fitting.report import Reporter, warn
from l20dsl.progress import progress
from l20dsl.results.fit import Fit
from l20dsl.results.path import Path

F = TypeVar("F")
Wrap = Callable[[tuple[Fit, ...]], F]  # makes the result from a fit for each observed family

_SHORTEST_PATH = 10
_CONVEX_SURPLUS = 5  # the ℓ2,1 fit predicts best with several times the rows that matter


@contextmanager
def searching(
    regression: Regression, options: Options, like: tuple[Layout, ...] | None = None
) -> Iterator[Reporter]:
    """Pose the problem, start the clock, and yield the search with the means to report on it."""
    with progress("fitting"):
        problem, layouts = regression.pose(like)
        with Clock(options.time_limit).running() as clock:
            yield Reporter(regression, layouts, Swap(problem, clock, options.seed))


def run_fit(regression: Regression, options: Options, wrap: Wrap[F]) -> F:
    """Fit at the size that the options set."""
    options.require_size()
    if options.k is None and options.penalty is None:
        _check_counts(regression)
    with searching(regression, options) as reporter:
        answer = solvers.answer(reporter, options)
    fits = reporter.fits(answer, options.solver, options.rule)
    warn(fits)
    return wrap(fits)


def run_path(regression: Regression, options: Options, k_max: int | None, wrap: Wrap[F]) -> Path[F]:
    """Fit every size up to k_max, which by default is twice the default size, and at least 10."""
    return path_and_layouts(regression, options, k_max, wrap)[0]


def path_and_layouts(
    regression: Regression, options: Options, k_max: int | None, wrap: Wrap[F]
) -> tuple[Path[F], tuple[Layout, ...]]:
    """`run_path`, with the responses' layouts, which folds must share."""
    for name in ("k", "penalty"):
        if getattr(options, name) is not None:
            raise ValueError(f"{name} sets one size, but a path has many; give k_max instead")
    with searching(regression, options) as reporter:
        search = reporter.search
        if k_max is None:
            k_max = max(2 * len(size.by_false_rate(search, options.alpha).support), _SHORTEST_PATH)
            k_max *= _CONVEX_SURPLUS if options.solver == "l21" else 1
            k_max = max(min(k_max, search.problem.predictors.n // 2 - search.problem.fixed), 0)
        k_max = min(whole_number("k_max", k_max, 0), len(regression.groups))
        answers, penalties = solvers.answers(reporter, options, k_max)
    rules = [f"step {k} of a path" for k in range(len(answers))]
    if penalties:
        rules = [f"penalty = {penalty:g} on a path" for penalty in penalties]
    steps = [reporter.fits(a, options.solver, rule) for a, rule in zip(answers, rules, strict=True)]
    warn(fit for fits in steps for fit in fits)
    return Path(tuple(map(wrap, steps)), penalties), reporter.layouts


def _check_counts(regression: Regression) -> None:
    """Weights scaled to sum to 1 would say that there is too little data to select anything."""
    total, rows = regression.weights.sum(), (regression.weights > 0).sum()
    if total < 4 <= rows:
        raise DataError(
            f"weights count observations, and these sum to {total:g}, too few to choose a size; "
            f"scale them to sum to the {rows} rows, or give k"
        )
