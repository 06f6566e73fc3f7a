"""Constants and starts, against scipy's optimisers."""

import numpy as np
import pytest
from interval_coverage import BOX_COX
from scipy import optimize, stats

import l20dsl as l20
from l20dsl import families


def maximum(loglik, start):
    found = optimize.minimize(lambda x: -loglik(x), start, method="BFGS", options={"gtol": 1e-7})
    return -found.fun, found.x


@pytest.mark.parametrize(("centre", "unit"), [(0, 1), (1e6, 1), (0, 1e6), (3e-5, 1e-6)])
def test_a_student_fit_follows_the_units_of_y(centre, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    z = 2 * X[:, 3] + rng.standard_t(3, 300)
    fit = l20.fit(X, centre + unit * z, families.student_t, k=1)
    best, (_, slope, _, df) = maximum(
        lambda x: stats.t.logpdf(z, np.exp(x[3]), x[0] + x[1] * X[:, 3], np.exp(x[2])).sum(),
        [0, 2, 0, 1],
    )
    assert fit.converged
    assert not fit.separated
    assert fit.loglik + 300 * np.log(unit) == pytest.approx(best, abs=1e-5)
    assert fit.coef[3, 0] / unit == pytest.approx(slope, abs=1e-4)
    assert fit.constants["df"][0] == pytest.approx(np.exp(df), rel=1e-3)


def test_one_shape_serves_all_the_responses():
    rng = np.random.default_rng(1)
    x = rng.normal(size=150)
    Y = rng.gamma(3, np.exp(np.outer(x, [0.5, -0.3]) + np.array([0, 2])) / 3)
    fit = l20.fit(x, Y, families.gamma.sharing("shape"), k=1)

    def loglik(b):
        mean, shape = np.exp(b[:2] + np.outer(x, b[2:4])), np.exp(b[4])
        return stats.gamma.logpdf(Y, shape, scale=mean / shape).sum()

    best, estimates = maximum(loglik, np.zeros(5))
    assert fit.loglik == pytest.approx(best, abs=1e-6)
    np.testing.assert_allclose(fit.constants["shape"], np.exp(estimates[4]), rtol=1e-4)


@pytest.mark.parametrize("family", [families.gaussian, families.negative_binomial])
def test_responses_with_missing_cells_are_fitted_on_their_own_rows(family):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(150, 12))
    Y = rng.negative_binomial(3, 3 / (3 + np.exp(1 + X[:, [2]] * [0.6, -0.5, 0.4]))).astype(float)
    Y[rng.random(Y.shape) < 0.3] = np.nan
    fit = l20.fit(X, Y, family, k=1, missing="drop")
    alone = [l20.fit(X[y == y, 2], y[y == y], family, k=1) for y in Y.T]
    assert list(fit.support) == [2]
    assert fit.loglik == pytest.approx(sum(one.loglik for one in alone))
    np.testing.assert_allclose(fit.coef[2], [one.coef.item() for one in alone], rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sign", [1, -1])
def test_a_null_model_that_runs_off_does_not_end_the_search(seed, sign):
    rng, x = np.random.default_rng(seed), sign * np.linspace(-3, 1, 60)
    y = np.exp(2 * sign * x) - 1.3 + rng.normal(size=60)
    X = np.column_stack((rng.normal(size=(60, 20)), x))
    fit = l20.fit(X, y, families.gaussian.with_link("log"), k=1)
    expected = optimize.curve_fit(lambda x, a, b: np.exp(a + b * x), x, y, [0, sign])[0]
    assert y.mean() < 0
    np.testing.assert_allclose([fit.intercept[0], fit.coef[20, 0]], expected, atol=1e-3)


def test_a_constant_leads_the_coefficients_off_the_edge_of_the_domain():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 2))
    y = rng.poisson(mean := (3 + X @ [1, 0.25]) ** 2)
    fit = l20.fit(X, y, BOX_COX, k=2)
    assert fit.loglik >= stats.poisson.logpmf(y, mean).sum()
    assert fit.constants["lam"][0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("q", [2, 5])
def test_an_estimated_covariance_gives_the_determinant_criterion(q):
    rng = np.random.default_rng(q)
    X = rng.normal(size=(90, 300))
    Y = rng.normal(size=(90, 1)) * 3 + rng.normal(size=(90, q)) * 0.3
    Y[:, 0] += 0.4 * X[:, 7] - 0.4 * X[:, 200]  # plain only in the difference of two responses
    fit = l20.fit(X, Y, families.multivariate_gaussian, k=2)
    A = np.column_stack((np.ones(90), X[:, [7, 200]]))
    residuals = Y - A @ np.linalg.lstsq(A, Y)[0]
    law = stats.multivariate_normal(np.zeros(q), residuals.T @ residuals / 90)
    assert list(fit.support) == [7, 200]
    assert fit.loglik == pytest.approx(law.logpdf(residuals).sum())


def test_a_threshold_whose_first_guess_is_impossible():
    family = l20.Family(
        "three-parameter Frechet",
        support=l20.reals,
        logpdf="log(a/s) - (1 + a)*log((y - m)/s) - ((y - m)/s)**(-a)",
        parameters={"m": l20.reals},
        constants={"s": l20.positive, "a": l20.positive},
    )
    X = np.random.default_rng(2).normal(size=(300, 8))
    y = 100 + 10 * X[:, 2] + stats.invweibull.rvs(3, 0, 10, size=300, random_state=1)
    best = optimize.minimize(
        lambda b: -stats.invweibull.logpdf(y, b[3], b[0] + b[1] * X[:, 2], b[2]).sum(),
        [100, 10, 10, 3],
        method="Nelder-Mead",
        options={"fatol": 1e-9},
    )
    assert l20.fit(X, y, family, k=1).loglik == pytest.approx(-best.fun, abs=1e-5)


def test_a_null_model_on_a_plateau_still_finds_its_predictor():
    rice = l20.Family(
        "Rice",
        support=l20.positive,
        logpdf="log(y/s**2*exp(-(y**2 + v**2)/(2*s**2))*besseli(0, y*v/s**2))",
        parameters={"v": l20.positive},
        constants={"s": l20.positive},
    )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    signal = np.exp(7 + 0.6 * X[:, 2])
    y = np.hypot(signal + 50 * rng.normal(size=300), 50 * rng.normal(size=300))
    fit = l20.fit(X, y, rice, k=1)
    assert not fit.separated
    assert fit.loglik > stats.rice.logpdf(y, signal / 50, scale=50).sum()


@pytest.mark.parametrize("unit", [1e-14, 1e8, 1e14])
def test_a_constant_is_found_far_from_its_first_guess(unit):
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    y = rng.gamma(3, np.exp(0.5 * x))
    for family in families.inverse_gaussian, families.gaussian.with_link("log"):
        fit, plain = (l20.fit(x, u * y, family, k=1) for u in (unit, 1))
        assert fit.loglik + 300 * np.log(unit) == pytest.approx(plain.loglik, abs=1e-6)


@pytest.mark.parametrize("mean", [400, 1e6])
@pytest.mark.parametrize("shared", [False, True])
def test_the_poisson_limit_is_reported_at_any_size_of_count(mean, shared):
    rng, family = np.random.default_rng(0), families.negative_binomial
    x = rng.normal(size=300)
    Y = rng.binomial(int(10 * mean), 0.1 * np.exp(np.outer(x, [0.5, -0.3])))
    fit = l20.fit(x, Y, family.sharing("r") if shared else family, k=1)
    assert fit.at_boundary
    assert fit.loglik == pytest.approx(l20.fit(x, Y, families.poisson, k=1).loglik, abs=1e-5)
