"""Fits of likelihoods that are not a bare (h, T, φ), against R and scipy."""

import numpy as np
import pytest
import tables
from numpy.testing import assert_allclose
from scipy import optimize, stats
from tables import frame

import l20dsl as l20
from l20dsl import Family, families
from l20dsl.compiler.kernel import kernel_for

R = tables.MORE
STUDENT = Family(
    "Student t",
    support=l20.reals,
    logpdf="-(df + 1)/2*log(1 + ((y - mu)/scale)**2/df) - log(scale*sqrt(df)*beta(df/2, 1/2))",
    parameters={"mu": l20.reals},
    constants={"scale": l20.positive, "df": l20.positive},
)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 20))


def assert_matches(fit, record):
    assert fit.loglik == pytest.approx(R[record]["loglik"], abs=1e-6)
    coefficients = [fit.intercept[0], *fit.coef[:, 0]]
    assert_allclose(coefficients, R[record]["coef"][: len(coefficients)], atol=1e-4)


@pytest.mark.parametrize("name", ["weibull", "lognormal"])
def test_censored_lifetimes_match_survreg(name):
    pbc = frame("pbc")
    design = np.c_[pbc.age, pbc.edema, np.log(pbc.bili), np.log(pbc.albumin)]
    fit = l20.fit(design, pbc.time, getattr(families, name), k=4, event=pbc.dead)
    assert_matches(fit, f"pbc_{name}")


@pytest.mark.parametrize(
    ("family", "record"),
    [(families.gaussian.censored(lo=0), "tobit"), (families.poisson.inflated(0), "inflated")],
    ids=["tobit", "inflated"],
)
def test_visits_match_r(family, record):
    nmes = frame("nmes1988")
    fit = l20.fit(nmes[["chronic", "age", "school"]], nmes.visits, family, k=3)
    assert_matches(fit, f"nmes_{record}")


def test_a_hurdle_with_its_own_predictor_matches_pscl():
    count, zero = l20.dense(["chronic", "age", "school"]), l20.dense(["chronic", "school"])
    visits = families.negative_binomial.hurdle()(count, inflation=zero).observe("visits")
    fit = l20.Model(visits).fit(frame("nmes1988"))
    assert fit.loglik == pytest.approx(R["nmes_hurdle"]["loglik"], abs=1e-6)
    assert fit["visits"].constants["r"] == pytest.approx(R["nmes_hurdle"]["size"], abs=1e-4)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e6, 1e3), (0, 1e-4)])
def test_student_t_matches_scipy_in_any_units(shift, unit):
    y = 2 * X[:, 3] + np.random.default_rng(1).standard_t(3, 300)

    def loss(p):
        return -stats.t.logpdf(y, np.exp(p[3]), p[0] + p[1] * X[:, 3], np.exp(p[2])).sum()

    best = optimize.minimize(loss, [0, 2, 0, 1])
    fit = l20.fit(X, shift + unit * y, STUDENT)
    assert list(fit.support) == [3]
    assert fit.loglik + 300 * np.log(unit) == pytest.approx(-best.fun, abs=1e-6)


def test_a_loss_is_minimised():
    huber = Family(
        "pseudo-Huber",
        support=l20.reals,
        loss="sqrt(1 + (y - mu)**2)",
        parameters={"mu": l20.reals},
    )
    y = 50 + X[:, 5] + np.random.default_rng(2).standard_cauchy(300)
    best = optimize.minimize(lambda p: np.hypot(1, y - p[0] - p[1] * X[:, 5]).sum(), [50, 1])
    fit = l20.fit(X, y, huber, k=1)
    assert_allclose([fit.intercept[0], fit.coef[5, 0]], best.x, atol=1e-5)


@pytest.mark.parametrize(
    "parts",
    [
        {"loss": "Max(3*(y - mu), mu - y)/4", "parameters": {"mu": l20.reals}},
        {"loss": "(y - mu)*(0.3 - (y < mu))", "parameters": {"mu": l20.reals}},
        {"logpdf": "-Abs(y - mu) - log(2)", "parameters": {"mu": l20.reals}},
        {"T": "y", "phi": "Max(theta, -theta)"},
    ],
)
def test_a_loss_with_no_curvature_is_refused(parts):
    with pytest.raises(l20.DeclarationError, match=r"no curvature in (mu|eta)"):
        l20.fit(X, X[:, 0], Family("corner", support=l20.reals, **parts))


def test_a_curved_family_has_fewer_components_than_statistics():
    steady = Family(
        "normal with sd = mean",
        support=l20.reals,
        h="1/sqrt(2*pi)",
        T=("y", "y**2"),
        phi="-theta1**2/(4*theta2) - log(-2*theta2)/2",
        domain="theta2 < 0",
        theta=("exp(-eta)", "-exp(-2*eta)/2"),
    )
    y = np.exp(1 + X[:, 2]) * np.random.default_rng(3).normal(1, 1, 300)

    def loss(p):
        mean = np.exp(p[0] + p[1] * X[:, 2])
        return -stats.norm.logpdf(y, mean, mean).sum()

    fit = l20.fit(X, y, steady)
    assert list(fit.support) == [2]
    assert fit.loglik == pytest.approx(-optimize.minimize(loss, [1, 1]).fun, abs=1e-6)


def test_a_support_that_moves_with_a_parameter():
    extreme = Family(
        "generalised extreme value",
        support=l20.reals,
        logpdf="-log(s) - (1 + 1/xi)*log(1 + xi*(y - mu)/s) - (1 + xi*(y - mu)/s)**(-1/xi)",
        parameters={"mu": l20.reals, "s": l20.positive},
        constants={"xi": l20.interval(0, 1)},
    )
    y = stats.genextreme.rvs(-0.3, 40, 5, 300, random_state=4)
    shape, location, scale = stats.genextreme.fit(y, -0.3, loc=40, scale=5)
    want = stats.genextreme.logpdf(y, shape, location, scale).sum()
    assert l20.fit(X, y, extreme, k=0).loglik == pytest.approx(want, abs=1e-5)


def test_a_log_density_of_any_length():
    dirichlet = Family(
        "Dirichlet by its density",
        support=l20.simplex,
        logpdf="loggamma(total(a)) + total((a - 1)*log(y) - loggamma(a))",
        parameters={"a": l20.positive},
    )
    shares = families.dirichlet.sample(1 + X[:, [4]] * [0.5, 0, -0.5], seed=5)
    fit, want = (l20.fit(X, shares, family, k=1) for family in (dirichlet, families.dirichlet))
    assert_allclose(fit.coef, want.coef, atol=1e-5)
    assert fit.loglik == pytest.approx(want.loglik, abs=1e-6)


def test_a_shift_that_leaves_a_log_density_alone_is_found():
    def null_space(logpdf):
        parts = {"support": l20.classes, "logpdf": logpdf, "parameters": {"a": l20.reals}}
        return kernel_for(Family("shares", **parts).declaration).null_space(4)

    assert_allclose(abs(null_space("total(y*a) - total(y)*log(total(exp(a)))")), [[0.5] * 4])
    assert not null_space("total(y*a) - total(y)*log(1 + total(exp(a)))").size


def test_a_shared_constant_is_the_pooled_estimate():
    Y = np.random.default_rng(6).normal(size=(300, 3)) * [1, 2, 3]
    fit = l20.fit(X, Y, families.gaussian.sharing("variance"), k=0)
    assert_allclose(fit.constants["variance"], [Y.var(axis=0).mean()] * 3, rtol=1e-6)
