import numpy as np
import pytest
from scipy import stats

import l20dsl as l20
from l20dsl import families

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 4))
y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + X[:, 0] / 2)))


def fit(columns, family=families.poisson, y=y, **options):
    return l20.fit(X[:, columns], y, family, **{"k": len(columns)} | options)


def test_nested_fits_get_a_likelihood_ratio_test():
    small, large = fit([2]), fit([0, 1, 2])
    logliks = [
        stats.poisson.logpmf(y, mean).sum()
        for mean in (small.predict(X[:, [2]]), large.predict(X[:, :3]))
    ]
    for table in l20.compare(small, large), l20.compare(large, small):
        assert table["df"][1] == 2
        assert table["p"][1] == pytest.approx(stats.chi2.sf(2 * (logliks[1] - logliks[0]), 2))
    assert table["aic"][0] == pytest.approx(8 - 2 * logliks[1])
    assert table["bic"][1] == pytest.approx(2 * np.log(150) - 2 * logliks[0])


def test_a_constant_that_is_given_or_modelled_nests():
    family = families.negative_binomial
    fits = (fit([0], each) for each in (family.given(r=2), family, family.modelling("r")))
    assert l20.compare(*fits)["df"].tolist()[1:] == [1, 1]


@pytest.mark.parametrize(
    ("small", "large", "reason"),
    [
        ({"columns": [3]}, {}, "not nested"),
        ({"offset": X[:, 3] / 9}, {}, "not nested"),
        ({}, {"family": families.negative_binomial}, "not nested"),
        ({}, {"columns": [0, 1, 2], "k": 2}, "chose"),
        ({}, {"ridge": 1.0}, "shrunken"),
        ({"weights": np.exp(X[:, 3])}, {"weights": np.exp(X[:, 3])}, "weights"),
        ({}, {"clusters": np.arange(150) // 3}, "clusters"),
    ],
)
def test_there_is_no_test_where_it_would_not_hold(small, large, reason):
    table = l20.compare(fit(**{"columns": [0]} | small), fit(**{"columns": [0, 1]} | large))
    assert table["p"].isna().all()
    assert reason in table["note"][1]


@pytest.mark.parametrize("other", [{"y": y[::-1]}, {"repeats": np.arange(150) > 0}])
def test_other_responses_are_refused(other):
    with pytest.raises(l20.DataError, match="same responses"):
        l20.compare(fit([0]), fit([0, 1], **other))


def test_copies_within_a_cluster_add_nothing_to_the_criteria():
    X, y = np.split(np.random.default_rng(1).normal(size=(50, 3)), [2], axis=1)

    def criteria(rows):
        fits = (
            l20.fit(X[rows, :k], y[rows], families.gaussian, k=k, clusters=rows) for k in (1, 2)
        )
        return l20.compare(*fits)[["aic", "bic"]]

    np.testing.assert_allclose(criteria(np.arange(200) // 4), criteria(np.arange(50)))
