"""Fits that a Gram matrix cannot resolve, and quadratic losses that differ by row."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import l20dsl as l20
from l20dsl import families


@pytest.mark.parametrize("family", [families.gaussian, families.gaussian.given(variance=1)])
@pytest.mark.parametrize(("degree", "spare"), [(4, 0), (5, 0), (5, 30), (6, 3)])
def test_an_exact_polynomial_keeps_its_last_column(family, degree, spare):
    powers = np.arange(21.0)[:, None] ** np.arange(1, degree + 1)
    X = np.column_stack((powers, np.random.default_rng(0).normal(size=(21, spare))))
    fit = l20.fit(X, 1 + powers.sum(axis=1), family, k=degree + bool(spare))
    np.testing.assert_allclose(fit.coef[:, 0], np.arange(degree + spare) < degree, atol=1e-4)


@pytest.mark.parametrize("kept", [False, True])
def test_nearly_dependent_columns_that_matter_are_fitted(kept):
    x = np.linspace(-8.8, -3.1, 82)
    y = np.sin(2.2 * x) + 0.003 * np.random.default_rng(0).normal(size=82)
    options = {"k": 0, "keep": range(10)} if kept else {"k": 10}
    fit = l20.fit(x[:, None] ** np.arange(1, 11), y, families.gaussian, **options)
    least = np.mean((y - np.polynomial.Chebyshev.fit(x, y, 10)(x)) ** 2)
    assert fit.constants["variance"][0] == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_sum_of_columns_that_was_rounded_adds_nothing(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 3)).astype(np.float32)
    y = X @ [1.0, -2.0, 0.5] + rng.normal(size=80)
    wider = l20.fit(np.column_stack((X, X[:, 0] + X[:, 1])), y, families.gaussian, k=4)
    assert wider.k == 3
    assert wider.loglik == pytest.approx(l20.fit(X, y, families.gaussian, k=3).loglik, abs=1e-4)


@pytest.mark.parametrize("q", [1, 3, 40])
def test_a_variance_for_each_row_is_weighted_least_squares(q):
    rng = np.random.default_rng(q)
    X, variance = rng.binomial(2, 0.3, (120, 6)) * 1.0, rng.uniform(0.2, 3, (120, 1))
    Y = 0.3 * X[:, :3].sum(axis=1, keepdims=True) + rng.normal(size=(120, q)) * variance**0.5

    def loglik(subset):
        A = np.column_stack((np.ones(120), X[:, subset]))
        fitted = A @ np.linalg.lstsq(A / variance**0.5, Y / variance**0.5)[0]
        return stats.norm.logpdf(Y, fitted, variance**0.5).sum()

    path = l20.path(X, Y, families.gaussian, k_max=3, constants={"variance": variance[:, 0]})
    for k, fit in enumerate(path):
        assert fit.loglik == pytest.approx(max(map(loglik, combinations(range(6), k))))
