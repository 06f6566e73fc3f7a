"""Inference after selection: choose the rows on one part of the data, and fit them on the rest."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.solution import Answer
from l20dsl.errors import DataError
from l20dsl.selection import solvers
from l20dsl.selection.folds import shuffled, strata
from l20dsl.selection.options import Options, check_share
from l20dsl.selection.regression import Regression
from l20dsl.selection.report import Reporter, warn
from l20dsl.selection.runs import F, Wrap, solve


def run_infer(regression: Regression, options: Options, share: float, wrap: Wrap[F]) -> F:
    """Select on `share` of the observations or clusters, and fit that support on the others.

    The second fit has no ridge, bounds or shrinkage, whose bias the intervals could not allow for.
    """
    check_share("share", share)
    options.require_size()
    selecting = _selecting(regression, share, np.random.default_rng(options.seed))
    first, second = regression.split(selecting, 1 - selecting)
    _, chosen = solve(first, options, solvers.answer)
    unhurried = Options(seed=options.seed)
    reporter, answer = solve(
        replace(second, ridge=0.0, bounds=None), unhurried, partial(_refit, chosen)
    )
    units = "observations" if regression.sampling.clusters is None else "clusters"
    rule = f"{options.rule}, on {share:.0%} of the {units}; fitted on the others"
    fit = reporter.fit(answer, options.solver, rule, searched=False, pooling=True)
    warn([fit])
    return wrap(fit)


def _selecting(regression: Regression, share: float, rng: np.random.Generator) -> Floats:
    """Return the fraction of each row's repeats that is spent on selecting."""
    sampling = regression.sampling
    place, start = shuffled(strata(regression), sampling, rng), rng.random()
    taken = np.floor((place + 1) * share + start) - np.floor(place * share + start)
    if sampling.clusters is None:
        # A row's repeats are independent observations, so they need not stay together.
        others = np.maximum(np.ceil(sampling.repeats) - 1, 0).astype(np.int64)
        taken = taken * (sampling.repeats - others) + rng.binomial(others, share)
        taken /= np.where(sampling.repeats > 0, sampling.repeats, 1)
    if not (taken @ sampling.mass and (1 - taken) @ sampling.mass):
        units = "rows" if sampling.clusters is None else "clusters"
        raise DataError(f"share={share:g} of {place.max() + 1} {units} leaves one part empty")
    return taken


def _refit(chosen: Answer, reporter: Reporter, options: Options) -> Answer:
    problem, support = reporter.working.problem, chosen.solution.support
    columns, n = problem.intercept + len(problem.columns(support)), problem.predictors.total
    if columns >= n:
        raise DataError(
            f"{n:g} observations are left, too few for intervals on {columns} coefficients; "
            "lower share or the size"
        )
    reporter.working.hold(support)
    refitter = reporter.search.refitter
    solution = refitter.finish(refitter.fit(support))
    if solution.merit == math.inf:
        raise DataError("no fit on the selected rows puts the other observations in the domain")
    return Answer(solution, stopped=chosen.stopped)
