"""Fit one family to arrays X and Y."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from l20dsl.data.responses import Observed
from l20dsl.family import Family
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.fit import Fit
from l20dsl.results.path import Path, Stability
from l20dsl.selection.cross_validation import run_cross_validation
from l20dsl.selection.infer import run_infer
from l20dsl.selection.options import DEFAULT_ALPHA, Options
from l20dsl.selection.regression import Regression, regression
from l20dsl.selection.resampling import run_stability
from l20dsl.selection.runs import run_fit, run_path


def fit(
    X: Any,
    Y: Any,
    family: Family,
    *,
    k: int | None = None,
    penalty: float | None = None,
    solver: str = "swap",
    intercept: bool = True,
    weights: Any = None,
    repeats: Any = None,
    clusters: Any = None,
    missing: str = "error",
    offset: Any = None,
    constants: Mapping[str, Any] | None = None,
    event: Any = None,
    keep: Any = (),
    groups: Any = None,
    ridge: float = 0.0,
    bounds: Any = None,
    alpha: float = DEFAULT_ALPHA,
    fdr: float | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    refit: bool = False,
    effort: float = 1.0,
) -> Fit:
    """Choose the few columns of X that serve all of Y's responses, and fit them.

    The objective is −loglik + (ridge/2)·‖B‖² + penalty·(rows in use). For "l21" the last term
    is penalty·Σ‖Bⱼ‖₂. In both norms B is on standardised columns.

    Args:
        X: n × p numbers: an array, memmap, frame, dict, scipy sparse matrix or Dask array.
        Y: n responses, or n rows of them; labels for a family on `classes`.
        family: the distribution of each response.
        k: the most rows to select.
        penalty: the price of a row, in log-likelihood. With neither this nor k, `alpha` decides.
        solver: "swap", "exact", "iiht" (needs k), or with a penalty "pg", "l21", "linf1", "scad"
            or "mcp".
        intercept: whether η has one. It is never counted or penalised.
        weights: relative weights, such as a survey's, whose scale changes nothing.
        repeats: how many times each row was observed.
        clusters: a label for each row. Rows of one cluster may be dependent.
        missing: "error", "drop" or "fill". Both of the last leave a missing response out, for that
            response alone. "drop" leaves out each row that lacks a predictor, and "fill" puts the
            column's mean there, in new data too.
        offset: a known part of η: n values for every response, or n × d.
        constants: the family's constants that have a value for each row, by name.
        event: 0 where Y is right-censored, and otherwise 1: n values, or one for each of Y's.
        keep: names or indices of columns that are always in, and never counted.
        groups: a label for each column, or a dict of them by name. A group enters whole, as one.
        ridge: the weight of a quadratic penalty on the standardised coefficients.
        bounds: (lower, upper) limits on the coefficients in X's units, which must allow 0. Each is
            None, a number, an array with one for each column, or a dict by name; a dict of pairs
            works too. Kept columns are bounded, and the intercept is not.
        alpha: the chance of any false row, when the size is chosen from the data.
        fdr: in place of alpha, the expected share of false rows among those chosen.
        time_limit: seconds after which the best fit so far is returned; compiling is not counted.
        seed: for the random restarts on collinear data.
        refit: for "l21", "linf1", "scad" and "mcp", whether to refit without shrinkage.
        effort: scales the search of "swap". 0 is one plain descent.
    """
    options = Options(k, penalty, solver, alpha, time_limit, seed, refit, fdr, effort)
    observed = [Observed(family, Y, offset, constants, event=event)]
    data = regression(
        X,
        observed,
        intercept=intercept,
        weights=weights,
        repeats=repeats,
        clusters=clusters,
        missing=missing,
        keep=keep,
        groups=groups,
        ridge=ridge,
        bounds=bounds,
    )
    return run_fit(data, options, _as_it_is)


def path(X: Any, Y: Any, family: Family, *, k_max: int | None = None, **options: Any) -> Path[Fit]:
    """Fit every size from 0 to k_max, each from the one before. The options are those of `fit`.

    k_max defaults to twice the size that `fit` would choose, and at least 10, within n/2.
    "pg" and "l21" instead lower their penalty, from the least that selects nothing, until a fit
    has more than k_max rows; for "l21" the default is five times as many.
    """
    return run_path(*_read(X, Y, family, options), k_max, _as_it_is)


def cross_validate(
    X: Any,
    Y: Any,
    family: Family,
    *,
    folds: Any = 5,
    k_max: int | None = None,
    n_jobs: int | None = None,
    ridge: Any = 0.0,
    **options: Any,
) -> CrossValidation[Fit]:
    """Score a `path` on held-out rows, selecting afresh in each fold.

    `folds` is a count, a scikit-learn splitter, or (train, test) pairs of row indices. Counted
    folds are shuffled by `seed`, and stratified for classes. `n_jobs` goes to joblib; without it,
    large folds run on threads. `ridge` may be a sequence, or "auto", and is then tuned with k.
    """
    data, search = _read(X, Y, family, options)
    return run_cross_validation(data, search, folds, k_max, n_jobs, _as_it_is, ridge)


def stability(
    X: Any,
    Y: Any,
    family: Family,
    *,
    subsamples: int = 100,
    n_jobs: int | None = None,
    **options: Any,
) -> Stability:
    """Return how often `fit`, with these options, selects each row on random halves of the data."""
    return run_stability(*_read(X, Y, family, options), subsamples, n_jobs)


def infer(X: Any, Y: Any, family: Family, *, share: float = 0.5, **options: Any) -> Fit:
    """Select rows on `share` of the data, and fit them on the rest, so that `.intervals()` hold.

    The options are those of `fit`, and `seed` sets the split.
    """
    return run_infer(*_read(X, Y, family, options), share, _as_it_is)


def _as_it_is(result: Fit) -> Fit:
    return result


def _read(X: Any, Y: Any, family: Family, options: dict[str, Any]) -> tuple[Regression, Options]:
    parts = {name: options.pop(name, None) for name in ("offset", "constants", "event")}
    observed = Observed(family, Y, **parts)
    search = Options.taken_from(options)
    return regression(X, [observed], **options), search
