"""Combinators against scipy's distributions, wrapped by hand in the plainest way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler.kernel import kernel_for
from l20dsl.distribution import cdf, logpdf, survival

LATTICE = np.arange(-200.0, 400)
SIGNED = l20.Family(
    "discrete normal", support=l20.integers(-l20.inf, l20.inf), h="exp(-y**2/8)", T="y"
)
WITHOUT_CDF = l20.Family(
    "logistic",
    support=l20.reals,
    logpdf="-(y - mu)/s - log(s) - 2*log(1 + exp(-(y - mu)/s))",
    parameters={"mu": l20.reals},
    constants={"s": l20.positive},
)


def truncated(p, lo=-np.inf, hi=np.inf):
    kept = p * (lo <= LATTICE) * (hi >= LATTICE)
    return kept / kept.sum()


def censored(p, lo=-np.inf, hi=np.inf):
    places = (np.clip(LATTICE, lo, hi) - LATTICE[0]).astype(int)
    return np.bincount(places, p, len(p))


def inflated(p, masses):
    return (1 - sum(masses.values())) * p + sum(m * (x == LATTICE) for x, m in masses.items())


def hurdle(p, mass):
    return inflated(p * (LATTICE != 0) / p[LATTICE != 0].sum(), {0: mass})


def poisson(eta):
    return stats.poisson.pmf(LATTICE, np.exp(eta))


def negative_binomial(eta, r):
    return stats.nbinom.pmf(LATTICE, r, r / (r + np.exp(eta)))


def column(values):
    return np.array(values, float)[:, None]


def on_arrays(function, family, y, eta, constants):
    etas = np.repeat(column(eta), len(y), axis=1)
    return function(family.declaration, np.array([y], float), etas, column(constants))


def assert_kernel_has(want, family, y, eta, constants):
    """The kernel's loss is −want, and its gradient and curvature are the loss's derivatives."""
    kernel, m = kernel_for(family.declaration), len(eta)
    terms, base = kernel.prepare(np.array([[y]], float), column(constants)[None])
    at = np.repeat(column(eta), len(y), axis=1)
    loss, gradient, curvature = kernel.evaluate(at, terms[0])
    assert_allclose(-loss - base[0], want, rtol=1e-9, atol=1e-10)
    hessian = np.einsum("ran,rbn->abn", curvature[1::2], curvature[2::2])
    hessian[range(m), range(m)] += curvature[0]
    for a, step in enumerate(1e-5 * np.eye(m)[:, :, None]):
        up, down = (kernel.evaluate(at + sign * step, terms[0]) for sign in (1, -1))
        assert_allclose(gradient[a], (up[0] - down[0]) / 2e-5, rtol=1e-5, atol=1e-6)
        assert_allclose(hessian[a], (up[1] - down[1]) / 2e-5, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "eta", "constants", "masses"),
    [
        (families.poisson.truncated(2, 9), [4.0], [], truncated(poisson(4), 2, 9)),
        (
            families.negative_binomial.hurdle().modelling("inflation").modelling("r"),
            [1.0, -0.5, 0.7],
            [],
            hurdle(negative_binomial(1, np.exp(0.7)), special.expit(-0.5)),
        ),
        (
            families.poisson.inflated(-1, 3).censored(hi="top").truncated(hi=7),
            [1.2],
            [0.1, 0.2, 5],
            censored(inflated(poisson(1.2), {-1: 0.1, 3: 0.2}), hi=5),
        ),
        (
            families.binomial.inflated(2).hurdle(),
            [0.3],
            [6, 0.25, 0.4],
            hurdle(inflated(stats.binom.pmf(LATTICE, 6, special.expit(0.3)), {2: 0.25}), 0.4),
        ),
        (
            SIGNED.hurdle(),
            [0.2],
            [0.3],
            hurdle(np.exp(0.2 * LATTICE - LATTICE**2 / 8), 0.3),
        ),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_chains_on_whole_numbers(family, eta, constants, masses):
    y, p = LATTICE[masses > 1e-12][:14], masses[masses > 1e-12][:14]
    assert_kernel_has(np.log(p), family, y, eta, constants)
    assert_allclose(on_arrays(logpdf, family, y, eta, constants), np.log(p), atol=1e-9)
    cuts = np.arange(-2.5, 12, 0.5)
    below = [masses[cut >= LATTICE].sum() for cut in cuts]
    above = [masses[cut < LATTICE].sum() for cut in cuts]
    assert_allclose(on_arrays(cdf, family, cuts, eta, constants), below, rtol=1e-9)
    assert_allclose(on_arrays(survival, family, cuts, eta, constants), above, rtol=1e-9)


@pytest.mark.parametrize("mean", [0.5, -90.0, 120.0])
@pytest.mark.parametrize(
    ("family", "constant", "law"),
    [(families.gaussian, 4.0, stats.norm), (WITHOUT_CDF, 2.0, stats.logistic)],
    ids=["closed form", "quadrature"],
)
def test_censoring_far_into_the_tails(family, constant, law, mean):
    y, law = np.array([-3.0, 0.0, 1.0, 2.0, 7.0]), law(mean, 2)
    want = [law.logcdf(0), law.logcdf(0), law.logpdf(1), law.logsf(2), law.logsf(2)]
    assert_kernel_has(want, family.censored(0, 2), y, [mean], [constant])


@pytest.mark.parametrize("mean", [0.5, -90.0, 120.0])
def test_truncation_far_into_the_tails(mean):
    family, y = families.gaussian.truncated(0, 2), np.array([0.0, 0.7, 2.0])
    law = stats.truncnorm(-mean / 2, (2 - mean) / 2, mean, 2)
    assert_kernel_has(law.logpdf(y), family, y, [mean], [4.0])
    assert_allclose(
        on_arrays(cdf, family, [-1, 0.7, 3], [mean], [4]), law.cdf([-1, 0.7, 3]), rtol=1e-9
    )


@pytest.mark.parametrize("event", [0, 1])
def test_delayed_entry_with_a_modelled_shape_and_a_point_outside_the_support(event):
    family = families.weibull.modelling("shape").truncated(lo="entry").inflated(0).with_event()
    law, y = stats.weibull_min(np.exp(0.4), scale=np.exp(1.0)), np.array([1.5, 4.0, 300.0])
    for entry in 0.0, 1.0:
        want = (law.logpdf if event else law.logsf)(y) - law.logsf(entry) + np.log(0.8)
        constants = [entry, 0.2, event]
        want = [np.log(0.2 if event else 0.8), *want]
        assert_kernel_has(want, family, [0, *y], [1.0, 0.4], constants)


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_ordered_levels(link, law):
    family, cuts = families.bernoulli.ordered(5).with_link(link), [-1.0, 0.0, 1.5, np.inf]
    for eta in 0.3, 20.0:
        below = law.cdf(np.array(cuts) - eta)
        assert_kernel_has(np.log(np.diff(below, prepend=0)), family, range(4), [eta], cuts)
        found = on_arrays(cdf, family, [-1, 0, 1.5, 2, 3, 9], [eta], cuts)
        assert_allclose(found, [0, *below, 1], rtol=1e-9)


def test_a_huge_mean_piles_truncated_counts_on_the_last():
    assert_kernel_has([np.log(9) - 100, 0], families.poisson.truncated(2, 9), [8, 9], [100.0], [])


def test_a_hurdle_at_a_tiny_rate():
    want = np.log(0.7) + np.array([0, -60 - np.log(2)])
    assert_kernel_has(want, families.poisson.hurdle(), [1, 2], [-60.0], [0.3])


@pytest.mark.parametrize("eta", [-60.0, -199.0, -201.0, -400.0, -800.0])
def test_counts_without_their_zero_at_a_tiny_rate(eta):
    for family, size, ratio in (families.negative_binomial, 2, 3 / 4), (families.binomial, 5, 2):
        want = [0, eta + np.log(ratio)]
        assert_kernel_has(want, family.truncated(lo=1), [1, 2], [eta], [size])


def test_censoring_a_density_that_has_a_point_of_mass():
    count = np.arange(1, 80)
    chances, amounts = (
        stats.poisson.pmf(count, 2 * np.exp(0.5)),
        stats.gamma(count, 0, np.exp(0.5) / 2),
    )
    want = [-2 * np.exp(0.5), np.log(chances @ amounts.pdf(1)), np.log(chances @ amounts.sf(5))]
    assert_kernel_has(want, families.tweedie.censored(hi=5), [0, 1, 5], [1.0], [1.5, 1.0])


@pytest.mark.parametrize(
    ("family", "convex"),
    [
        (families.gaussian.censored(0, 2), True),
        (families.gaussian.truncated(0, 2), True),
        (families.poisson.hurdle(), True),
        (families.weibull.with_event(), True),
        (families.poisson.inflated(0), False),
        (families.gaussian.modelling("variance"), False),
        (families.negative_binomial.truncated(lo=1), False),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_convexity_is_claimed_only_where_it_holds(family, convex):
    assert kernel_for(family.declaration).convex is convex
