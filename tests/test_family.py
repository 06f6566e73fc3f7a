import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import l20dsl as l20
from l20dsl import Family, families

ROOT = Path(__file__).parent.parent


def test_a_family_is_an_immutable_value():
    fixed = families.gamma.given(shape=2)
    assert fixed == families.gamma.given(shape=5).given(shape=2.0) != families.gamma
    assert len({fixed, families.gamma.given(shape=2.0), fixed.with_link("inverse")}) == 2
    assert (dict(fixed.fixed), dict(families.gamma.fixed)) == ({"shape": 2.0}, {})
    with pytest.raises(AttributeError):
        fixed.declaration = families.poisson.declaration
    with pytest.raises(TypeError):
        fixed.fixed["shape"] = 3


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"size": 1}, "no constant 'size'; its constants are trials"),
        ({"trials": 2.5}, "trials = 2.5 is outside counts"),
        ({"trials": (1, -1)}, "trials = -1 is outside counts"),
        ({"trials": np.nan}, "outside counts"),
        ({"trials": None}, "must be a number"),
        ({"trials": [[1]]}, "must be a number"),
    ],
)
def test_given_values_are_validated(values, reason):
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        families.binomial.given(**values)


@pytest.mark.parametrize("family", [families.gaussian, families.gaussian.given(variance="column")])
def test_numbers_need_every_constant(family):
    with pytest.raises(l20.DeclarationError, match=re.escape(".given(variance=...)")):
        family.phi(1.0)
    assert family.phi(2.0, constants={"variance": [1, 4]}).tolist() == [2, 0.5]


def test_a_constant_may_have_any_name():
    ranges = dict.fromkeys(["lambda", "gamma", "E"], l20.positive)
    family = Family(
        "odd", support=l20.reals, T="y", phi="lambda*E*gamma(gamma)*theta**2", constants=ranges
    )
    family = family.given(**{"lambda": 5, "gamma": 3, "E": 7})
    assert family.phi(1.0) == pytest.approx(70)
    assert eval(repr(family), vars(l20).copy()) == family


def test_a_scalar_family_broadcasts_elementwise():
    family = families.gaussian.given(variance=(1, 4))
    y, eta = np.arange(3.0)[:, None, None], np.ones((5, 2))
    np.testing.assert_allclose(family.logpdf(y, eta), stats.norm(eta, [1, 2]).logpdf(y))
    assert family.sample(eta, seed=0).shape == family.mean(eta).shape == (5, 2)
    assert isinstance(families.poisson.hessian(0), float)
    assert families.poisson.mean([]).shape == families.poisson.sample([]).shape == (0,)
    with pytest.raises(l20.DataError, match="do not broadcast"):
        family.phi(np.ones(3))


def test_a_vector_family_works_over_the_last_axis():
    family, theta = families.bivariate_bernoulli, np.random.default_rng(0).normal(size=(4, 5, 3))
    shapes = [f(theta).shape for f in (family.phi, family.grad, family.hessian, family.mean)]
    assert shapes == [(4, 5), (4, 5, 3), (4, 5, 3, 3), (4, 5, 2)]
    side_by_side = theta.reshape(4, 15)
    np.testing.assert_array_equal(family.mean(side_by_side), family.mean(theta).reshape(4, 10))
    y = family.sample(side_by_side, seed=0)
    np.testing.assert_array_equal(
        family.logpdf(y, side_by_side), family.logpdf(y.reshape(4, 5, 2), theta)
    )
    with pytest.raises(l20.DataError, match="takes 3 components"):
        family.phi(np.ones(4))


def test_a_class_is_an_index_or_a_one_hot_row():
    eta = np.random.default_rng(0).normal(size=(3, 3))
    labels, expected = [0, 1, 0], special.log_softmax(eta, axis=1)
    for y in labels, np.eye(3)[labels]:
        np.testing.assert_allclose(families.multinomial.logpdf(y, eta), expected[[0, 1, 2], labels])
    np.testing.assert_allclose(families.multinomial.logpdf([0, 1, 2], eta[0]), expected[0])


def test_outside_the_support_and_the_domain():
    found = families.poisson.logpdf([-1, 0.5, np.nan, 0], 0)
    np.testing.assert_allclose(found, [-np.inf, -np.inf, np.nan, -1])
    assert families.exponential.phi(1.0) == np.inf
    for family, bad in (families.exponential, 1), (families.poisson.with_link("identity"), -1):
        family = family if bad < 0 else family.with_link("canonical")
        with pytest.raises(l20.DataError, match=f"row 1 has eta = {bad}, which is outside"):
            family.mean([-bad, bad])


def test_means_at_extreme_predictors():
    np.testing.assert_allclose(families.bernoulli.with_link("cloglog").mean([-800, 800]), [0, 1])
    np.testing.assert_allclose(families.multinomial.mean([800, 0, -800]), [1, 0, 0])
    assert families.negative_binomial.given(r=2).mean(40) == pytest.approx(np.exp(40))


def test_a_quasi_likelihood_has_a_mean_but_no_density():
    quasi = Family("quasi-Poisson", support=l20.positive, T="y", phi="exp(theta)")
    assert quasi.mean(1.0) == pytest.approx(np.e)
    for use in (lambda: quasi.logpdf(1, 0), lambda: quasi.sample(0)):
        with pytest.raises(l20.DeclarationError, match="quasi-likelihood"):
            use()


def test_named_links_are_for_scalar_families():
    assert families.beta.with_link("canonical").mean([1, 3]) == 0.25
    with pytest.raises(l20.DeclarationError, match="theta= formula"):
        families.beta.with_link("log")


def test_a_seed_fixes_the_draws():
    draws = [families.zero_truncated_poisson.sample(np.ones(50), seed=seed) for seed in (1, 1, 2)]
    assert (draws[0] == draws[1]).all()
    assert (draws[0] != draws[2]).any()


def test_a_lambda_sampler_survives_pickling():
    family = Family(
        "poisson",
        support=l20.counts,
        h="1/factorial(y)",
        T="y",
        phi="exp(theta)",
        sampler=lambda theta, rng: np.full_like(theta, 7),
    )
    assert pickle.loads(pickle.dumps(family)).sample(0.0) == 7


def test_a_family_shows_its_mathematics():
    assert repr(families.exponential) == (
        "Family('exponential', support=positive, h='1', T='y', phi='-log(-theta)', "
        "domain='theta < 0', cdf='1 - exp(theta*y)').with_link('log')"
    )
    assert families.poisson.symbolic.hessian == sp.exp(sp.Symbol("theta", real=True))
    assert "def " in families.poisson.source
    named = Family.from_dict(families.dirichlet.to_dict() | {"name": r"a_b $\input{x}"})
    assert r"\text{a\_b \$\textbackslash{}input\{x\}}" in named._repr_latex_()
    assert r"\sum" in named._repr_latex_()


def test_a_warm_cache_needs_no_sympy():
    script = (
        "import sys; from l20dsl import families as f; "
        "print(f.poisson.mean(0.0), f.gaussian.given(variance=2).mean(3.0), 'sympy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    warm = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert warm.split() == ["1.0", "3.0", "False"]


def test_the_guide_lists_the_whole_catalogue():
    guide = (ROOT / "docs" / "catalogue.md").read_text(encoding="utf-8")
    assert [name for name in families.__all__ if f"| `{name}` |" not in guide] == []


def test_ordinal_takes_its_levels_from_its_cuts():
    cuts = {"cut1": -1.0, "cut2": 0.5}
    want = np.log(np.diff([0, *special.expit([-1.3, 0.2]), 1]))
    np.testing.assert_allclose(families.ordinal.logpdf([0, 1, 2], 0.3, constants=cuts), want)
    np.testing.assert_allclose(families.ordinal.given(**cuts).logpdf([0, 1, 2], 0.3), want)


def test_correlated_responses_have_a_joint_density_and_draws():
    family, covariance = families.multivariate_gaussian, np.array([[4, -1.5], [-1.5, 1]])
    X = np.random.default_rng(0).normal(size=(4000, 2))
    Y = family.sample(X, 1, constants={"covariance": covariance})
    np.testing.assert_allclose(np.cov((Y - X).T), covariance, rtol=0.1)
    fit = l20.fit(X, Y, family, k=2)
    eta = fit.predict(X)
    np.testing.assert_allclose(family.logpdf(Y, eta, constants=fit.constants).sum(), fit.loglik)
    np.testing.assert_allclose(family.mean(eta, constants=fit.constants), eta)


@pytest.mark.parametrize(
    ("constants", "reason"),
    [
        ({"variance": 1}, "need constants="),
        ({"covariance": np.eye(3)}, "2 x 2"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": np.eye(2), "variance": 3}, "diagonal"),
    ],
)
def test_a_covariance_is_validated(constants, reason):
    with pytest.raises(l20.DataError, match=reason):
        families.multivariate_gaussian.sample([0, 0], constants=constants)
