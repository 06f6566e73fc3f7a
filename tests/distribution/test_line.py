"""Tails, quantiles, means and draws of log-densities and of combinators, against scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import l20dsl as l20
from l20dsl import Family, distribution, families, positive, reals
from l20dsl.distribution.layout import lay_out

CHANCES = np.array([1e-6, 0.03, 0.5, 0.8, 1 - 1e-6])
Z = "((y - mu)/s)"


def located(name, logpdf, **ranges):
    ranges = {"s": positive, **ranges}
    return Family(name, support=reals, logpdf=logpdf, parameters={"mu": reals}, constants=ranges)


STUDENT = located("t", f"-(v + 1)/2*log(1 + {Z}**2/v) - log(s*sqrt(v)*beta(v/2, 1/2))", v=positive)
GEV = located("GEV", f"-log(s) - (1 + 1/c)*log(1 + c*{Z}) - (1 + c*{Z})**(-1/c)", c=reals)
LAPLACE = located("Laplace", f"-abs({Z}) - log(2*s)")
SEMICIRCLE = located("semicircle", f"log(2/(pi*s)) + log(1 - {Z}**2)/2")
UNIFORM = located("uniform", "log((y > mu)*(y < mu + s)/s)")


def mean(declaration, _, eta, constants):
    return distribution.mean(declaration, eta, constants).item()


def call(function, family, x, eta):
    at = lay_out(family.declaration, family.fixed, np.broadcast_to(eta, np.shape(x)))
    return function(family.declaration, np.asarray(x, float), at.eta, at.constants)


@pytest.mark.parametrize(("mu", "s"), [(0.3, 1), (-4e6, 2), (2e-7, 1e-9), (5, 1e12)])
@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (STUDENT.given(v=1.1), stats.t(1.1)),
        (GEV.given(c=0.6), stats.genextreme(-0.6)),
        (GEV.given(c=-0.7), stats.genextreme(0.7)),
        (LAPLACE, stats.laplace()),
        (SEMICIRCLE, stats.semicircular()),
        (UNIFORM, stats.uniform()),
    ],
)
def test_a_log_density_at_any_location_and_scale(family, peer, mu, s):
    family, z = family.given(s=s), peer.ppf(CHANCES)
    y = mu + s * z
    assert_allclose(
        call(distribution.cdf, family, y, mu),
        peer.cdf((y - mu) / s),
        rtol=1e-7,
        atol=1e-9 * (mu < -1),
    )
    above = call(distribution.survival, family, y, mu)
    assert_allclose(above, peer.sf((y - mu) / s), rtol=1e-7, atol=1e-9 * (mu < -1))
    found = call(distribution.quantile, family, CHANCES, mu)
    assert_allclose((found - mu) / s, z, rtol=1e-4, atol=1e-7)
    assert (call(mean, family, [0], mu) - mu) / s == pytest.approx(peer.mean(), abs=1e-7)


def test_a_mean_that_does_not_exist_is_not_a_number():
    assert np.isnan([STUDENT.given(s=2, v=v).mean(3) for v in (0.2, 1)]).all()
    assert [GEV.given(s=1, c=c).mean(0) for c in (1, 3)] == [np.inf, np.inf]
    assert STUDENT.given(s=1, v=1).truncated(hi=0).mean(0) == -np.inf


def test_draws_reach_a_narrow_mode_that_leaves_no_trace():
    logpdf = "log(exp(-y**2/2) + exp(-((y - mu)/s)**2/2)/s) - log(2*sqrt(2*pi))"
    mixture = located("mixture", logpdf).given(s=1e-3)
    assert mixture.mean(4321) == pytest.approx(4321 / 2)
    assert mixture.cdf(4321, 4321) == pytest.approx(0.75)
    assert np.mean(mixture.sample(np.full(1000, 4321), seed=0) > 9) == pytest.approx(0.5, abs=0.05)


NORMAL = families.gaussian.given(variance=1)


@pytest.mark.parametrize("mu", [0.4, -30, 30])
def test_truncated_and_censored_far_into_the_tails(mu):
    cut, peer = NORMAL.truncated(0, 2), stats.truncnorm(-mu, 2 - mu, mu)
    assert cut.mean(mu) == pytest.approx(peer.mean(), rel=1e-9)
    assert_allclose(cut.cdf(peer.ppf(CHANCES), mu), CHANCES, rtol=1e-6)
    assert_allclose(call(distribution.quantile, cut, CHANCES, mu), peer.ppf(CHANCES), rtol=1e-5)
    excess = stats.norm.pdf(mu) * (1 + mu * np.sqrt(np.pi / 2) * special.erfcx(-mu / np.sqrt(2)))
    assert NORMAL.censored(lo=0).mean(mu) == pytest.approx(excess, rel=1e-8, abs=0)
    assert NORMAL.censored(hi=0).mean(-mu) == pytest.approx(-excess, rel=1e-8, abs=0)


def test_a_value_past_a_limit_stands_for_the_limit():
    below, at, above = call(distribution.tails, NORMAL.censored(0, 2), [-5, 0, 1, 7], 0.5)
    low, middle, high = stats.norm.cdf([0, 1, 2], 0.5)
    assert_allclose(below, [0, 0, middle, high])
    assert_allclose(at, [low, low, 0, 1 - high])
    assert_allclose(above, [1 - low, 1 - low, 1 - middle, 0])


def test_a_chain_on_counts_against_its_table():
    family = families.poisson.truncated(lo=2).inflated(-1, 3).hurdle().censored(hi=7)
    family = family.given(inflation1=0.1, inflation2=0.2, inflation=0.25)
    y = np.arange(-1.0, 8)
    mass = stats.poisson.pmf(y, 4) * (y >= 2)
    mass[-1] = stats.poisson.sf(6, 4)
    mass = 0.75 * (0.7 * mass / mass.sum() + 0.1 * (y == -1) + 0.2 * (y == 3)) + 0.25 * (y == 0)
    eta, reached = np.log(4), mass.cumsum()
    assert family.mean(eta) == pytest.approx(y @ mass)
    tails = call(distribution.tails, family, y, eta)
    assert_allclose(tails, [reached - mass, mass, 1 - reached], atol=1e-13)
    held = mass > 0
    for p in (reached - mass / 2)[held], np.minimum(reached[held], 1 - 1e-9):
        assert_allclose(call(distribution.quantile, family, p, eta), y[held])
    draws = family.sample(np.full(4000, eta), seed=0)
    assert stats.chisquare((draws == y[held, None]).sum(axis=1), 4000 * mass[held]).pvalue > 1e-3


def test_modelled_constants_and_limits_that_differ_by_row():
    family = families.gamma.modelling("shape").truncated(lo="a").inflated(0).given(inflation=0.2)
    a, shape = np.array([-1.0, 0.5, 30]), np.array([0.3, 2, 5])
    eta, x = np.c_[np.zeros(3), np.log(shape)], np.maximum(a, 0) * shape
    expected = 0.8 * special.gammaincc(shape + 1, x) / special.gammaincc(shape, x)
    assert_allclose(family.mean(eta, constants={"a": a}), expected, rtol=1e-9)
    draws = family.sample(np.tile(eta, (300, 1, 1)), seed=0, constants={"a": a})
    assert ((draws == 0) | (draws > a)).all()
    assert np.mean(draws == 0) == pytest.approx(0.2, abs=0.04)


def test_a_loss_predicts_the_value_that_it_fits_best():
    def mean(loss):
        return Family("loss", support=reals, loss=loss, parameters={"mu": reals}).mean(2.0)

    assert mean("sqrt(1 + (y - mu)**2)") == 2
    assert mean("exp(mu) - y*mu") == pytest.approx(np.exp(2))
    with pytest.raises(l20.DeclarationError, match="mean="):
        mean("sqrt(1 + (y - 2*mu)**2)")


def test_bad_arguments_are_named():
    with pytest.raises(l20.DataError, match="between 0 and 1"):
        call(distribution.quantile, NORMAL, [0.5, 1.0], 0)
    with pytest.raises(l20.DeclarationError, match="multivariate"):
        families.dirichlet.cdf([0.5, 0.5], [0, 0])


def test_the_mean_of_counts_whose_tail_is_a_ratio_of_gamma_functions():
    waring = l20.Family(
        "beta_negative_binomial",
        support=l20.counts,
        parameters={"r": l20.positive},
        constants={"a": l20.positive, "b": l20.positive},
        logpdf="loggamma(r + y) - loggamma(y + 1) - loggamma(r) + loggamma(a + r) + loggamma(b + y)"
        " - loggamma(a + r + b + y) - loggamma(a) - loggamma(b) + loggamma(a + b)",
    )
    means = waring.mean(np.log(3), constants={"a": [0.4, 1.3, 5], "b": 2.5})
    np.testing.assert_allclose(means, [np.inf, 7.5 / 0.3, 7.5 / 4], rtol=1e-9)


def test_a_geometric_tail_is_not_taken_for_a_power_law():
    y, family = np.arange(12), l20.families.negative_binomial.given(r=1e14)
    np.testing.assert_allclose(family.logpdf(y, 1.0), stats.poisson(np.e).logpmf(y), rtol=1e-10)
