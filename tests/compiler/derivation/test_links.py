"""A named link makes the mean what it says, in closed form or numerically."""

import numpy as np
import pytest
from scipy import special

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler.derivation.links import limits, link, root
from l20dsl.compiler.functions import Cumulant
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.language.declaration import LINKS, Shape
from l20dsl.language.declaring import declare

ETA = np.array([[0.01, 0.7, 3.0]])


@pytest.mark.parametrize(
    ("name", "constants", "named", "mean", "numerical"),
    [
        ("gamma", [3], "log", 3 * np.exp(ETA), False),
        ("gamma", [3], "inverse", 3 / ETA, False),
        ("inverse_gaussian", [2], "identity", 2 * ETA, False),
        ("negative_binomial", [2], "sqrt", ETA**2, False),
        ("tweedie", [1.3, 2], "log", np.exp(ETA) / 2, False),
        ("binomial", [9], "probit", 9 * special.ndtr(ETA), False),
        ("binomial", [9], "cloglog", -9 * np.expm1(-np.exp(ETA)), False),
        ("zero_truncated_poisson", [], "log", np.exp(ETA), True),
        ("continuous_bernoulli", [], "logit", special.expit(ETA), True),
    ],
)
def test_mean(name, constants, named, mean, numerical):
    declaration = getattr(families, name).declaration.with_link(named)
    cumulant, column = Cumulant(declaration), np.reshape(constants, (-1, 1))
    np.testing.assert_allclose(cumulant.grad(cumulant.theta(ETA, column), column), mean, rtol=1e-11)
    assert link(declaration).theta[0].has(root) is numerical


def test_a_probability_is_rescaled_to_the_support_of_a_derived_family():
    spins = declare("spin", support=l20.integers(-1, 1), h="1", T="y").with_link("logit")
    cumulant, none = Cumulant(spins), np.empty((0, 1))
    np.testing.assert_allclose(cumulant.grad(cumulant.theta(ETA, none), none), np.tanh(ETA / 2))


def test_a_mean_out_of_reach_has_no_theta():
    cumulant = Cumulant(families.zero_truncated_poisson.declaration.with_link("identity"))
    theta = cumulant.theta([[0.5, 1.5]], np.empty((0, 1)))
    assert np.isnan(theta).tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("name", "named", "margins"),
    [
        ("gamma", "log", lambda eta: []),
        ("negative_binomial", "log", lambda eta: []),
        ("tweedie", "log", lambda eta: []),
        ("bernoulli", "cloglog", lambda eta: []),
        ("gamma", "canonical", lambda eta: [-eta]),
        ("gamma", "identity", lambda eta: [eta]),
        ("inverse_gaussian", "identity", lambda eta: [eta]),
        ("poisson", "sqrt", lambda eta: [eta]),
        ("bernoulli", "log", lambda eta: [-eta]),
        ("bernoulli", "identity", lambda eta: [eta, 1 - eta]),
        ("zero_truncated_poisson", "log", lambda eta: [eta]),
    ],
)
def test_limits(name, named, margins):
    declaration = getattr(families, name).declaration.with_link(named)
    assert [limit.margin for limit in limits(declaration)] == margins(*formulas(declaration).eta)


GIVEN = {"trials": 5, "power": 1.5, "variance": 1, "shape": 2, "r": 3, "scale": 1}
SAMPLES = {
    "bernoulli": [0, 0, 1, 0, 1, 1],
    "continuous_bernoulli": [0.1, 0.2, 0.6, 0.5, 0.7, 0.9],
    "binomial": [0, 1, 2, 2, 4, 5],
    "poisson": [0, 1, 2, 2, 4, 5],
    "negative_binomial": [0, 1, 2, 2, 4, 5],
}
# The link acts on the mean of this statistic.
STATISTICS = {"lognormal": np.log, "weibull": np.square}


def suitable_links():
    for name in families.__all__:
        declaration = getattr(families, name).declaration
        scalar = declaration.shape is Shape.SCALAR and not declaration.correlated
        if declaration.exponential and scalar:
            links = LINKS if declaration.supports[0].bounded else LINKS[:5]
            yield from ((name, named) for named in links)


@pytest.mark.parametrize(("name", "named"), list(suitable_links()))
def test_every_link_fits_the_means_of_two_groups(name, named):
    family = getattr(families, name).with_link(named)
    family = family.given(**{c: GIVEN[c] for c in family.declaration.constant_names})
    y, group = np.array(SAMPLES.get(name, [1, 2, 3, 3, 4, 5.0])), np.c_[[0.0, 0, 0, 1, 1, 1]]
    fit = l20.fit(group, y, family, k=1)
    statistic = STATISTICS.get(name, np.asarray)
    eta = fit.intercept + np.array([0, fit.coef.item()])
    column = np.reshape(list(family.fixed.values()), (-1, 1))
    theta = Cumulant(family.declaration).theta(eta[None], column)[0]
    factor = GIVEN["shape"] if name in ("gamma", "inverse_gaussian") else 1
    means = statistic(y).reshape(2, 3).mean(axis=1)
    np.testing.assert_allclose(family.grad(theta) / factor, means, rtol=1e-5)
