"""Separation, restricted domains, boundaries and estimated constants."""

import messy
import numpy as np
import pytest
import tables
from problems import draw, least_squares
from scipy import optimize, special, stats

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.glm import newton
from l20dsl.engine.solution import STALLED

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 6))
A = np.column_stack((np.ones(300), X[:, :2]))


@pytest.mark.parametrize("name", ["wine", "srbct"])
def test_separable_classes(name):
    X, labels = tables.arrays(name)
    with pytest.warns(l20.SeparationWarning) as caught:
        fit = l20.fit(X, labels, families.multinomial, k=8)
    probabilities = fit.predict(X)
    assert len(caught) == 1
    assert fit.separated
    assert fit.k == 8
    assert not fit.optimal
    assert np.isnan(fit.stderr).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(fit.classes[probabilities.argmax(axis=1)], labels)


@pytest.mark.parametrize("level", [3, 1e6])
@pytest.mark.parametrize("family", [families.poisson, families.negative_binomial])
def test_only_the_separated_response_is_held(family, level):
    rng = np.random.default_rng(1)
    flag = X[:, 0] > 1
    counts = rng.poisson(level * rng.gamma(5, 0.2, (2, 300)))
    Y = {"held": counts[0] * ~flag, "free": counts[1]}
    with pytest.warns(l20.SeparationWarning, match="of held has"):
        fit = l20.fit(flag, Y, family, k=1)
    alone = l20.fit(flag, Y["free"], family, k=1)
    assert np.isfinite(fit.coef).all()
    assert fit.coef[0, 1] == pytest.approx(alone.coef[0, 0])
    assert np.isnan(fit.stderr).tolist() == [[True, False]]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_one_overlapping_pair_is_not_separation(link):
    x = np.arange(40.0)
    y = x >= 20
    with pytest.warns(l20.SeparationWarning):
        assert l20.fit(x, y, families.bernoulli.with_link(link), k=1).separated
    y[[19, 20]] = True, False
    assert not l20.fit(x, y, families.bernoulli.with_link(link), k=1).separated


def test_a_count_column_of_zeros_is_a_finite_fit():
    problem = draw("poisson")
    with pytest.warns(l20.SeparationWarning, match="y4"):
        fit = l20.fit(problem.X, np.column_stack((problem.Y, np.zeros(200))), families.poisson)
    np.testing.assert_array_equal(fit.support, problem.support)
    assert fit.predict(problem.X)[:, 3].max() < 1e-6


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9])
def test_a_constant_gaussian_response_is_a_finite_fit(value):
    problem = draw("gaussian")
    fit = l20.fit(problem.X, np.column_stack((problem.Y, np.full(200, value))), families.gaussian)
    np.testing.assert_array_equal(fit.support, problem.support)
    assert np.isfinite(fit.loglik)


def test_negative_binomial_on_underdispersed_counts_is_poisson():
    y = np.random.default_rng(2).binomial(20, special.expit(X[:, 0] / 2 - 1))
    fit, limit = (l20.fit(X, y, f, k=1) for f in (families.negative_binomial, families.poisson))
    assert fit.at_boundary
    assert fit.converged
    assert fit.loglik == pytest.approx(limit.loglik, abs=1e-6)


def test_com_poisson_on_overdispersed_counts_is_geometric():
    y = np.random.default_rng(3).negative_binomial(0.5, 0.1, 300)
    fit = l20.fit(X, y, families.com_poisson, k=0)
    assert fit.at_boundary
    assert fit.converged
    assert fit.loglik == pytest.approx(stats.geom.logpmf(y + 1, 1 / (1 + y.mean())).sum(), abs=1e-6)


def test_an_optimum_on_a_face_of_the_domain():
    y = np.random.default_rng(4).poisson(np.maximum(2 * X[:, 0] + X[:, 1], 0))
    fit = l20.fit(X[:, :2], y, families.poisson.with_link("identity"), k=2)
    best = optimize.minimize(
        lambda b: (A @ b - y * np.log(np.maximum(A @ b, 1e-9)) + special.gammaln(y + 1)).sum(),
        [5, 0, 0],
        jac=lambda b: A.T @ (1 - y / np.maximum(A @ b, 1e-9)),
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda b: A @ b},
        options={"ftol": 1e-13},
    )
    assert fit.at_boundary
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-5)
    assert fit.predict(X[:, :2]).min() > 0


def test_a_start_is_found_inside_the_domain():
    canonical, x = families.exponential.with_link("canonical"), np.exp(X)
    y = np.random.default_rng(5).exponential(1 / (2 * x[:, 3]))
    fit = l20.fit(x, y, canonical, k=1, intercept=False)
    assert fit.support.tolist() == [3]
    assert fit.coef[3, 0] == pytest.approx(-300 / (x[:, 3] @ y))
    shifted = l20.fit(x, y, canonical, k=1, offset=50 * x[:, 0], keep=[0])
    assert shifted.loglik == pytest.approx(l20.fit(x, y, canonical, k=1, keep=[0]).loglik)
    assert l20.fit(x, y, canonical, k=0, offset=50 * X[:, 0]).converged
    with pytest.raises(l20.DataError, match="row 1 "):
        fit.predict([x[0], -x[0]], kind="eta")
    assert fit.score([x[0], -x[0]], y[:2]) == -np.inf
    with pytest.raises(l20.DataError, match="domain"):
        l20.fit(X, y, canonical, k=1, intercept=False)


def test_a_constant_that_trades_off_against_the_coefficients():
    y = np.exp(A @ [5, 0.5, -0.3]) * np.random.default_rng(6).weibull(2.5, 300)
    fit = l20.fit(X, y, families.weibull, k=2)
    best = optimize.minimize(
        lambda v: -stats.weibull_min.logpdf(y, v[3], scale=np.exp(A @ v[:3])).sum(),
        [5, 0.5, -0.3, 2.5],
    )
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert fit.constants["shape"] == pytest.approx(best.x[3], rel=1e-4)


def test_two_constants_are_estimated_together():
    family = l20.Family(
        "generalised gamma",
        support=l20.positive,
        h="c*y**(a*c - 1)/gamma(a)",
        T="y**c",
        phi="-a*log(-theta)",
        domain="theta < 0",
        constants={"a": l20.positive, "c": l20.positive},
        theta="-exp(-c*eta)",
    )
    y = stats.gengamma.rvs(2, 1.5, scale=np.exp(X[:, 0] / 2), random_state=7)
    fit = l20.fit(X, y, family, k=1)
    best = optimize.minimize(
        lambda v: -stats.gengamma.logpdf(y, *np.exp(v[2:]), scale=np.exp(A[:, :2] @ v[:2])).sum(),
        [0, 0.5, 0.7, 0.4],
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


@pytest.mark.parametrize("family", [least_squares, families.gaussian])
def test_ridge_solves_the_penalised_equations(family):
    problem = draw("gaussian", p=5, k=5)
    X = problem.X * [1, 10, 100, 0.1, 1] + 7
    fit = l20.fit(X, 3 * problem.Y, family, k=5, ridge=40.0)
    Z, B = (X - X.mean(axis=0)) / X.std(axis=0), fit.coef * X.std(axis=0)[:, None]
    residuals = 3 * problem.Y - fit.predict(X)
    np.testing.assert_allclose(Z.T @ residuals / fit.constants["variance"], 40 * B, rtol=1e-6)
    if family is families.gaussian:
        np.testing.assert_allclose(fit.constants["variance"], (residuals**2).mean(axis=0))
    assert fit.objective == pytest.approx(20 * (B**2).sum() - fit.loglik)


def test_an_iteration_limit_is_reported(monkeypatch):
    minimise = newton.minimise

    def stall(*arguments):
        minimise(*arguments)
        arguments[-2][:] = STALLED

    monkeypatch.setattr(newton, "minimise", stall)
    problem = draw("poisson")
    with pytest.warns(l20.ConvergenceWarning, match="iteration limit"):
        assert not l20.fit(problem.X, problem.Y, families.poisson, k=2).converged


@pytest.mark.parametrize("seed", [2014, 2018])
def test_a_wrong_family_converges_although_its_information_misleads(seed):
    case = messy.SEARCH["zero_inflated_poisson, skewed"](np.random.default_rng(seed))
    columns, y = np.column_stack((np.ones(len(case.X)), case.X[:, :3])), case.Y.ravel()
    fit = l20.fit(columns[:, 1:], y, families.zero_inflated_poisson, k=3)

    def loss(coef):
        odds, rate = np.exp(columns @ coef.reshape(4, 2)).T
        return -np.log((odds * (y == 0) + stats.poisson.pmf(y, rate)) / (1 + odds)).sum()

    best = optimize.minimize(loss, np.vstack((fit.intercept, fit.coef)).ravel())
    assert fit.converged
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
