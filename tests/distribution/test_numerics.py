"""Draws, means and distribution functions that come from the density alone."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import l20dsl as l20
from l20dsl import Family, distribution, families
from l20dsl.distribution.means import _on_line
from l20dsl.distribution.members import Member

N = 5_000
NONE = np.empty((0, 1))


def spread(lo, hi, seed=0):
    return np.exp(np.random.default_rng(seed).uniform(np.log(lo), np.log(hi), N))


def bare(family):
    """Return a declaration with no link, sampler or mean to lean on."""
    return replace(family.declaration.with_link("canonical"), sampler=None, mean=None)


class Zeta:
    """scipy's own zipf sums its cdf term by term."""

    def __init__(self, a):
        self.a, self.pmf, self.mean = a, stats.zipf(a).pmf, stats.zipf(a).mean

    def cdf(self, y):
        return 1 - special.zeta(self.a, y + 1) / special.zeta(self.a)


PARETO = Family(
    "pareto",
    support=l20.interval(1, l20.inf),
    h="1/y",
    T="log(y)",
    phi="-log(-theta)",
    domain="theta < 0",
)
ZETA = Family("zeta", support=l20.integers(1, l20.inf), h=1, T="log(y)", domain="theta < -1")
a, b, small, large = spread(0.2, 1e3), spread(0.2, 1e3, 1), spread(0.01, 30, 2), spread(30, 1e8, 3)
trials, chance, tail = np.floor(spread(1, 1e5)), spread(0.01, 0.99, 1), spread(1.3, 4)

# The family, θ, its constants and the same distribution in scipy.
CASES = {
    "sharp": (
        families.gaussian_location_scale,
        [1e4 * small, np.full(N, -5e3)],
        [],
        stats.norm(small, 0.01),
    ),
    "small counts": (families.poisson, [np.log(small)], [], stats.poisson(small)),
    "large counts": (families.poisson, [np.log(large)], [], stats.poisson(large)),
    "long counts": (
        families.negative_binomial,
        [-np.log1p(0.5 / a)],
        [[0.5]],
        stats.nbinom(0.5, 0.5 / (0.5 + a)),
    ),
    "bounded counts": (
        families.binomial,
        [special.logit(chance)],
        [trials],
        stats.binom(trials, chance),
    ),
    "any scale": (families.gamma, [-1 / large], [a], stats.gamma(a, scale=large / a)),
    "singular ends": (families.beta, [a + 0.1, b + 0.1], [], stats.beta(a + 0.1, b + 0.1)),
    "skewed": (families.lognormal, [np.log(small)], [[9.0]], stats.lognorm(3, scale=small)),
    "heavy tail": (PARETO, [-tail], [], stats.pareto(tail)),
    "heavy counts": (ZETA, [-tail - 1.4], [], Zeta(tail + 1.4)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_scipy_with_a_different_theta_in_every_row(name):
    family, theta, constants, peer = CASES[name]
    declaration, theta = bare(family), np.array(theta)
    constants = np.array(constants) if constants else NONE
    rng = np.random.default_rng(4)
    y = distribution.sample(declaration, theta, constants, rng)[0]
    below = peer.cdf(y)
    jitter = peer.pmf(y) * rng.random(N) if declaration.supports[0].discrete else 0
    assert stats.kstest(below - jitter, "uniform").pvalue > 1e-3

    theta, constants = theta[:, :300], constants[:, :300]
    found = distribution.cdf(family.declaration.with_link("canonical"), y[:300], theta, constants)
    np.testing.assert_allclose(found, below[:300], atol=1e-6)
    means = _on_line(distribution.require_inside(declaration, theta, constants))
    np.testing.assert_allclose(means, peer.mean()[:300], rtol=1e-7)


def test_both_of_two_sharp_peaks_are_drawn():
    h = "exp(-(y - 3)**2/2e-4) + 3*exp(-(y + 40)**2/2e-4)"
    declaration = Family("peaks", support=l20.reals, h=h, T="y").declaration
    y = distribution.sample(declaration, np.zeros((1, 150)), NONE, np.random.default_rng(0))[0]
    assert np.mean(y > 0) == pytest.approx(0.25, abs=0.1)
    assert np.std(np.where(y > 0, y - 3, y + 40)) == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize(("depth", "mode"), [(1, 1), (100, 1), (1e-3, 30), (1, 12), (1e5, 0.3)])
def test_both_wells_of_a_quartic_are_drawn(depth, mode):
    wells = Family("wells", support=l20.reals, h=1, T=("y**2", "y**4"), domain="theta2 < 0")
    theta = np.tile([[2 * depth * mode**2], [-depth]], 200)
    y = distribution.sample(wells.declaration, theta, NONE, np.random.default_rng(0))
    assert np.mean(y > 0) == pytest.approx(0.5, abs=0.12)


def test_a_spike_among_counts_is_drawn():
    heaped = Family("heaped", support=l20.counts, h="30**y/factorial(y)", T="(y == 37)")
    y = distribution.sample(
        heaped.declaration, np.full((1, N), 3.0), NONE, np.random.default_rng(0)
    )
    odds = np.exp(3) * stats.poisson(30).pmf(37) / (1 - stats.poisson(30).pmf(37))
    assert np.mean(y == 37) == pytest.approx(odds / (1 + odds), abs=0.025)


def test_the_cdf_is_accurate_in_the_tails_and_at_the_ends():
    normal = families.gaussian.given(variance=1)
    assert normal.cdf(-20, 0) == pytest.approx(stats.norm.cdf(-20), rel=1e-7, abs=0)
    assert normal.cdf(1e8 + 1, 1e8) == pytest.approx(stats.norm.cdf(1), rel=1e-6)
    np.testing.assert_array_equal(normal.cdf([-np.inf, np.inf, np.nan], 0), [0, 1, np.nan])
    found = families.bernoulli.cdf([-1, -0.5, 0, 0.5, 1, 2], 0)
    np.testing.assert_allclose(found, [0, 0, 0.5, 0.5, 1, 1])
    assert families.beta.cdf(1 - 1e-9, np.log([1, 0.05])) == pytest.approx(1 - 1e-9**0.05, abs=2e-5)


def test_a_mean_that_does_not_exist_is_infinite():
    assert distribution.mean(PARETO.declaration, np.array([[-0.8, -2]]), NONE)[0] == pytest.approx(
        [np.inf, 2]
    )


def test_the_log_logistic_mean_has_a_closed_form(monkeypatch):
    monkeypatch.delattr(Member, "over")
    shape = np.array([0.3, 0.5, 1, 1.001, 2.5, 1e6])
    with np.errstate(invalid="ignore"):
        expected = np.where(
            shape > 1, np.exp(2) * special.beta(1 + 1 / shape, 1 - 1 / shape), np.inf
        )
    found = families.log_logistic.mean(2.0, constants={"shape": shape})
    np.testing.assert_allclose(found, expected, rtol=1e-10)


def test_without_a_mean_the_centre_is_predicted():
    t, eta, constants = families.student_t, np.full((1, 3), 7.0), np.array([[2, 2, 2], [0.5, 1, 3]])
    for declaration in t.declaration, replace(t.declaration, mean=None):
        means = distribution.mean(declaration, eta, constants)
        np.testing.assert_allclose(means, [[np.nan, np.nan, 7]])
        np.testing.assert_allclose(distribution.prediction(declaration, eta, constants), eta)


def test_means_without_a_formula():
    theta = np.array([[0.5, 3.0], [2.0, -1.0]])
    found = distribution.mean(bare(families.von_mises), theta, NONE)
    np.testing.assert_allclose(found[0], np.arctan2(theta[1], theta[0]))
    theta = np.array([[0.1, 2, 30, 4, 5.0]]).T
    np.testing.assert_allclose(
        distribution.mean(bare(families.dirichlet), theta, NONE), theta / theta.sum()
    )
    pair = Family(
        "pair",
        support=(l20.positive, l20.binary),
        h="exp(-y1)",
        T=("y1*y2",),
        phi="log(1 + 1/(1 - theta))",
        domain="theta < 1",
    )
    # The weights of y2 = 0 and y2 = 1 are 1 and 2, and y1 has means 1 and 2 in them.
    np.testing.assert_allclose(
        distribution.mean(pair.declaration, np.array([[0.5]]), NONE)[:, 0], [5 / 3, 2 / 3]
    )


def test_a_finite_support_may_differ_between_rows():
    family = Family("pair", support=(l20.integers(0, "m"), l20.binary), h=1, T=("y1", "y2"))
    m = np.tile([1.0, 4.0], 500)
    y = distribution.sample(
        family.declaration, np.zeros((2, 1000)), m[None], np.random.default_rng(0)
    )
    assert (set(y[0, ::2]), set(y[0, 1::2])) == ({0, 1}, {0, 1, 2, 3, 4})


def test_draws_stay_off_open_ends():
    assert families.gamma.given(shape=1e-3).sample(np.zeros(200), seed=0).min() > 0
    y = families.beta.sample(np.full((200, 2), -6.0), seed=0)
    assert 0 < y.min() <= y.max() < 1
    assert families.dirichlet.sample(np.full((200, 3), -8.0), seed=0).min() > 0


def test_what_cannot_be_drawn_says_why():
    rng, theta = np.random.default_rng(0), np.ones((3, 2))
    with pytest.raises(l20.DeclarationError, match="needs sampler="):
        distribution.sample(bare(families.dirichlet), theta, NONE, rng)
    one_draw = replace(bare(families.dirichlet), sampler=lambda theta, rng: rng.dirichlet(theta[0]))
    with pytest.raises(l20.DeclarationError, match=r"shape \(2, 3\), not \(3,\)"):
        distribution.sample(one_draw, theta, NONE, rng)
    for huge in 33.0, 60.0:
        with pytest.raises(l20.DataError, match="row 1"):
            distribution.sample(bare(families.poisson), np.array([[0, huge]]), NONE, rng)
