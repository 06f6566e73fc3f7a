"""l20dsl as scikit-learn estimators, which are also feature selectors."""

from __future__ import annotations

import numbers
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from l20dsl.data.containers import as_table
from l20dsl.data.per_row import read_weights
from l20dsl.dtypes import Bools, Floats
from l20dsl.extras import needs_extra
from l20dsl.family import Family
from l20dsl.language.supports import binary, classes
from l20dsl.model.specification import find_family
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.fit import Fit
from l20dsl.selection.cross_validation import run_cross_validation
from l20dsl.selection.options import DEFAULT_ALPHA, Options
from l20dsl.selection.regression import Observed, Regression, regression
from l20dsl.selection.runs import run_fit

with needs_extra("sklearn", "scikit-learn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.metrics import r2_score
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["L20Classifier", "L20ClassifierCV", "L20Regressor", "L20RegressorCV"]

_SPARSE = ("csc", "csr", "coo")


@dataclass(eq=False, repr=False)
class _L20Estimator(SelectorMixin, BaseEstimator):
    family: Family | str | None = None
    _: KW_ONLY
    solver: str = "swap"
    fit_intercept: bool = True
    keep: Any = ()
    groups: Any = None
    bounds: Any = None
    weighting: str = "weights"
    missing: str = "error"
    refit: bool = False
    effort: float = 1.0
    time_limit: float | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "fill"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _family(self, default: str) -> Family:
        family = self.family or default
        return find_family(family, {}) if isinstance(family, str) else family

    def _validate(self, X: Any, y: Any, **for_y: bool) -> tuple[Any, Any]:
        if self.missing == "error":
            return validate_data(self, X, y, accept_sparse=_SPARSE, **for_y)
        X = validate_data(self, X, accept_sparse=_SPARSE, ensure_all_finite="allow-nan")
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        return X, y  # scikit-learn lets no target be missing

    def _fit(self, X: Any, observed: Observed, sample_weight: Any, clusters: Any) -> Self:
        if self.weighting not in ("weights", "repeats"):
            raise ValueError(f'weighting must be "weights" or "repeats", not {self.weighting!r}')
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        pose = partial(
            regression,
            X,
            [observed],
            names=tuple(getattr(self, "feature_names_in_", ())) or None,
            intercept=self.fit_intercept,
            clusters=clusters,
            missing=self.missing,
            keep=self.keep,
            groups=self.groups,
            bounds=self.bounds,
            **{self.weighting: sample_weight},
        )
        self.fit_ = self._search(pose, seed)
        self.coef_, self.intercept_ = self.fit_.coef.T, self.fit_.intercept
        return self

    def _options(self, seed: int) -> Options:
        shared = ("solver", "time_limit", "refit", "effort")
        return Options(seed=seed, **{name: getattr(self, name) for name in shared})

    @abstractmethod
    def _search(self, pose: Callable[..., Regression], seed: int) -> Fit: ...

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        finite = self.missing == "error" or "allow-nan"
        return validate_data(self, X, accept_sparse=_SPARSE, reset=False, ensure_all_finite=finite)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.fit_.support)


@dataclass(eq=False, repr=False)
class _Sized(_L20Estimator):
    k: int | None = None
    _: KW_ONLY
    penalty: float | None = None
    ridge: Any = 0.0
    false_rate: float = DEFAULT_ALPHA
    fdr: float | None = None

    def _search(self, pose: Callable[..., Regression], seed: int) -> Fit:
        options = replace(
            self._options(seed), k=self.k, penalty=self.penalty, alpha=self.false_rate, fdr=self.fdr
        )
        return run_fit(pose(ridge=self.ridge), options, lambda fit: fit)


class L20Regressor(RegressorMixin, _Sized):
    """A row-sparse GLM for one or many targets. `transform` keeps the selected features.

    `family` is a `Family` or a name from the catalogue, by default "gaussian". The other
    parameters are those of `l20dsl.fit`, with `fit_intercept` for intercept, `false_rate` for
    alpha and `random_state` for seed. `sample_weight` is `weights`, or with weighting="repeats"
    it is `repeats`. After fitting, `fit_` is the `Fit`, and `coef_` and `intercept_` are laid out
    as in scikit-learn's linear models.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None, event: Any = None
    ) -> Self:
        """Select features and fit them. `clusters` and `event` are those of `l20dsl.fit`."""
        X, y = self._validate(X, y, multi_output=True, y_numeric=True)
        self._fit(X, Observed(self._family("gaussian"), y, event=event), sample_weight, clusters)
        if self.fit_.layout.vector and len(self.coef_) == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any) -> Floats:
        """Return the mean of y, or for "cox" the relative hazard."""
        X = self._new_rows(X)
        return self.fit_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, event: Any = None) -> float:
        """Return R², or the mean log-likelihood where y is censored or its mean is not predicted.

        A fit that had an `event` needs one here too.
        """
        X, fit = self._new_rows(X), self.fit_
        if event is None and not (
            fit.layout.event or fit.layout.levels or fit.family.declaration.partial
        ):
            return r2_score(y, fit.predict(X), sample_weight=sample_weight)
        return fit.score(X, y, event=event, **{self.weighting: sample_weight})


class L20Classifier(ClassifierMixin, _Sized):
    """A row-sparse classifier, in which the same few features serve every class.

    `family` is by default "multinomial". Any family on `classes` serves, and for two classes any
    on `binary`, such as `families.bernoulli.with_link("probit")`. See `L20Regressor` for the rest.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, clusters: Any = None) -> Self:
        """Select features and fit them. `clusters` is that of `l20dsl.fit`."""
        X, y = self._validate(X, y)
        family, column = self._family("multinomial"), as_table(y, "y").column(0)
        labels, codes = column.classes()
        check_classification_targets(labels[codes[codes >= 0]])
        weighted = as_table(np.ones(len(y)) if sample_weight is None else sample_weight, "weights")
        counted = (codes >= 0) & (read_weights(weighted.filled(0.0), len(y)) > 0)
        if len(seen := np.unique(codes[counted])) < 2:
            raise ValueError(f"y has only one class, {labels[seen].tolist()}")
        if family.declaration.supports == (binary,) and len(seen) == 2:
            y = np.where(codes < 0, np.nan, codes == seen[1])
        elif family.declaration.supports != (classes,) and not family.declaration.ordered:
            raise ValueError(f"{family.name} cannot describe {len(seen)} classes")
        self._fit(X, Observed(family, y), sample_weight, clusters)
        found = labels[seen] if self.fit_.classes is None else self.fit_.classes
        self.classes_ = found.astype(column.values.dtype)
        if self.fit_.classes is not None and len(found) == 2:  # the log odds of the second class
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each of `classes_`."""
        X = self._new_rows(X)
        mean = self.fit_.predict(X)
        return np.column_stack((1 - mean, mean)) if mean.ndim == 1 else mean

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]


@dataclass(eq=False, repr=False, kw_only=True)
class _CrossValidated(_L20Estimator):
    cv: Any = 5
    k_max: int | None = None
    ridge: Any = "auto"
    average: bool = False
    n_jobs: int | None = None

    def _search(self, pose: Callable[..., Regression], seed: int) -> Fit:
        if self.average not in (True, False):
            raise ValueError(f"average must be True or False, not {self.average!r}")
        data, options = pose(), self._options(seed)
        if data.X.n < 2:
            raise ValueError("one sample is too few to cross-validate")
        self.cv_: CrossValidation[Fit] = run_cross_validation(
            data, options, self.cv, self.k_max, self.n_jobs, lambda fit: fit, self.ridge
        )
        fit = self.cv_.average() if self.average else self.cv_.best()
        self.k_, self.ridge_ = fit.k, self.cv_.ridge
        return fit


class L20RegressorCV(_CrossValidated, L20Regressor):
    """`L20Regressor`, with the number of features and the ridge chosen by cross-validation.

    `cv` is the `folds` of `l20dsl.cross_validate`, whose result becomes `cv_`. The fit is its
    `best()`, or with `average` its `average()`. `k_` and `ridge_` are what was chosen.
    """


class L20ClassifierCV(_CrossValidated, L20Classifier):
    """`L20Classifier`, tuned by its held-out log loss. See `L20RegressorCV`."""
