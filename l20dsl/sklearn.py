"""l20dsl as scikit-learn estimators, which are also feature selectors."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np

from l20dsl.data.per_row import read_weights
from l20dsl.dtypes import Bools, Floats
from l20dsl.extras import needs_extra
from l20dsl.family import Family
from l20dsl.language.supports import binary, classes
from l20dsl.selection.options import DEFAULT_ALPHA, Options
from l20dsl.selection.regression import Observed, regression
from l20dsl.selection.runs import run_fit

with needs_extra("sklearn", "scikit-learn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["L20Classifier", "L20Regressor"]

_SPARSE = ("csc", "csr", "coo")


class _L20Estimator(SelectorMixin, BaseEstimator):
    def __init__(
        self,
        family: Family | str | None = None,
        k: int | None = None,
        *,
        penalty: float | None = None,
        solver: str = "swap",
        fit_intercept: bool = True,
        keep: Any = (),
        groups: Any = None,
        ridge: float = 0.0,
        false_rate: float = DEFAULT_ALPHA,
        time_limit: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.family = family
        self.k = k
        self.penalty = penalty
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.keep = keep
        self.groups = groups
        self.ridge = ridge
        self.false_rate = false_rate
        self.time_limit = time_limit
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _family(self, default: str) -> Family:
        import l20dsl.families as families

        family = self.family or default
        if isinstance(family, str) and family not in families.__all__:
            raise ValueError(f"family={family!r} is not one of {', '.join(families.__all__)}")
        return getattr(families, family) if isinstance(family, str) else family

    def _fit(self, X: Any, y: Any, family: Family, weights: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        names = tuple(getattr(self, "feature_names_in_", ())) or None
        observed = [Observed(family, y)]
        data = regression(
            X,
            observed,
            names=names,
            intercept=self.fit_intercept,
            repeats=read_weights(weights, X.shape[0]),
            keep=self.keep,
            groups=self.groups,
            ridge=self.ridge,
        )
        options = Options(self.k, self.penalty, self.solver, self.false_rate, self.time_limit, seed)
        (self.fit_,) = run_fit(data, options, tuple)
        flat = (
            self.fit_.layout.vector
            and self.fit_.coef.shape[1] == 1
            and not hasattr(self, "classes_")
        )
        self.coef_ = self.fit_.coef[:, 0] if flat else self.fit_.coef.T
        self.intercept_ = self.fit_.intercept[0] if flat else self.fit_.intercept
        return self

    def _predict(self, X: Any, kind: str) -> Floats:
        check_is_fitted(self)
        return self.fit_.predict(
            validate_data(self, X, accept_sparse=_SPARSE, reset=False), kind=kind
        )

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.fit_.support)


class L20Regressor(RegressorMixin, _L20Estimator):
    """A row-sparse GLM for one or many targets. `transform` keeps the selected features.

    `family` is a `Family` or a name from the catalogue, by default "gaussian". The other
    parameters are those of `l20dsl.fit`, with `fit_intercept` for intercept, `false_rate` for
    alpha and `random_state` for seed. After fitting, `fit_` is the `Fit`, and `coef_` and
    `intercept_` are laid out as in scikit-learn's linear models.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Select features and fit them. Weights count observations."""
        X, y = validate_data(self, X, y, accept_sparse=_SPARSE, multi_output=True, y_numeric=True)
        return self._fit(X, y, self._family("gaussian"), sample_weight)

    def predict(self, X: Any) -> Floats:
        """Return the mean of y."""
        return self._predict(X, "mean")


class L20Classifier(ClassifierMixin, _L20Estimator):
    """A row-sparse classifier, in which the same few features serve every class.

    `family` is by default "multinomial". Any family on `classes` serves, and for two classes any
    on `binary`, such as `families.bernoulli.with_link("probit")`. See `L20Regressor` for the rest.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Select features and fit them. Weights count observations."""
        X, y = validate_data(self, X, y, accept_sparse=_SPARSE)
        check_classification_targets(y)
        family, weights = self._family("multinomial"), read_weights(sample_weight, len(y))
        self.classes_ = np.unique(y[weights > 0])
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}")
        if family.declaration.supports == (binary,) and len(self.classes_) == 2:
            y = y == self.classes_[1]
        elif family.declaration.supports != (classes,):
            raise ValueError(f"{family.name} cannot describe {len(self.classes_)} classes")
        return self._fit(X, y, family, weights)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each of `classes_`."""
        mean = self._predict(X, "mean")
        return np.column_stack((1 - mean, mean)) if mean.ndim == 1 else mean

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]
