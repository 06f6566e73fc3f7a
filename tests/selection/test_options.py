"""Sizes at their limits, and input that must be refused."""

import numpy as np
import pandas as pd
import pytest
from problems import FAMILIES, draw, least_squares, residual_squares
from scipy import stats

import l20dsl as l20
from l20dsl import families

problem = draw("poisson", p=6)
X, Y = problem.X, problem.Y


def with_cell(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


def test_k_zero_is_the_null_model():
    fit = l20.fit(X, Y, families.poisson, k=0)
    assert fit.selected == []
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(Y, Y.mean(axis=0)).sum())


def test_k_over_p_takes_every_column():
    assert l20.fit(X, Y, families.poisson, k=10**9).k == 6


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")
@pytest.mark.parametrize("size", [{}, {"k": 50}, {"penalty": 0.0}])
@pytest.mark.parametrize(("n", "p"), [(2, 1), (2, 5), (6, 40), (30, 1)])
@pytest.mark.parametrize("name", FAMILIES)
def test_tiny_problems(name, n, p, size):
    small = draw(name, n=n, p=p, k=1)
    fit = l20.fit(
        small.X, np.arange(n) % 2 if name == "multinomial" else small.Y, FAMILIES[name], **size
    )
    assert fit.k <= min(p, n - 1)
    assert np.isfinite(fit.loglik)
    assert np.isfinite(fit.predict(small.X)).all()
    assert "loglik" in fit.summary()


def test_without_an_intercept():
    fit = l20.fit(X + 1, Y, least_squares, k=6, intercept=False)
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X + 1, Y)[0])
    assert not fit.intercept.any()
    null = l20.fit(X, Y, families.poisson, k=0, intercept=False)
    assert null.loglik == pytest.approx(stats.poisson.logpmf(Y, 1).sum())


def test_a_group_that_spans_the_intercept():
    level = np.arange(200) % 3
    wide = np.column_stack((np.eye(3)[level], X))
    y = X[:, 0] / 3 + level + np.random.default_rng(1).normal(size=200)
    fit = l20.fit(wide, y, families.gaussian, k=2, groups=list("aaabcdefg"))
    assert fit.support.tolist() == [0, 1, 2, 3]
    assert 200 * fit.constants["variance"] == pytest.approx(residual_squares(wide, y, [1, 2, 3]))
    assert np.isfinite(fit.stderr[:4, 0]).tolist() == [False, False, False, True]


def test_constants_for_each_row_and_each_response():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 9, 200)
    y = rng.binomial(trials, stats.logistic.cdf(X[:, 2]))
    fit = l20.fit(X, y, families.binomial, constants={"trials": trials})
    mean = fit.predict(X, constants={"trials": trials})
    assert fit.support.tolist() == [2]
    assert fit.loglik == pytest.approx(stats.binom.logpmf(y, trials, mean / trials).sum())
    with pytest.raises(l20.DataError, match="trials"):
        fit.predict(X)
    fit = l20.fit(X, Y, families.gaussian.given(variance=(1, 4, 9)), k=2)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(Y, fit.predict(X), [1, 2, 3]).sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 2, "penalty": 1.0}, "k and penalty"),
        ({"k": 2, "alpha": 0.1}, "alpha and k"),
        ({"k": -1}, "k must"),
        ({"k": 2.5}, "k must"),
        ({"k": True}, "k must"),
        ({"penalty": -1}, "penalty must"),
        ({"penalty": np.nan}, "penalty must"),
        ({"alpha": 0}, "alpha must"),
        ({"alpha": 1.5}, "alpha must"),
        ({"ridge": -1}, "ridge must"),
        ({"time_limit": 0}, "time_limit must"),
        ({"seed": -1}, "seed must"),
        ({"intercept": "no"}, "intercept must"),
        ({"solver": "lasso"}, "solver must"),
        ({"solver": "iiht", "penalty": 1.0}, "needs k"),
        ({"solver": "pg", "k": 2}, "needs penalty"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        l20.fit(X, Y, families.poisson, **options)


@pytest.mark.parametrize("entry", [l20.fit, l20.path, l20.cross_validate, l20.stability])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": with_cell(Y, (17, 1), -1)}, r"Y\[17, 1\] = -1 is outside counts"),
        ({"Y": pd.DataFrame(with_cell(Y, (3, 2), np.nan), columns=list("abc"))}, r'Y\[3, "c"\]'),
        ({"Y": Y[:-1]}, "200 rows, but Y has 199"),
        ({"X": pd.DataFrame(with_cell(X, (5, 2), np.inf), columns=list("abcdef"))}, r'X\[5, "c"\]'),
        ({"X": with_cell(X, (5, 2), 1e200)}, r"X\[5, 2\] = 1e\+200 is too large"),
        ({"X": np.ma.masked_equal(with_cell(X, (5, 2), 9), 9)}, r"X\[5, 2\]"),
        ({"X": {"a": X[:, 0], "b": ["low"] * 200}}, r"X\[0, \"b\"\] = 'low'"),
        ({"X": pd.DataFrame(X, columns=list("abcdea"))}, 'two columns called "a"'),
        ({"X": X[:, :0]}, "nonempty"),
        ({"X": X * 1j}, "real numbers"),
        ({"weights": with_cell(np.ones(200), 4, -1)}, r"weights\[4\] = -1 is negative"),
        ({"weights": with_cell(np.ones(200), 4, np.nan)}, r"weights\[4\]"),
        ({"weights": np.zeros(200)}, "all zero"),
        ({"weights": np.ones(3)}, "weights has shape"),
        ({"offset": with_cell(np.ones((200, 3)), (8, 1), -np.inf)}, r"offset\[8, 1\]"),
        ({"offset": np.ones((200, 2))}, "offset has 2 columns"),
        ({"constants": {"r": np.ones(200)}}, "no constant 'r'"),
        ({"keep": [6]}, "keep: 6"),
        ({"keep": ["age"]}, "keep: 'age'"),
        ({"groups": [0, 1]}, "groups has 2 labels"),
        ({"groups": [0, 0, 1, 1, 2, 2], "keep": [0]}, "keep splits the group 0"),
    ],
)
def test_bad_data_is_named(entry, change, message):
    with pytest.raises(l20.DataError, match=message):
        entry(**{"X": X, "Y": Y, "family": families.poisson} | change)
