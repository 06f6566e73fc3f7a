"""The fitting kernel keeps the contract of `l20dsl.compiler.interface`."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy import special

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler import removable
from l20dsl.compiler.functions import Cumulant, evaluate
from l20dsl.compiler.kernel import kernel_for
from l20dsl.compiler.lowering import quantities
from l20dsl.language.declaring import declare

SHARES = [[0.2, 0.01, 0.6], [0.5, 0.04, 0.1], [0.3, 0.95, 0.3]]
# A family's name: three responses as (columns, 3), and its constants.
CASES = {
    "gaussian": ([[-1.5, 0, 4]], [2.5]),
    "gaussian_location_scale": ([[-1.5, 0, 4]], []),
    "lognormal": ([[0.1, 1, 4]], [0.5]),
    "exponential": ([[0.1, 1, 4]], []),
    "gamma": ([[0.1, 1, 4]], [2.5]),
    "inverse_gaussian": ([[0.1, 1, 4]], [2.5]),
    "weibull": ([[0.1, 1, 4]], [2.5]),
    "tweedie": ([[0, 1, 4.5]], [1.4, 0.7]),
    "bernoulli": ([[0, 1, 1]], []),
    "binomial": ([[0, 2, 7]], [7]),
    "multinomial": (np.eye(3), []),
    "bivariate_bernoulli": ([[0, 1, 1], [1, 0, 1]], []),
    "poisson": ([[0, 1, 9]], []),
    "negative_binomial": ([[0, 1, 9]], [2.5]),
    "zero_truncated_poisson": ([[1, 2, 9]], []),
    "hurdle_poisson": ([[0, 1, 9]], []),
    "zero_inflated_poisson": ([[0, 1, 9]], []),
    "com_poisson": ([[0, 1, 9]], []),
    "negative_multinomial": ([[0, 1, 9], [0, 4, 2]], [2.5]),
    "beta": ([[0.1, 0.5, 0.99]], []),
    "dirichlet": (SHARES, []),
    "continuous_bernoulli": ([[0, 0.3, 1]], []),
    "von_mises": ([[-3, 0, 1]], []),
}


def run(kernel, y, eta, constants=()):
    """Return −log p, its gradient, and the curvature as (m, m, n)."""
    y, eta = np.array(y, float, ndmin=2), np.array(eta, float, ndmin=2)
    terms, base = kernel.prepare(y[None], np.reshape(constants, (1, -1, 1)).astype(float))
    loss, gradient, curvature = kernel.evaluate(eta, terms[0])
    return loss + base[0], gradient, dense(curvature)


def dense(curvature):
    diagonal = np.einsum("ab,an->abn", np.eye(curvature.shape[1]), curvature[0])
    return diagonal + np.einsum("ran,rbn->abn", curvature[1::2], curvature[2::2])


def slopes(function, eta, step=1e-6):
    """Return central differences in each component of η, along a new first axis."""
    shifts = step * np.eye(len(eta))[:, :, None]
    return np.array([function(eta + s) - function(eta - s) for s in shifts]) / (2 * step)


def assert_matches_definition(declaration, y, constants):
    y, column = np.array(y, float), np.reshape(constants, (-1, 1)).astype(float)
    kernel, cumulant = kernel_for(declaration), Cumulant(declaration)
    start = kernel.start(y[None], column[None], np.ones(3)).T
    eta = start + np.random.default_rng(0).uniform(-0.02, 0.02, (len(start), 3))

    def definition(eta):
        theta = cumulant.theta(eta, column)
        tilt = (theta * evaluate(declaration, "T", y=y, constants=column)).sum(axis=0)
        return (
            cumulant.phi(theta, column)
            - tilt
            - evaluate(declaration, "log_h", y=y, constants=column)[0]
        )

    value, gradient, curvature = run(kernel, y, eta, constants)
    jacobian = slopes(lambda eta: cumulant.theta(eta, column), eta)
    hessian = cumulant.hessian(cumulant.theta(eta, column), column)
    information = np.einsum("ajn,jkn,bkn->abn", jacobian, hessian, jacobian)
    np.testing.assert_allclose(value, definition(eta), rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(gradient, slopes(definition, eta), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(curvature, information, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_catalogue_matches_its_definition(name):
    assert_matches_definition(getattr(families, name).declaration, *CASES[name])


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("binomial", "probit"),
        ("binomial", "cloglog"),
        ("bernoulli", "log"),
        ("poisson", "identity"),
        ("poisson", "sqrt"),
        ("gamma", "inverse"),
        ("gamma", "canonical"),
        ("gaussian", "log"),
        ("dirichlet", "canonical"),
        ("zero_truncated_poisson", "log"),
        ("continuous_bernoulli", "logit"),
    ],
)
def test_other_links_match_their_definition(name, link):
    assert_matches_definition(getattr(families, name).declaration.with_link(link), *CASES[name])


def test_a_link_may_mix_any_number_of_components():
    declaration = declare(
        "negative multinomial by its means",
        support=l20.counts,
        T="y",
        phi="-r*log(1 - total(exp(theta)))",
        domain="total(exp(theta)) < 1",
        constants={"r": l20.positive},
        theta="eta - log(r + total(exp(eta)))",
    )
    assert_matches_definition(declaration, *CASES["negative_multinomial"])
    assert kernel_for(declaration).with_barrier() is None


def test_blocks_of_observations_join_up():
    rng = np.random.default_rng(0)
    eta, y = 300 * rng.normal(size=(7, 700)), np.eye(7)[:, rng.integers(7, size=700)]
    value, gradient, _ = run(kernel_for(families.multinomial.declaration), y, eta)
    np.testing.assert_allclose(value, -(y * special.log_softmax(eta, 0)).sum(0), atol=1e-12)
    np.testing.assert_allclose(gradient, special.softmax(eta, 0) - y, atol=1e-15)


def test_constants_by_row_match_shared_ones():
    kernel = kernel_for(families.negative_binomial.declaration)
    y, r = np.array([[[0.0, 3]], [[5, 1]]]), np.array([[[0.5, 4]], [[2, 9]]])
    by_row = kernel.prepare(y, r)
    for i in range(2):
        for ours, shared in zip(by_row, kernel.prepare(y, r[:, :, [i]]), strict=True):
            np.testing.assert_allclose(ours[..., i], shared[..., i], rtol=1e-14)


@pytest.mark.parametrize(
    ("link", "log_probabilities"),
    [
        ("logit", lambda eta: (special.log_expit(-eta), special.log_expit(eta))),
        ("probit", lambda eta: (special.log_ndtr(-eta), special.log_ndtr(eta))),
    ],
)
def test_binary_links_are_accurate_in_the_tails(link, log_probabilities):
    kernel = kernel_for(families.bernoulli.declaration.with_link(link))
    eta = np.array([-800, -37, -5, 0, 5, 37, 800.0])
    for y, expected in enumerate(log_probabilities(eta)):
        value, gradient, curvature = run(kernel, np.full(len(eta), y), eta)
        np.testing.assert_allclose(value, -expected, rtol=1e-12)
        assert np.isfinite(gradient).all()
        assert (curvature >= 0).all()


def test_cloglog_is_accurate_in_the_tails():
    kernel = kernel_for(families.bernoulli.declaration.with_link("cloglog"))
    value, gradient, curvature = run(kernel, [1, 1, 1, 0, 0], [-800, 4, 800, -40, 800])
    np.testing.assert_allclose(value, [800, np.exp(-np.exp(4)), 0, np.exp(-40), np.inf], rtol=1e-12)
    assert gradient[0, [0, 2]].tolist() == [-1, 0]
    assert curvature[0, 0, [0, 2]].tolist() == [0, 0]


@pytest.mark.parametrize("name", ["hurdle_poisson", "zero_inflated_poisson"])
def test_a_zero_keeps_its_likelihood_however_large_the_poisson_mean(name):
    kernel = kernel_for(getattr(families, name).declaration)
    value, _, curvature = run(kernel, [0, 0], [[0, 0], [40, 300]])
    np.testing.assert_allclose(value, np.log(2), rtol=1e-14)
    np.testing.assert_allclose(curvature[0, 0], 0.25, rtol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_loss_is_never_nan_and_a_finite_loss_has_finite_slopes(name):
    y, constants = CASES[name]
    declaration = getattr(families, name).declaration
    m = max(len(declaration.T), len(y))
    extremes = [
        0,
        np.nan,
        *(s * x for x in (1e-200, 1, 40, 400, 800, 1e300, np.inf) for s in (1, -1)),
    ]
    eta = np.random.default_rng(0).choice(extremes, (m, 300))
    with np.errstate(all="ignore"):
        value, gradient, curvature = run(kernel_for(declaration), np.tile(y, 100), eta, constants)
    assert (value > -np.inf).all()
    assert np.isfinite(gradient[:, value < np.inf]).all()
    assert np.isfinite(curvature[..., value < np.inf]).all()


def test_loss_is_relative_to_the_saturated_fit():
    def loss(family, y, eta, constants):
        kernel = kernel_for(family.declaration)
        terms, _ = kernel.prepare(np.full((1, 1, 1), y), np.reshape(constants, (1, -1, 1)))
        return kernel.evaluate([[eta]], terms[0])[0].item()

    assert loss(families.gaussian, 1e8 + 7, 1e8, [0.5]) == 49
    gain = 1e6 * (np.expm1(1e-3) - 1e-3)
    assert loss(families.poisson, 1e6, np.log(1e6) + 1e-3, []) == pytest.approx(gain, rel=1e-8)


@pytest.mark.parametrize("r", [1e-3, 1e6, 1e12])
def test_negative_binomial_is_accurate_on_the_way_to_poisson(r):
    y, kernel = [0, 2, 30], kernel_for(families.negative_binomial.declaration)
    with mpmath.workdps(50):
        p = mpmath.e / (mpmath.e + r)
        expected = [mpmath.rf(r, k) / mpmath.factorial(k) * p**k * (1 - p) ** r for k in y]
        expected = [-float(mpmath.log(value)) for value in expected]
    np.testing.assert_allclose(run(kernel, y, [1, 1, 1], [r])[0], expected, rtol=1e-13, atol=1e-13)


def test_gamma_is_accurate_at_a_huge_shape():
    a, y = 1e10, 1 + 2e-5
    with mpmath.workdps(50):
        expected = a * mpmath.log(a) + (a - 1) * mpmath.log(y) - a * mpmath.mpf(y)
        expected = float(mpmath.loggamma(a) - expected)
    value = run(kernel_for(families.gamma.declaration), [y], [0], [a])[0]
    assert value.item() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["gamma", "beta", "dirichlet", "negative_multinomial"])
def test_barrier(name):
    y, constants = CASES[name]
    declaration = getattr(families, name).declaration.with_link("canonical")
    margins = {"gamma": np.negative, "negative_multinomial": lambda e: 1 - np.exp(e).sum(0)[None]}
    margin, kernel = margins.get(name, np.positive), kernel_for(declaration)
    y, column = np.array([y], float), np.reshape(constants, (1, -1, 1)).astype(float)
    eta = np.repeat(kernel.start(y, column, np.ones(3)).T, 3, axis=1)
    terms = kernel.prepare(y, column)[0][0]
    plain = kernel.evaluate(eta, terms)
    barred = kernel.with_barrier().evaluate(eta, np.vstack([terms, np.full(3, 0.1)]))
    jacobian = slopes(lambda eta: np.log(margin(eta)), eta)
    np.testing.assert_allclose(barred[0] - plain[0], -0.1 * np.log(margin(eta)).sum(0), atol=1e-12)
    np.testing.assert_allclose(barred[1] - plain[1], -0.1 * jacobian.sum(1), rtol=1e-6)
    outer = np.einsum("agn,bgn->abn", jacobian, jacobian)
    np.testing.assert_allclose(dense(barred[2]) - dense(plain[2]), 0.1 * outer, 1e-6, 1e-12)
    assert np.isposinf(kernel.evaluate(-eta, terms)[0]).all()


def test_start_matches_the_weighted_mean():
    y, weights = np.array([[[1.0, 4]], [[0, 0]]]), np.array([2.0, 1])
    start = kernel_for(families.poisson.declaration).start(y, np.empty((2, 0, 1)), weights)
    assert start[0].item() == pytest.approx(np.log(2))
    assert np.isfinite(start).all()


def test_start_finds_a_narrow_domain_or_says_that_there_is_none():
    declaration = declare(
        "narrow",
        support=l20.reals,
        T="y",
        phi="-log(theta - lo) - log(1.1*hi - theta)",
        domain="lo < theta < 1.1*hi",
        constants={"lo": l20.reals, "hi": l20.reals},
    )
    kernel, y = kernel_for(declaration), np.zeros((1, 1, 2))
    assert 5e4 < kernel.start(y, np.full((1, 2, 1), 5e4), np.ones(2)).item() < 5.5e4
    with pytest.raises(l20.DataError, match="domain"):
        kernel.start(y, np.array([[[1.0, 2], [1, 2]]]), np.ones(2))


def test_a_removable_singularity_that_no_rule_knows_needs_no_mpmath(monkeypatch):
    monkeypatch.delattr(removable, "evaluate_checked")
    phi = "log(2*(exp(theta) - 1 - theta)/theta**2)"
    kernel = kernel_for(declare("triangular", support=l20.interval(0, 1), T="y", phi=phi))
    value, gradient, curvature = run(kernel, [0.5, 0.5, 0.5], [0, 1e-12, -1e-200])
    np.testing.assert_allclose(value, 0, atol=1e-9)
    np.testing.assert_allclose(gradient, 1 / 3 - 0.5, rtol=1e-8)
    np.testing.assert_allclose(curvature, 1 / 18, rtol=1e-8)


@pytest.mark.parametrize("name", ["lambda", "gamma", "exp", "n", "terms", "v1", "λ"])
def test_a_constant_may_have_any_name(name):
    phi = f"{name}*exp(theta)"
    declaration = declare(
        '"""\n', support=l20.counts, T="y", phi=phi, constants={name: l20.positive}
    )
    assert run(kernel_for(declaration), [0], [0], [3])[0].item() == pytest.approx(3)


def test_pickles_by_declaration():
    kernel = kernel_for(families.gamma.declaration.with_link("canonical")).with_barrier()
    copy = pickle.loads(pickle.dumps(kernel))
    assert (copy.source, copy.address) == (kernel.source, kernel.address)


def test_evaluate_refuses_arrays_of_the_wrong_shape():
    with pytest.raises(ValueError, match="do not fit"):
        kernel_for(families.poisson.declaration).evaluate(np.zeros((1, 5)), np.zeros((1, 5)))


def test_a_family_that_takes_too_much_symbolic_work_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("L20DSL_CACHE", str(tmp_path))
    monkeypatch.setattr(quantities, "_MOST_CALLS", 100)
    with pytest.raises(l20.DeclarationError, match="too large"):
        kernel_for(declare("large", support=l20.reals, T="y", phi="cosh(3*theta)"))


def test_an_ising_model_on_ten_responses_has_the_covariance_of_its_states():
    names, pairs = [f"y{j}" for j in range(1, 11)], np.triu_indices(10, 1)
    T = (*names, *(f"{names[a]}*{names[b]}" for a, b in zip(*pairs, strict=True)))
    kernel = kernel_for(declare("Ising", support=(l20.binary,) * 10, h="1", T=T))
    states = np.arange(1024) >> np.arange(10)[:, None] & 1
    statistics = np.vstack([states, states[pairs[0]] * states[pairs[1]]])
    eta = np.random.default_rng(0).normal(0, 0.3, (55, 1))
    weights = np.exp(eta[:, 0] @ statistics)
    loss, _, curvature = run(kernel, states[:, [700]], eta)
    np.testing.assert_allclose(loss, -np.log(weights[700] / weights.sum()))
    want = np.cov(statistics, aweights=weights, bias=True)
    np.testing.assert_allclose(curvature[:, :, 0], want, atol=1e-12)
