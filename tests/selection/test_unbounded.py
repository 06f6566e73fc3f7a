"""A column that marks one row must not win by making the likelihood unbounded."""

import messy
import numpy as np
import pytest
from scipy import stats

import l20dsl as l20
from l20dsl import families


@pytest.mark.parametrize("seed", [2002, 2007, 2020])
def test_a_beta_fit_on_rare_columns_has_its_true_likelihood(seed):
    case = messy.SEARCH["beta, rare"](np.random.default_rng(seed))
    fit = l20.fit(case.X, case.Y, families.beta, k=3)
    shapes = np.exp(fit.intercept + case.X @ fit.coef)
    assert fit.converged
    assert np.count_nonzero(case.X[:, fit.support], axis=0).min() > 1
    assert fit.loglik == pytest.approx(stats.beta.logpdf(case.Y.ravel(), *shapes.T).sum())
    assert "mark one row" in fit.summary()


def test_a_path_with_a_modelled_variance_leaves_markers_out():
    rng = np.random.default_rng(0)
    X = np.column_stack((rng.normal(size=(60, 4)), np.eye(60)[:, :5]))
    y = X[:, 0] + rng.normal(size=60)
    path = l20.path(X, y, families.gaussian_location_scale, k_max=3)
    alone = l20.path(X[:, :4], y, families.gaussian_location_scale, k_max=3)
    assert [fit.loglik for fit in path] == pytest.approx([fit.loglik for fit in alone])
