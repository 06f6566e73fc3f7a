"""Fits within bounds, against scipy's."""

from itertools import combinations

import numpy as np
import pytest
from problems import least_squares
from scipy import optimize, stats

import l20dsl as l20
from l20dsl import families


@pytest.mark.parametrize("seed", range(4))
def test_non_negative_least_squares_equals_enumeration(seed):
    rng, grid = np.random.default_rng(seed), np.linspace(0, 1, 60)[:, None]
    X = np.exp(-(((grid - rng.random(24)) / rng.uniform(0.05, 0.3, 24)) ** 2))
    Y = X[:, :3] @ rng.random((3, 4)) + 0.1 * rng.normal(size=(60, 4))
    fit = l20.fit(X, Y, least_squares, k=3, bounds=(0, None), intercept=False)
    least = min(
        sum(optimize.nnls(X[:, subset], y)[1] ** 2 for y in Y.T)
        for subset in combinations(range(24), 3)
    )
    assert fit.coef.min() >= 0
    assert np.square(Y - fit.predict(X)).sum() == pytest.approx(least)


def test_a_box_with_an_estimated_constant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3)) * [1, 10, 1]
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X @ [0.8, -0.05, 0.1])))
    fit = l20.fit(X, y, families.negative_binomial, k=3, bounds=(-0.02, 0.5))

    def loss(b):
        r = np.exp(b[4])
        return -stats.nbinom.logpmf(y, r, r / (r + np.exp(b[0] + X @ b[1:4]))).sum()

    box = [(None, None), *[(-0.02, 0.5)] * 3, (None, None)]
    best = optimize.minimize(loss, np.zeros(5), bounds=box, tol=1e-14)
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-5)
    np.testing.assert_allclose(fit.coef[:, 0], best.x[1:4], atol=1e-4)


def test_a_column_that_the_bounds_hold_at_zero_is_not_selected():
    X = np.random.default_rng(0).normal(size=(100, 3))
    assert list(l20.fit(X, X @ [1, -1, -1], families.gaussian, k=3, bounds=(0, None)).support) == [
        0
    ]


def test_bounds_on_class_coefficients_are_refused():
    X = np.random.default_rng(0).normal(size=(30, 3))
    with pytest.raises(ValueError, match="up to a constant"):
        l20.fit(X, np.arange(30) % 3, families.multinomial, k=1, bounds=(0, None))
