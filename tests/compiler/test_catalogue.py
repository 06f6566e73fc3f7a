"""The catalogue's families that are declared by a log-density or need a special function."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import l20dsl as l20
from l20dsl import families

PEERS = {
    "student_t": ({"scale": 1.5, "df": 3.5}, lambda e: stats.t(3.5, e, 1.5)),
    "gumbel": ({"scale": 0.7}, lambda e: stats.gumbel_r(e, 0.7)),
    "log_logistic": ({"shape": 2.5}, lambda e: stats.fisk(2.5, scale=np.exp(e))),
    "skew_normal": ({"scale": 2, "shape": -3}, lambda e: stats.skewnorm(-3, e, 2)),
    "beta_binomial": (
        {"trials": 12, "precision": 4},
        lambda e: stats.betabinom(12, 4 * special.expit(e), 4 * special.expit(-e)),
    ),
}


@pytest.mark.parametrize("name", PEERS)
def test_agrees_with_scipy(name):
    constants, peer = PEERS[name]
    family, eta = getattr(families, name).given(**constants), 0.6
    peer = peer(eta)
    y = peer.ppf([1e-6, 0.1, 0.5, 0.6, 0.97, 1 - 1e-6])
    expected = peer.logpmf(y) if hasattr(peer, "logpmf") else peer.logpdf(y)
    assert_allclose(family.logpdf(y, eta), expected, 1e-10)
    assert_allclose(family.cdf(y, eta), peer.cdf(y), 1e-8)
    assert_allclose(family.mean(eta), peer.mean(), 1e-8)
    draws = family.sample(np.full(5000, eta), seed=0)
    assert_allclose((draws[:, None] <= y).mean(axis=0), peer.cdf(y), atol=0.025)


def test_the_limits_of_large_constants():
    y = np.array([0.0, 3, 12])
    student = families.student_t.given(scale=2, df=1e15)
    assert_allclose(student.logpdf(y, 1), stats.norm.logpdf(y, 1, 2), 1e-11)
    assert_allclose(student.cdf(-y, 0), stats.norm.cdf(-y, 0, 2), 1e-11)
    binomial = families.beta_binomial.given(trials=12, precision=1e15)
    assert_allclose(binomial.logpdf(y, 1), stats.binom.logpmf(y, 12, special.expit(1)), 1e-11)


def test_huber():
    family, y = families.huber.given(scale=2), np.array([-9, -1, 1.5, 30])

    def height(x):
        return np.exp(-special.huber(1.345, (x - 1) / 2))

    def below(x):
        edges = np.clip([-200, 1 - 2.69, 1 + 2.69, 200], None, x)
        return sum(integrate.quad(height, *ends)[0] for ends in itertools.pairwise(edges))

    assert_allclose(family.logpdf(y, 1), np.log(height(y) / below(200)), 1e-9)
    assert_allclose(family.cdf(y, 1), np.array([below(x) for x in y]) / below(200), 1e-9)


@pytest.mark.parametrize("dispersion", [0, 0.8])
def test_generalized_poisson_has_its_moments(dispersion):
    y = np.arange(600)
    mass = np.exp(families.generalized_poisson.given(dispersion=dispersion).logpdf(y, np.log(3)))
    assert_allclose([mass.sum(), mass @ y, mass @ (y - 3) ** 2], [1, 3, 3 * (1 + dispersion) ** 2])


@pytest.mark.parametrize("theta", [[3, -4], [0.2, 0, 0.1], [90, -300, 0, 7, 1, 1, 2, 3, 4, 5, 6]])
def test_von_mises_fisher(theta):
    kappa, family = np.linalg.norm(theta), families.von_mises_fisher
    peer = stats.vonmises_fisher(theta / kappa, kappa)
    y, draws = peer.rvs(4000, random_state=0), family.sample(np.tile(theta, (4000, 1)), seed=0)
    assert_allclose(family.logpdf(y[:5], theta), peer.logpdf(y[:5]), 1e-9)
    assert_allclose(np.linalg.norm(draws, axis=1), 1)
    for direction in theta, np.eye(len(theta))[0]:
        assert stats.ks_2samp(y @ direction, draws @ direction).pvalue > 0.001


def test_von_mises_fisher_is_uniform_at_zero():
    assert_allclose(families.von_mises_fisher.logpdf([0, 0, 1], [0, 0, 0]), -np.log(4 * np.pi))


@pytest.mark.parametrize(("power", "scale"), [(1.02, 1), (1.5, 2), (1.5, 0.001), (1.97, 0.3)])
def test_tweedie_is_a_poisson_sum_of_gammas(power, scale):
    mu, y, count = 2.5, np.array([1e-3, 0.9, 2.4, 11]), np.arange(1, 20000)[:, None]
    rate, shape = mu ** (2 - power) / (scale * (2 - power)), (2 - power) / (power - 1)
    terms = stats.gamma.logpdf(y, count * shape, scale=mu / (rate * shape))
    expected = special.logsumexp(stats.poisson.logpmf(count, rate) + terms, axis=0)
    family = families.tweedie.given(power=power, scale=scale)
    assert_allclose(family.logpdf(np.r_[0, y], np.log(mu)), np.r_[-rate, expected], 1e-9)


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("tweedie", {"power": 1.4, "scale": 1.5}),
        ("student_t", {"scale": 0.5, "df": 3}),
        ("skew_normal", {"scale": 1, "shape": 3}),
        ("generalized_poisson", {"dispersion": 0.5}),
    ],
)
def test_constants_are_recovered(name, constants):
    family, X = getattr(families, name), np.random.default_rng(0).normal(size=(3000, 20))
    y = family.given(**constants).sample(0.5 + 0.4 * X[:, 3] - 0.3 * X[:, 7], seed=1)
    fit = l20.fit(X, y, family, k=2)
    assert list(fit.support) == [3, 7]
    assert {key: fit.constants[key][0] for key in constants} == pytest.approx(constants, rel=0.2)


def test_rows_of_counts():
    eta, y = np.array([0.5, -1, 2]), np.array([[0, 0, 7], [3, 1, 40], [0, 0, 0], [1, 0, 0]])
    totals, shares, alpha = y.sum(axis=1), special.softmax(eta), np.exp(eta)
    plain, mixed = families.multinomial_counts, families.dirichlet_multinomial
    assert_allclose(plain.logpdf(y, eta), stats.multinomial.logpmf(y, totals, shares), atol=1e-12)
    expected = stats.dirichlet_multinomial.logpmf(y, alpha, totals)
    assert_allclose(mixed.logpdf(y, eta), expected, atol=1e-12)
    assert_allclose(mixed.logpdf(y, eta + 35), plain.logpdf(y, eta), atol=1e-10)
    for family, inflation in (plain, 1), (mixed, (20 + alpha.sum()) / (1 + alpha.sum())):
        assert_allclose(family.mean(eta), shares)
        draws = family.sample(np.tile(eta, (20000, 1)), seed=0, constants={"total": 20})
        assert_allclose(draws.var(axis=0), 20 * shares * (1 - shares) * inflation, 0.06)


def test_ising_at_any_length():
    states = np.array(list(itertools.product([0, 1], repeat=4)))
    pairs = [states[:, a] * states[:, b] for a, b in itertools.combinations(range(4), 2)]
    eta = np.random.default_rng(0).normal(size=10)
    expected = special.log_softmax(np.column_stack([states, *pairs]) @ eta)
    assert_allclose(families.ising.logpdf(states, eta), expected)
    with pytest.raises(l20.DeclarationError, match="2 to 14 columns"):
        families.ising.sized(columns=40)


@pytest.mark.parametrize(
    ("name", "width", "constants"),
    [
        ("ising", 6, {}),
        ("multinomial_counts", 4, {"total": 9}),
        ("dirichlet_multinomial", 4, {"total": 9}),
    ],
)
def test_true_rows_are_found_for_a_row_of_responses(name, width, constants):
    family, X = getattr(families, name), np.random.default_rng(0).normal(size=(600, 30))
    eta = X[:, [3, 7]] @ np.random.default_rng(1).choice([-0.5, 0.5], (2, width))
    Y = family.sample(eta, seed=2, constants=constants)
    fit = l20.fit(X, Y, family)
    assert list(fit.support) == [3, 7]
    assert fit.converged
    assert fit.loglik >= family.logpdf(Y, eta).sum()
    assert np.isfinite(fit.stderr[[3, 7]]).all()


def test_the_tweedie_mean_needs_no_scale():
    assert_allclose(families.tweedie.given(power=1.5).mean([0, 1]), [1, np.e])


@pytest.mark.parametrize(("frailty", "at_boundary"), [(None, True), (2.0, False)])
def test_a_negative_multinomial_says_when_r_is_infinite(frailty, at_boundary):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 6))
    means = 3 * np.exp(0.1 * X[:, [1]] * [1, -1, 0.5])
    shared = rng.gamma(frailty, 1 / frailty, (300, 1)) if frailty else 1
    Y = rng.poisson(means * shared) if frailty else rng.binomial(12, means / 12)
    fit = l20.fit(X, Y, families.negative_multinomial, k=1)
    assert (fit.converged, fit.at_boundary) == (True, at_boundary)
    if at_boundary:
        assert fit.loglik == pytest.approx(l20.fit(X, Y, families.poisson, k=1).loglik, abs=1e-4)
