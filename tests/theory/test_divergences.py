"""The closed forms, against sums and integrals of the density."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import l20dsl as l20
from l20dsl import families, theory
from l20dsl.language.declaration import Shape

DECLARED = {name: getattr(families, name).declaration for name in families.__all__}
WITH_DENSITY = [
    name
    for name, d in DECLARED.items()
    if d.has_density and not (d.ordered or d.correlated or d.supports[0].kind == "tallies")
]
CONSTANTS = {"trials": 7, "shape": 2.5, "variance": 0.7, "r": 3.0, "power": 1.5, "df": 30}
# Families that are not scalar, or whose domain leaves out the default pair.
PAIRS = {
    "ising": ([0.3, -0.5, 1.0], [-0.4, 0.2, 0.1]),
    "bivariate_bernoulli": ([0.3, -0.5, 1.0], [-0.4, 0.2, 0.1]),
    "multinomial": ([0.3, -0.5, 1.0], [2.4, 3.2, 2.1]),
    "dirichlet": ([0.3, 0.9, 0.5], [1.0, 0.4, 0.7]),
    "negative_multinomial": ([-1.5, -2.0], [-2.5, -1.2]),
}


def tanh_sinh(step):
    """Nodes and weights on (0, 1), crowded towards both ends."""
    t = np.arange(-3, 3, step)
    u = special.expit(np.pi * np.sinh(t))
    return u, step * np.pi * np.cosh(t) * u * (1 - u)


def nodes(family, m):
    """Points and weights that turn a sum into an integral over the support."""
    supports = family.declaration.supports
    support, length = supports[0], m if family.declaration.shape is Shape.ANY_LENGTH else 1
    if support.kind == "classes":
        return np.eye(m), 1.0
    if support.kind == "simplex":
        u, w = tanh_sinh(0.1)
        a, b = (x.ravel() for x in np.meshgrid(u, u))
        return np.column_stack((a, (1 - a) * b, (1 - a) * (1 - b))), np.outer(w, w).ravel() * (
            1 - a
        )
    if support.kind == "sphere":
        turns = np.linspace(0, 2 * np.pi, 100, endpoint=False)
        return np.c_[np.cos(turns), np.sin(turns)], 2 * np.pi / 100
    if support.discrete:
        lo, hi = support.limits(CONSTANTS)
        values = np.arange(lo, min(hi, 70) + 1)
        return np.squeeze(list(itertools.product(values, repeat=len(supports) * length))), 1.0
    if support.bounded:
        u, w = tanh_sinh(0.02)
        return support.lo + (support.hi - support.lo) * u, (support.hi - support.lo) * w
    x = np.arange(-30, 30, 0.02)
    if support.atoms:
        return np.r_[0, np.exp(x[x < 6])], np.r_[1, 0.02 * np.exp(x[x < 6])]
    return (np.exp(x), 0.02 * np.exp(x)) if support.lo == 0 else (x, 0.02)


@pytest.mark.parametrize("name", WITH_DENSITY)
def test_closed_forms_match_sums_and_integrals(name):
    family = getattr(families, name)
    family = family.given(
        **{
            key: CONSTANTS.get(key, min(1.3, span.middle))
            for key, span in family.declaration.constants
        }
    )
    scalar = family.declaration.shape is Shape.SCALAR
    a, b = PAIRS.get(name, (0.2, 0.9) if scalar else ([0.2, 0.8], [0.9, 0.5]))
    y, weights = nodes(family, np.size(a))
    f, g = family.logpdf(y, a), family.logpdf(y, b)
    f, g = np.maximum(f, -1e300), np.maximum(g, -1e300)
    assert np.sum(weights * np.exp(f)) == pytest.approx(1)
    affinity, divergence = np.exp((f + g) / 2), np.exp(f) * (f - g)
    assert theory.hellinger2(family, a, b) == pytest.approx(1 - np.sum(weights * affinity))
    assert theory.kl(family, a, b) == pytest.approx(np.sum(weights * divergence))
    assert theory.hellinger2(family, a, a) == theory.kl(family, b, b) == 0


def test_distances_within_a_family_that_is_not_exponential():
    logpdf = "-log(pi*(1 + (y - mu)**2))"
    cauchy = l20.Family("Cauchy", support=l20.reals, logpdf=logpdf, parameters={"mu": l20.reals})
    gaps = np.array([0.01, 1, 1e6])
    np.testing.assert_allclose(theory.kl(cauchy, 1e3, 1e3 + gaps), np.log1p(gaps**2 / 4), rtol=1e-6)
    affinity = 2 / np.pi * special.ellipk(-(gaps**2) / 4)
    np.testing.assert_allclose(theory.hellinger2(cauchy, 0, gaps), 1 - affinity, rtol=1e-6)


def test_distances_count_the_atoms():
    family, y = families.poisson.inflated(0).censored(hi=4).given(inflation=0.3), np.arange(5)
    f, g = (0.7 * stats.poisson.pmf(y, rate) + 0.3 * (y == 0) for rate in (1, 3))
    f[4], g[4] = 1 - f[:4].sum(), 1 - g[:4].sum()
    assert theory.kl(family, 0, np.log(3)) == pytest.approx(stats.entropy(f, g))
    assert theory.hellinger2(family, 0, np.log(3)) == pytest.approx(1 - np.sqrt(f * g).sum())


def test_a_row_is_one_observation_of_independent_responses():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 3))
    family, squares = families.gaussian.given(variance=(1, 2, 3)), (a - b) ** 2 @ [1, 1 / 2, 1 / 3]
    np.testing.assert_allclose(theory.kl(family, a, b), squares / 2)
    np.testing.assert_allclose(theory.hellinger2(family, a, b), 1 - np.exp(-squares / 8))


def test_vector_responses_side_by_side():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 4))
    each = [theory.kl(families.von_mises, a[:, s], b[:, s]) for s in (slice(2), slice(2, 4))]
    np.testing.assert_allclose(theory.kl(families.von_mises, a, b), sum(each))


def test_constants_for_each_observation():
    trials = np.array([1, 4, 9])
    values = theory.kl(families.binomial, np.zeros(3), 1, constants={"trials": trials})
    np.testing.assert_allclose(values, trials * theory.kl(families.bernoulli, 0, 1))


@pytest.mark.parametrize(
    ("family", "a", "b", "expected"),
    [
        (families.poisson, 0, 1e-9, 0.5e-18),
        (families.gaussian.given(variance=1), 1e8, 1e8 + 1, 0.5),
        (families.bernoulli, 40, 41, np.exp(-41)),
        (families.bernoulli, 20, 700, 679 * np.exp(-20)),
        (families.bernoulli, -800, 800, 800),
        (families.multinomial, [0, 1e-6], [1e3, 1e3], 1e-12 / 8),
    ],
)
def test_kl_is_accurate_where_its_terms_cancel(family, a, b, expected):
    assert theory.kl(family, a, b) == pytest.approx(expected, rel=1e-6, abs=0)


def test_bad_arguments_are_named():
    with pytest.raises(l20.DataError, match="do not broadcast"):
        theory.kl(families.poisson, np.zeros(3), np.zeros(4))
    with pytest.raises(l20.DataError, match=r"row 1 .* outside the domain"):
        theory.hellinger2(families.com_poisson, [0, 1], [[0, 1], [0, -1]])
    with pytest.raises(l20.DeclarationError, match="variance"):
        theory.kl(families.gaussian, 0, 1)
