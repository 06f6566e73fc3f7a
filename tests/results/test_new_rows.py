"""Fits that hold more than coefficients: cuts, a baseline hazard, a correlation, fills, bounds."""

import numpy as np
import pandas as pd
import pytest
import tables
from numpy.testing import assert_allclose, assert_array_equal
from scipy import differentiate, special, stats

import l20dsl as l20
from l20dsl import families

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2)) + 3
LATENT = X[:, 0] - 3 + rng.logistic(size=400)
GRADES = np.array(["low", "fair", "high"])
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(
    grade=pd.Categorical(GRADES[np.digitize(LATENT, [-1, 1])], GRADES, ordered=True),
    stage=10 * np.digitize(LATENT[::-1], [-2, 0, 1]),
)


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    assert l20.load(folder / "fit.json").summary() == fit.summary()
    return l20.load(folder / "fit.json")


def test_ordered_levels_have_cuts_in_place_of_an_intercept(tmp_path):
    model = l20.Model(families.ordinal(l20.dense("a + b")).observe(["grade", "stage"]))
    whole = reloaded(model.fit(TABLE), tmp_path)
    fit, codes = whole["grade"], TABLE["grade"].cat.codes.to_numpy()
    table = fit.intervals()
    assert table["term"].tolist() == ["a", "b", "cut1", "cut2"]
    assert (fit.parameters, whole["stage"].parameters, whole.parameters) == (4, 5, 9)

    def logliks(v):
        eta, far = (v[:2].T @ X.T).T, np.full_like(v[:1], np.inf)
        cuts = np.concatenate([-far, v[2:], far])
        return np.log(special.expit(cuts[codes + 1] - eta) - special.expit(cuts[codes] - eta))

    at = table["coef"].to_numpy()
    H = differentiate.hessian(lambda v: -logliks(v).sum(axis=0), at, initial_step=0.02).ddf
    influence = differentiate.jacobian(logliks, at, initial_step=0.02).df @ np.linalg.inv(H)
    assert_allclose(table["model_stderr"], np.sqrt(np.linalg.inv(H).diagonal()), rtol=1e-3)
    scale = np.outer(table["stderr"], table["stderr"])
    assert_allclose(fit.covariance[0][:4, :4] / scale, influence.T @ influence / scale, atol=0.03)
    assert_array_equal(fit.classes, GRADES)
    assert_allclose(np.log(whole.predict(TABLE)["grade"][np.arange(400), codes]), logliks(at))
    assert whole.score(TABLE) == pytest.approx(whole.loglik / 400)
    draws = whole.sample(TABLE, seed=0)
    assert (set(draws["grade"]), set(draws["stage"])) == (set(GRADES), {0, 10, 20, 30})
    assert stats.kstest(fit.residuals(TABLE), "norm").pvalue > 0.01
    arrays = l20.fit(X, TABLE[["grade", "stage"]], families.ordinal, k=2)
    assert_allclose(arrays.predict(X)[:, 1], whole.predict(TABLE)["stage"], rtol=1e-5)


def test_cox_has_curves_residuals_and_errors(tmp_path):
    rng = np.random.default_rng(1)
    times, ends = rng.exponential(np.exp(3 - X[:, 0])), rng.exponential(3, 400)
    y, event = np.minimum(times, ends), times < ends
    fit = reloaded(l20.fit(X, y, families.cox, k=2, event=event), tmp_path)
    risk = fit.predict(X)
    breslow = [(event * (y <= t) / ((y >= y[:, None]) @ risk)).sum() for t in (0, 0.5, 2)]
    assert_allclose(fit.survival(X, [0, 0.5, 2]), np.exp(-np.outer(risk, breslow)), rtol=1e-6)
    assert stats.kstest(fit.residuals(X, y, event=event), "norm").pvalue > 0.01
    assert fit.score(X, y, event=event) == pytest.approx(fit.loglik / 400)
    assert (fit.parameters, fit.quasi) == (2, False)
    assert fit.intervals()["term"].tolist() == fit.to_frame()["term"].tolist() == ["x0", "x1"]
    assert_allclose(fit.covariance[0].diagonal(), fit.stderr[:, 0] ** 2)
    assert "intercept" not in fit.summary()
    assert "dispersion" not in fit.summary()
    assert_allclose(fit.stderr, fit.model_stderr, rtol=0.15)
    with pytest.raises(l20.DeclarationError):
        fit.sample(X)


def test_cox_errors_match_r():
    terms = l20.dense("age + edema + log(bili) + log(albumin)")
    fit = l20.Model(families.cox(terms).observe("time", event="dead")).fit(tables.frame("pbc"))
    expected = tables.MORE.get("pbc_cox") or pytest.skip("no reference")
    assert_allclose(fit.to_frame()["model_stderr"], expected["se"], rtol=1e-3)


def test_correlated_responses_stay_so(tmp_path):
    noise = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 2.4], [2.4, 9]], 400)
    table = TABLE.assign(u=X[:, 0] + noise[:, 0], v=noise[:, 1])
    model = l20.Model(families.multivariate_gaussian(l20.dense("a")).observe(["u", "v"]))
    fit = reloaded(model.fit(table), tmp_path)
    errors = table[["u", "v"]] - pd.DataFrame(fit.predict(table))
    assert_allclose(fit.constants["covariance"], errors.cov(ddof=0), rtol=1e-6)
    law = stats.multivariate_normal(cov=errors.cov(ddof=0))
    assert fit.score(table) == pytest.approx(law.logpdf(errors).mean())
    assert (fit.parameters, fit["u"].parameters) == (7, 3)
    drawn = pd.DataFrame(fit.sample(table, seed=0)) - pd.DataFrame(fit.predict(table))
    assert_allclose(drawn.cov(), errors.cov(), rtol=0.25)


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_a_score_treats_missing_cells_as_the_fit_did(missing, tmp_path):
    table = TABLE.assign(
        a=TABLE["a"].mask(TABLE.index < 30), y=np.where(X[:, 1] > 4, np.nan, LATENT)
    )
    model = l20.Model(families.gaussian(l20.dense("a + b")).observe("y"))
    of_model = reloaded(model.fit(table, missing=missing), tmp_path)
    fit = l20.fit(table[["a", "b"]], table["y"], families.gaussian, k=2, missing=missing)
    fit, seen = reloaded(fit, tmp_path), table.dropna(subset=["y", "a"][: 1 + (missing == "drop")])
    assert fit.score(table, table["y"]) == pytest.approx(fit.loglik / len(seen))
    assert of_model.score(table) == pytest.approx(fit.loglik / len(seen))
    assert np.isfinite(of_model.residuals(table)["y"]).sum() == len(seen)
    assert of_model.score(table, missing="drop") == pytest.approx(of_model.score(table.dropna()))
    with pytest.raises(l20.DataError, match="missing"):
        of_model.score(table, missing="error")


def test_a_coefficient_on_its_bound_has_no_error():
    y = LATENT - X[:, 1]
    fit = l20.fit(X, y, families.gaussian, k=2, bounds=(-0.5, None))
    held = l20.fit(X[:, :1], y, families.gaussian, k=1, offset=-0.5 * X[:, 1])
    assert fit.parameters == held.parameters
    assert_allclose(fit.stderr[:, 0], [held.stderr.item(), np.nan], rtol=1e-5)


def test_tallies_are_drawn_with_their_totals():
    totals = np.random.default_rng(3).integers(5, 50, 400)
    Y = families.multinomial_counts.sample(
        np.outer(X[:, 0] - 3, [1, 0, -1]), 0, constants={"total": totals}
    )
    table = TABLE.assign(u=Y[:, 0], v=Y[:, 1], w=Y[:, 2])
    fit = l20.Model(families.multinomial_counts(l20.dense("a")).observe(["u", "v", "w"])).fit(table)
    assert_array_equal(sum(fit.sample(table, seed=0).values()), totals)
    assert stats.kstest(fit["u"].residuals(table)[:, 0], "norm").pvalue > 0.01


def test_a_t_with_no_mean_predicts_its_centre():
    y = X[:, 0] + np.random.default_rng(2).standard_cauchy(400)
    fit = l20.fit(X, y, families.student_t.given(df=1), k=1)
    assert_allclose(fit.predict(X), fit.predict(X, kind="eta"), atol=1e-6)
