"""Confidence and prediction intervals, and the summaries that show them."""

import numpy as np
import pytest
from interval_coverage import CASES, coverage
from numpy.testing import assert_allclose
from scipy import stats

import l20dsl as l20
from l20dsl import families
from l20dsl.results import quantiles

rng = np.random.default_rng(0)
X = rng.normal(size=(500, 3))
COUNTS = rng.negative_binomial(3, 3 / (3 + np.exp(1 + X[:, 0] / 2)))


@pytest.mark.parametrize("case", ["gamma", "wrong_variance", "clusters"])
def test_intervals_cover(case):
    coefficients, constants = coverage(CASES[case], 150)
    assert 91 < np.mean([*coefficients, *constants.values()]) < 99


def test_with_many_rows_they_are_walds_and_a_constants_is_on_its_links_scale():
    fit = l20.fit(X, COUNTS, families.negative_binomial, k=3)
    table = fit.intervals(0.9).set_index("term")
    assert list(table.index) == ["(intercept)", "x0", "x1", "x2", "r"]
    assert_allclose(table["stderr"] ** 2, fit.covariance[0].diagonal())
    slopes, r = table[:4], table.loc["r"]
    assert_allclose(slopes["upper"] - slopes["coef"], 1.645 * slopes["stderr"], rtol=0.02)
    assert_allclose(
        slopes["p"], 2 * stats.norm.sf(abs(slopes["coef"]) / slopes["stderr"]), atol=3e-3
    )
    assert np.log(r["upper"] / r["lower"]) / 2 == pytest.approx(
        1.645 * r["stderr"] / r["coef"], 0.02
    )
    assert np.sqrt(r["lower"] * r["upper"]) == pytest.approx(r["coef"], rel=0.03)
    assert fit.intervals(1 - slopes["p"]["x1"])[["lower", "upper"]].abs().min(axis=1)[2] < 1e-9


def test_a_constant_at_the_end_of_its_range_has_no_error():
    fit = l20.fit(X, rng.binomial(6, 0.5, 500), families.negative_binomial, k=3)
    table = fit.intervals()
    assert fit.at_boundary
    assert table["stderr"].isna().tolist() == [False] * 4 + [True]
    assert table[["lower", "upper"]].iloc[-1].tolist() == [0, np.inf]


def test_a_fit_that_chose_its_terms_refuses():
    chosen = l20.fit(X, COUNTS, families.poisson, k=1)
    for ask in chosen.intervals, lambda: chosen.summary(intervals=True):
        with pytest.raises(ValueError, match="infer"):
            ask()
    kept = l20.fit(X, COUNTS, families.poisson, k=0, keep=[0])
    assert_allclose(chosen.intervals(naive=True)["lower"], kept.intervals()["lower"], rtol=1e-6)
    assert "ignore that these data chose" in chosen.summary(intervals=True, naive=True)
    with pytest.raises(ValueError, match="shrunken"):
        l20.fit(X, COUNTS, families.poisson, solver="l21", penalty=50.0).intervals(naive=True)
    with pytest.raises(ValueError, match="level"):
        kept.intervals(95)


def test_a_gaussian_prediction_interval_is_the_textbook_one():
    A, y = np.c_[np.ones(25), X[:25]], X[:25, 0] + X[25:50, 0]
    fit, new = l20.fit(X[:25], y, families.gaussian, k=3), np.c_[np.ones(5), 2 * X[-5:]]
    noise, V = ((y - fit.predict(A[:, 1:])) ** 2).mean(), fit.covariance[0][:4, :4]
    half = stats.t.ppf(0.975, 21) * np.sqrt(25 / 21 * (noise + (new @ V * new).sum(axis=1)))
    expected = fit.predict(new[:, 1:]) + np.outer([-1, 1], half)
    assert_allclose(fit.predict_interval(new[:, 1:]), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "eta"),
    [
        (families.poisson, 5 + X[:, 0] / 2),
        (families.gamma.given(shape=2), X[:, 0] / 2),
        (families.dirichlet, 6 + X / 2),
    ],
)
def test_prediction_intervals_hold_new_values(family, eta):
    fit = l20.fit(X, family.sample(eta, 1), family, k=3)
    lower, upper = fit.predict_interval(X, 0.8)
    new = np.array([family.sample(eta, seed) for seed in range(2, 12)])
    assert lower.shape == new.shape[1:]
    assert ((lower <= new) & (new <= upper)).mean() == pytest.approx(0.8, abs=0.035)


def test_intervals_of_several_columns_allow_for_the_error_of_few_rows():
    rng, held = np.random.default_rng(1), []
    for _ in range(6):
        X, Y = rng.normal(size=(100, 5)), rng.dirichlet([6, 4, 8], 100)
        lower, upper = l20.fit(X[:40], Y[:40], families.dirichlet, k=5).predict_interval(X[40:])
        held.append((lower < Y[40:]) & (Y[40:] < upper))
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


def test_prediction_intervals_of_rows_in_pieces_are_those_of_all(monkeypatch):
    trials = {"trials": 20 + np.arange(len(X))}
    fit = l20.fit(X, COUNTS.clip(max=20), families.binomial, k=3, constants=trials)
    whole = fit.predict_interval(X, constants=trials)
    monkeypatch.setattr(quantiles, "_CELLS", 900)
    assert_allclose(fit.predict_interval(X, constants=trials), whole)


def test_a_summary_shows_rate_ratios_with_their_intervals():
    fit = l20.fit(X, COUNTS, families.poisson, k=3)
    text = fit.summary(intervals=True, level=0.9, exponentiate=True)
    line = next(line for line in text.split("\n") if line.split()[:2] == ["x0", "y"])
    expected = np.exp(fit.intervals(0.9).loc[1, ["coef", "lower", "upper"]].astype(float))
    assert_allclose(np.array(line.split()[2:5], float), expected, rtol=1e-3)


def test_hundreds_of_responses_get_a_brief_summary():
    fit = l20.fit(
        X, X[:, :1] * np.arange(301) + rng.normal(size=(500, 301)), families.gaussian, k=1
    )
    lines = fit.summary().split("\n")
    assert len(lines) < 20 < 300 < fit.summary(brief=False).count("\n")
    assert max(map(len, lines)) < 120
    assert_allclose(np.array(lines[-3].split()[1:], float), [0, 75, 150, 225, 300], atol=0.3)


def test_a_quasi_likelihood_is_labelled():
    quasi = l20.Family("quasi-Poisson", support=l20.counts, T="y", phi="exp(theta)")
    fit, true = (l20.fit(X, COUNTS, family, k=3) for family in (quasi, families.poisson))
    assert (fit.quasi, true.quasi) == (True, False)
    for text in repr(fit), fit.summary(), fit._repr_html_():
        assert "quasi-loglik" in text
        assert f"{fit.dispersion[0]:.4g}" in text
    assert_allclose(fit.model_stderr, true.model_stderr * np.sqrt(true.dispersion))


def test_data_that_chose_every_candidate_still_chose():
    X = np.random.default_rng(1).normal(size=(50, 3))
    fit = l20.fit(X[:, :2], X @ [5, 5, 1], families.gaussian)
    assert fit.k == 2
    with pytest.raises(ValueError, match="infer"):
        fit.intervals()


def test_a_partial_likelihood_shows_no_intercept():
    times = np.random.default_rng(2).exponential(size=len(X))
    text = l20.fit(X, times, families.cox, k=3).summary(intervals=True)
    assert "x2" in text
    assert "intercept" not in text
