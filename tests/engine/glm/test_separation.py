"""The prior on directions that diverge."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import l20dsl as l20
from l20dsl import families

pytestmark = pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")


def test_complete_separation_gives_the_fit_under_a_normal_prior():
    X = np.random.default_rng(0).normal(size=(60, 2)) * [1, 100]
    y = X @ [1, 0.01] > 0.3
    fit = l20.fit(X, y, families.bernoulli, k=2)
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = LogisticRegression(C=2.5**2, tol=1e-12).fit(standardised, y)
    assert fit.separated
    np.testing.assert_allclose(fit.predict(X), peer.predict_proba(standardised)[:, 1], atol=1e-6)


@pytest.mark.parametrize("family", [families.poisson, families.bernoulli])
def test_the_other_coefficients_keep_their_limiting_values(family):
    rng = np.random.default_rng(1)
    X = np.column_stack((rng.normal(size=(200, 2)), np.arange(200) < 15))
    y = family.sample(0.5 + X[:, :2] @ [0.5, -0.4], seed=rng) * (1 - X[:, 2])
    fit, rest = l20.fit(X, y, family, k=3), l20.fit(X[15:, :2], y[15:], family, k=2)
    assert fit.separated
    np.testing.assert_allclose(fit.predict(X[15:]), rest.predict(X[15:, :2]), rtol=1e-6)
    assert 1e-4 < fit.predict(X[:15]).mean() < 0.1


def test_two_classes_that_overlap_keep_their_own_fit_beside_a_separated_one():
    rng = np.random.default_rng(2)
    x = np.append(rng.random(30), 1.5 + rng.random(10))
    y = np.append(rng.random(30) < x[:30], [2] * 10)
    chances = l20.fit(x, y, families.multinomial, k=1).predict(x)
    pair = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    log_odds = pair.fit(x[:30, None], y[:30]).decision_function(x[:, None])
    np.testing.assert_allclose(np.log(chances[:, 1] / chances[:, 0]), log_odds, atol=1e-7)
