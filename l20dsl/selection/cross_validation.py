"""Cross-validation of the size and the ridge. A fold is a set of weights, so X is never split."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.blocks import as_block
from l20dsl.engine.glm.holdout import HeldOut, held_out_predictors
from l20dsl.engine.problem import Block
from l20dsl.engine.solution import Answer, Solution
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.deferred import Deferred
from l20dsl.selection import ridges
from l20dsl.selection.averaging import Coefficients, averaged
from l20dsl.selection.folds import splits
from l20dsl.selection.options import Options
from l20dsl.selection.parallel import in_parallel
from l20dsl.selection.regression import Regression
from l20dsl.selection.runs import F, Wrap, as_path, solve

_CANDIDATES = 12  # the best steps, from which an average picks
_EFFORT = 0.1  # of the search in a fold, beyond which subsets improve but the chosen size does not
_PICKS = 5  # steps in an average, counting repeats; more predict no better


class _Fold(NamedTuple):
    """A fold's fit at each step of each setting, and its η, (d, held-out rows)."""

    fits: list[Coefficients]
    etas: list[Floats]


def run_cross_validation(
    regression: Regression,
    options: Options,
    folds: Any,
    k_max: int | None,
    n_jobs: int | None,
    wrap: Wrap[F],
    ridge: Any,
) -> CrossValidation[F]:
    """Score a path at each ridge on held-out rows, selecting afresh in each fold."""
    tried = ridges.read_ridges(ridge)
    parts = splits(regression, folds, options.seed)
    _, solved = solve(regression, options, partial(ridges.plan, tried, k_max))
    paths = [as_path(s.reporter, options, s.answers, s.setting.penalties, wrap) for s in solved]
    lighter = (
        replace(options, effort=options.effort * _EFFORT) if options.solver == "swap" else options
    )
    tasks = [(regression, lighter, [s.setting for s in solved], *split) for split in parts]
    work = math.prod(regression.design.shape) * sum(map(len, paths))
    fitted = in_parallel(_fit_fold, tasks, n_jobs, "folds", work)
    etas = np.concatenate([fold.etas for fold in fitted], axis=2)
    # Errors on extreme rows are what calls for a stronger ridge, so "auto" counts them in full.
    tests, empty = [test for _, test in parts], solved[0].answers[0].solution
    scorer = _Scorer(regression, tests, empty, etas[0], robust=tried is not None)
    scores = np.transpose([scorer.means(eta) for eta in etas])
    each = np.split(scores, np.cumsum([len(path) for path in paths])[:-1], axis=1)
    results = [
        CrossValidation(path, own, scorer.sizes, s.setting.ridge)
        for path, own, s in zip(paths, each, solved, strict=True)
    ]
    ranked = np.concatenate([cv.mean for cv in results]).argsort(kind="stable")[:_CANDIDATES]
    leaders, leading = [[fold.fits[step] for fold in fitted] for step in ranked], etas[ranked]
    bare = solved[0].reporter.detached(fit.support for fits in leaders for fit in fits)

    def average() -> F:
        picks, calibrated = scorer.stack(leading)
        solution = averaged(bare.working, [f for i in picks for f in leaders[i]], calibrated)
        notes = {"shrinkage": "the coefficients are averages, so they have no standard errors"}
        rule = "an average of the folds' fits in cross-validation"
        return wrap(bare.fit(Answer(solution, notes=notes, shrunken=True), options.solver, rule))

    shared = Deferred(average)
    first, *others = sorted(
        (replace(cv, _average=shared) for cv in results), key=lambda cv: cv.mean.min()
    )
    return replace(first, _others=tuple(others))


def _fit_fold(
    regression: Regression,
    options: Options,
    settings: Sequence[ridges.Setting],
    train: Floats,
    test: Floats,
) -> _Fold:
    fold, _ = regression.split(train, test)
    reporter, solved = solve(fold, options, partial(ridges.repeat, settings))
    problem, solutions = reporter.working.problem, [a.solution for s in solved for a in s.answers]
    rows = np.flatnonzero(test * regression.sampling.mass)
    etas = held_out_predictors(problem, solutions, fold.design, rows)
    return _Fold([Coefficients.of(problem, solution) for solution in solutions], etas)


class _Scorer:
    """The held-out rows of all the folds, end to end. `sizes` has each fold's summed weights."""

    def __init__(
        self,
        regression: Regression,
        tests: Sequence[Floats],
        empty: Solution,
        eta: Floats,
        robust: bool,
    ) -> None:
        masses = [test * regression.sampling.mass for test in tests]
        rows = np.concatenate([np.flatnonzero(mass) for mass in masses])
        self._mass = np.concatenate([mass[mass > 0] for mass in masses])
        repeats = self._mass / regression.sampling.weights[rows]
        self._fold = np.repeat(range(len(tests)), [np.count_nonzero(mass) for mass in masses])
        self.sizes = np.array([mass.sum() for mass in masses])
        fixed, self._parts, top = regression.intercept + len(regression.kept), [], 0
        for responses, estimate in zip(regression.observed, empty.estimates, strict=True):
            block = as_block(responses.at(rows), self._mass, repeats, fixed)
            own = slice(top, top := top + block.q * block.m)
            confined = bool(responses.family.declaration.domain)
            self._parts.append((HeldOut(block, estimate, eta[own], confined, robust), own))

    def means(self, eta: Floats) -> Floats:
        """Return each fold's mean loss at these predictions, which is +inf outside a domain."""
        return np.bincount(self._fold, self._losses(self._calibrated(eta), eta)) / self.sizes

    def stack(self, etas: Floats) -> tuple[list[int], list[Block]]:
        """Pick the predictions to average, and return the blocks at the constants that suit that.

        The first is picked, and then each time the one that most lowers the loss of the mean, even
        if it is already in (ensemble selection). Until the end the constants are the first's.
        """
        picks, total, blocks = [0], etas[0], self._calibrated(etas[0])
        for count in range(2, _PICKS + 1):
            losses = [self._losses(blocks, (total + eta) / count).sum() for eta in etas]
            picks.append(int(np.argmin(losses)))
            total = total + etas[picks[-1]]
        return picks, self._calibrated(total / _PICKS)

    def _calibrated(self, eta: Floats) -> list[Block]:
        return [held_out.calibrated(eta[own]) for held_out, own in self._parts]

    def _losses(self, blocks: Sequence[Block], eta: Floats) -> Floats:
        parts = zip(self._parts, blocks, strict=True)
        return np.sum([held_out.losses(b, eta[own]) for (held_out, own), b in parts], axis=0)
