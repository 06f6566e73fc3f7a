import numpy as np
import pytest
from scipy import stats

import l20dsl as l20
from l20dsl import families

X = np.random.default_rng(0).normal(size=(1500, 3))


@pytest.mark.parametrize(
    ("family", "width"),
    [
        (families.poisson, 2),
        (families.gamma.given(shape=2), 1),
        (families.von_mises, 2),
        (families.multinomial, 3),
        (families.dirichlet, 3),
        (families.bivariate_bernoulli, 3),
    ],
)
def test_residuals_of_the_right_family_are_standard_normal(family, width):
    Y = family.sample(X[:, :width] / 2 + 0.3, seed=1)
    residuals = l20.fit(X, Y, family, k=3).residuals(X, Y, seed=2)
    for column in residuals.reshape(1500, -1).T:
        assert stats.kstest(column, "norm").pvalue > 0.01


def test_overdispersion_shows():
    y = np.random.default_rng(1).negative_binomial(1, 0.1, 1500)
    assert l20.fit(X, y, families.poisson, k=0).residuals(X, y).std() > 2


@pytest.mark.parametrize(
    "family",
    [
        families.gaussian.given(variance=1).censored(lo=0, hi=1.5),
        families.gamma.given(shape=2).inflated(0).given(inflation=0.3),
    ],
)
def test_residuals_spread_over_an_atom(family):
    y = family.sample(X[:, 0], seed=1)
    assert stats.kstest(l20.fit(X, y, family, k=1).residuals(X, y), "norm").pvalue > 0.01


def test_censored_times_have_residuals_scores_and_curves():
    rng = np.random.default_rng(1)
    times, ends = np.exp(X[:, 0] + rng.normal(size=1500)), rng.exponential(2, 1500)
    y, event = np.minimum(times, ends), times < ends
    fit = l20.fit(X, y, families.lognormal, k=1, event=event)
    law = stats.lognorm(fit.constants["variance"] ** 0.5, scale=np.exp(fit.predict(X, kind="eta")))
    assert stats.kstest(fit.residuals(X, y, event=event), "norm").pvalue > 0.01
    expected = np.where(event, law.logpdf(y), law.logsf(y)).mean()
    assert fit.score(X, y, event=event) == pytest.approx(expected)
    np.testing.assert_allclose(fit.survival(X, [0.5, 900]), law.sf([[0.5], [900]]).T, rtol=1e-6)
    with pytest.raises(l20.DataError, match="event"):
        fit.score(X, y)


def test_an_outlier_keeps_its_size_and_a_missing_value_has_none():
    y = np.random.default_rng(1).normal(size=1500)
    y[0] = np.nan
    fit = l20.fit(X, y, families.gaussian.given(variance=1), k=0, missing="drop")
    y[1:3] = 20, -20
    np.testing.assert_allclose(fit.residuals(X, y), y - fit.intercept, atol=1e-9)
