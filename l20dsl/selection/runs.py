"""A single fit and a path, for any regression. `l20.fit` and `Model.fit` both end here."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from l20dsl.engine.clock import Clock
from l20dsl.engine.solution import Answer
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import DataError
from l20dsl.progress import progress
from l20dsl.results.deferred import Deferred
from l20dsl.results.fit import Fit
from l20dsl.results.path import Path
from l20dsl.selection import size, solvers
from l20dsl.selection.criteria import criteria
from l20dsl.selection.options import SHRINKING, Options, whole_number
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.regression import Regression
from l20dsl.selection.report import Reporter, warn

F = TypeVar("F")
T = TypeVar("T")
Wrap = Callable[[Fit], F]  # makes a fit a model's, where there is one

_SHORTEST_PATH = 10
_CONVEX_SURPLUS = 5  # the ℓ2,1 fit predicts best with several times the rows that matter


def solve(
    regression: Regression,
    options: Options,
    solver: Callable[[Reporter, Options], T],
) -> tuple[Reporter, T]:
    """Pose the problem and run a solver against the clock. Returns a reporter too."""
    with progress("fitting"):
        problem, layouts = regression.pose()
        with Clock(options.time_limit) as clock:
            reporter = Reporter(regression, layouts, WorkingSet(problem), clock, options.seed)
            return reporter, solver(reporter, options)


def run_fit(regression: Regression, options: Options, wrap: Wrap[F]) -> F:
    """Fit at the size that the options set."""
    options.require_size()
    if options.k is None and options.penalty is None:
        _check_counts(regression)
    reporter, answer = solve(regression, options, solvers.answer)
    searched = options.k != 0 and (options.k or 0) < len(regression.groups)
    fit = reporter.fit(answer, options.solver, options.rule, searched)
    warn([fit])
    return wrap(fit)


def run_path(regression: Regression, options: Options, k_max: int | None, wrap: Wrap[F]) -> Path[F]:
    """Fit every size up to k_max, which by default is twice the default size, and at least 10."""
    reporter, (answers, penalties) = solve(regression, options, partial(follow, k_max))
    return as_path(reporter, options, answers, penalties, wrap)


def as_path(
    reporter: Reporter, options: Options, answers: list[Answer], penalties: Penalties, wrap: Wrap[F]
) -> Path[F]:
    """Return a path, which reports on the answer at each step when it is first asked for."""
    rules = [f"step {k} of a path" for k in range(len(answers))]
    if penalties:
        rules = [f"penalty = {penalty:g} on a path" for penalty in penalties]
    solutions = [answer.solution for answer in answers]
    bare = reporter.detached(solution.support for solution in solutions)

    def step(k: int) -> Fit:
        return bare.fit(answers[k], options.solver, rules[k])

    def wrapped(k: int) -> F:
        return wrap(step(k))

    warn(step(k) for k, a in enumerate(answers) if a.stopped or a.solution.troubled)
    fits = tuple(Deferred(partial(wrapped, k)) for k in range(len(answers)))
    return Path(fits, Deferred(partial(criteria, bare, solutions)), penalties)


def follow(
    k_max: int | None, reporter: Reporter, options: Options
) -> tuple[list[Answer], Penalties]:
    """Solve at each step of a path."""
    options.require_path(k_max)
    problem = reporter.working.problem
    if k_max is None:
        default = size.by_error_rate(reporter.search, reporter.regression.sampling.in_use, options)
        k_max = max(2 * len(default.support), _SHORTEST_PATH)
        k_max *= _CONVEX_SURPLUS if options.solver in SHRINKING else 1
        k_max = max(min(k_max, problem.predictors.n // 2 - problem.fixed), 0)
    k_max = min(whole_number("k_max", k_max, 0), len(problem.groups))
    return solvers.answers(reporter, options, k_max)


def _check_counts(regression: Regression) -> None:
    """Repeats scaled to sum to 1 would say that there is too little data to select anything."""
    total, rows = regression.sampling.repeats.sum(), (regression.sampling.repeats > 0).sum()
    if total < 4 <= rows:
        raise DataError(
            f"repeats count observations, and these sum to {total:g}, too few to choose a size; "
            "pass relative weights as weights=, or give k"
        )
