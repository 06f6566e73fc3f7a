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
