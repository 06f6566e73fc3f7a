"""What every file in families/ must satisfy. A new file is tested with no new code."""

import itertools
import json
import pickle
import pkgutil
import tomllib
from functools import cache

import mpmath
import numpy as np
import pytest
import sympy as sp
import tomli_w
from scipy import integrate, special, stats

import l20dsl as l20
from l20dsl import distribution, families
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total
from l20dsl.distribution.checking.probes import ordinary_constants
from l20dsl.distribution.line import is_line
from l20dsl.distribution.members import Member
from l20dsl.language.declaration import Shape

NAMES = sorted(module.name for module in pkgutil.iter_modules(families.__path__))
LENGTH = 3

# The same distribution in scipy.stats, from one η and the constants in their declared order.
PEERS = {
    "bernoulli": lambda e: stats.bernoulli(special.expit(e)),
    "beta": lambda e: stats.beta(*np.exp(e)),
    "binomial": lambda e, trials: stats.binom(int(trials), special.expit(e)),
    "dirichlet": lambda e: stats.dirichlet(np.exp(e)),
    "exponential": lambda e: stats.expon(scale=np.exp(e)),
    "gamma": lambda e, a: stats.gamma(a, scale=np.exp(e) / a),
    "gaussian": lambda e, v: stats.norm(e, np.sqrt(v)),
    "gaussian_location_scale": lambda e: stats.norm(e[0], np.exp(e[1] / 2)),
    "inverse_gaussian": lambda e, a: stats.invgauss(np.exp(e) / a, scale=a),
    "lognormal": lambda e, v: stats.lognorm(np.sqrt(v), scale=np.exp(e)),
    "multinomial": lambda e: stats.multinomial(1, special.softmax(e)),
    "negative_binomial": lambda e, r: stats.nbinom(r, r / (r + np.exp(e))),
    "poisson": lambda e: stats.poisson(np.exp(e)),
    "von_mises": lambda e: stats.vonmises(np.hypot(*e), np.arctan2(e[1], e[0])),
    "weibull": lambda e, k: stats.weibull_min(k, scale=np.exp(e)),
}


class Case:
    """A catalogue family at ordinary constants, with points at which to try it."""

    def __init__(self, name):
        self.free = getattr(families, name)
        family = families.gaussian if self.free.declaration.correlated else self.free
        family = family.with_levels(4) if family.declaration.ordered else family
        self.declaration = family.declaration
        self.constants = ordinary_constants(self.declaration, np.random.default_rng(1))
        if self.declaration.ordered:
            self.constants[:, 0] = -1, 0.3, 1.2
        values = zip(self.declaration.constant_names, self.constants[:, 0], strict=True)
        self.family = family.given(**dict(values))
        self.totals = {"total": 6} if self.declaration.supports[0].kind == "tallies" else None
        self.scalar = self.declaration.elementwise
        self.any_length = self.declaration.shape is Shape.ANY_LENGTH
        self.m = LENGTH if self.any_length else self.declaration.width

    def member(self, eta):
        return Member(self.declaration, eta.T.copy(), self.constants)

    def shaped(self, points):
        """Turn rows of m numbers into what the family's methods take."""
        return points[..., 0] if self.scalar else points

    def theta(self, eta):
        return self.member(eta).theta.T

    def inside(self, theta):
        canonical = self.declaration.with_link("canonical")
        return Member(canonical, theta.T.copy(), self.constants).margin() > 0

    def etas(self, count, m=None, room=0.4):
        """Return values of η, (count, m), that are near zero and well inside the domain."""
        eta = np.random.default_rng(2).uniform(-4, 1.5, (4000, m or self.m))
        eta = eta[(self.member(eta - room).margin() > 0) & (self.member(eta + room).margin() > 0)]
        eta = eta[np.argsort(np.abs(eta - 0.3).max(axis=1))][: 10 * count : 10]
        assert len(eta) == count
        return eta

    def hessians(self, theta):
        return self.family.hessian(self.shaped(theta)).reshape(-1, self.m, self.m)

    def exact(self):
        """Return an mpmath function that gives φ, its gradient and its Hessian as one flat list."""
        parts = formulas(self.declaration)
        values = dict(zip(parts.constants, map(sp.Rational, self.constants[:, 0]), strict=True))
        if parts.phi is None:
            return self.summed(parts, values)
        theta, phi = parts.theta, parts.phi.xreplace(values)
        if self.any_length:
            theta = sp.symbols(f"t:{self.m}", real=True)
            for reduction, combine in (total, sp.Add), (product, sp.Mul):
                phi = phi.replace(
                    reduction, lambda e, f=combine: f(*(e.subs(parts.theta[0], t) for t in theta))
                )
        grad = [phi.diff(t) for t in theta]
        return sp.lambdify(theta, [phi, *grad, *(g.diff(t) for g in grad for t in theta)], "mpmath")

    def summed(self, parts, values):
        terms = sp.lambdify(parts.y, [e.xreplace(values) for e in (parts.h, *parts.T)], "mpmath")
        ranges = [range(int(s.lo), int(min(s.hi, 300)) + 1) for s in self.declaration.supports]
        table = [terms(*map(mpmath.mpf, y)) for y in itertools.product(*ranges)]
        h, T = np.array(table, dtype=object)[:, 0], np.array(table, dtype=object)[:, 1:]

        def moments(*theta):
            mass = h * [mpmath.exp(x) for x in T @ np.array(theta)]
            mean = mass @ T / mass.sum()
            covariance = (mass * (T - mean).T) @ (T - mean) / mass.sum()
            return [mpmath.log(mass.sum()), *mean, *covariance.ravel()]

        return moments


case_for = cache(Case)


def those(condition=lambda declaration: True):
    chosen = [name for name in NAMES if condition(getattr(families, name).declaration)]
    return pytest.mark.parametrize("case", chosen, indirect=True)


every_family = those()
with_density = those(lambda declaration: declaration.has_density)
on_a_line = those(lambda declaration: declaration.has_density and is_line(declaration))
exponential = those(lambda declaration: declaration.exponential)
closed_form = those(lambda declaration: declaration.phi is not None)


@pytest.fixture
def case(request):
    return case_for(request.param)


def test_every_file_is_exported_under_its_own_name():
    assert sorted(families.__all__) == NAMES
    assert [getattr(families, name).name for name in NAMES] == NAMES
    assert set(PEERS) <= set(NAMES)


@every_family
def test_passes_its_check(case):
    case.free.check()


@with_density
def test_density_has_unit_mass(case):
    support = case.declaration.supports[0]
    for eta in case.shaped(case.etas(2, m=2 if case.any_length else None)):

        def density(y, eta=eta):
            return np.exp(case.family.logpdf(y, eta))

        if support.kind == "simplex":
            mass = integrate.tanhsinh(lambda s: density(np.stack([s, 1 - s], -1)), 0, 1).integral
        elif support.kind == "sphere":
            turns = np.linspace(0, 2 * np.pi, 200, endpoint=False)
            mass = 2 * np.pi * density(np.c_[np.cos(turns), np.sin(turns)]).mean()
        elif support.discrete:
            supports = case.declaration.supports * (2 if case.any_length else 1)
            axes = [np.arange(max(s.lo, -300), min(s.hi, 300) + 1) for s in supports]
            y = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
            y = y[y.sum(axis=1) == 6] if case.totals else y
            mass = density(y if len(axes) > 1 else y[:, 0]).sum()
        else:
            mass = integrate.tanhsinh(density, support.lo, support.hi, minlevel=6).integral
            mass += sum(density(atom) for atom in support.atoms)
        assert mass == pytest.approx(1, abs=1e-7)


def assert_matches_mpmath(case, points, digits):
    exact = case.exact()
    for theta in points:
        with mpmath.workdps(digits):
            expected = np.array([float(x) for x in exact(*map(mpmath.mpf, theta))])
        at = case.shaped(theta)
        found = np.r_[
            case.family.phi(at), np.ravel(case.family.grad(at)), np.ravel(case.family.hessian(at))
        ]
        # A variance never changes sign, so it gets no absolute allowance.
        allowance = np.r_[
            np.full(1 + case.m, 1e-14), np.where(np.eye(case.m), 1e-300, 1e-14).ravel()
        ]
        real = np.isfinite(expected)
        error = np.abs(found[real] - expected[real])
        assert (error <= 1e-9 * np.abs(expected[real]) + allowance[real]).all(), (
            theta,
            found,
            expected,
        )


@exponential
def test_derivatives_match_mpmath(case):
    assert_matches_mpmath(case, case.theta(case.etas(3)), digits=30)


@closed_form
def test_derivatives_match_mpmath_at_extremes(case):
    sizes = np.array([1e-9, 40, 800, 1e4])
    values = np.r_[sizes, -sizes]
    theta = (
        np.random.default_rng(3).choice(values, (200, case.m)) if case.m > 1 else values[:, None]
    )
    theta = theta[case.inside(theta)][:10]
    elementary = not formulas(case.declaration).phi.has(sp.loggamma, sp.besseli)
    # Terms as large as exp(2·800) cancel, and beyond that an elementary φ has nothing new to show.
    if elementary:
        theta = theta.clip(-800, 800)
    assert len(theta) >= 4
    assert_matches_mpmath(case, theta, digits=1500 if elementary else 60)


@exponential
def test_global_bound_holds(case):
    bound = case.family.hessian_bound()
    theta = case.theta(case.etas(50))
    assert np.linalg.eigvalsh(case.hessians(theta)).max() <= bound.value * (1 + 1e-12)
    assert (bound.status == "proven") == np.isfinite(bound.value)
    assert bound.status != "unknown" or case.declaration.phi is None


@closed_form
def test_box_bound_holds_and_is_tight(case):
    rng = np.random.default_rng(4)
    ordinary = case.theta(case.etas(2))
    far = np.array([[0.0], [-20], [20]]) * np.linspace(1, 0.5, case.m)
    for centre in np.r_[ordinary, far]:
        lo, hi = centre - 0.05, centre + 0.05
        theta = np.r_[rng.uniform(lo, hi, (200, case.m)), [lo, hi]]
        if case.inside(theta).all():
            truth = np.linalg.eigvalsh(case.hessians(theta)).max()
            bound = case.family.hessian_bound(case.shaped(lo), case.shaped(hi))
            assert bound.status == "proven"
            assert truth * (1 - 1e-9) <= bound.value <= 10 * truth, centre


@pytest.mark.parametrize("case", PEERS, indirect=True)
def test_agrees_with_scipy(case):
    for eta in case.shaped(case.etas(3)):
        peer = PEERS[case.family.name](eta, *case.constants[:, 0])
        y = peer.rvs(20, random_state=np.random.default_rng(5))
        discrete = case.declaration.supports[0].discrete
        expected = [peer.logpmf(x) if discrete else peer.logpdf(x) for x in y]
        np.testing.assert_allclose(case.family.logpdf(y, eta), expected, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(case.family.mean(eta), peer.mean(), rtol=1e-9)
        if y.ndim == 1:
            start = peer.cdf(-np.pi) if case.declaration.supports[0].kind == "circle" else 0
            np.testing.assert_allclose(case.family.cdf(y, eta), peer.cdf(y) - start, atol=1e-8)


@those(lambda declaration: declaration.logpdf is not None and is_line(declaration))
def test_the_density_is_its_formula_in_mpmath(case):
    parts, eta = formulas(case.declaration), case.etas(3) * [[1], [2], [-3]]
    symbols = (*parts.y, *parts.theta, *parts.constants)
    exact = sp.lambdify(symbols, parts.logpdf, "mpmath")
    y = case.family.sample(case.shaped(eta[::-1]), seed=0)
    with mpmath.workdps(40):
        points = np.column_stack([y, case.theta(eta), case.constants.T.repeat(3, axis=0)])
        expected = [float(exact(*map(mpmath.mpf, point))) for point in points]
    np.testing.assert_allclose(case.family.logpdf(y, case.shaped(eta)), expected, rtol=1e-9)


@with_density
def test_draws_have_the_right_moments(case):
    """The score has mean 0, and a variance that is the mean curvature."""
    n, kernel = 10_000, case.family.kernel
    for eta in case.etas(2):
        etas = np.tile(eta, (n, 1))
        draws = case.family.sample(case.shaped(etas), seed=6, constants=case.totals).reshape(n, -1)
        terms = kernel.prepare(draws.T[None], case.constants[None])[0][0]
        _, score, curvature = kernel.evaluate(etas.T, terms)
        diagonal = curvature[0] + (curvature[1::2] * curvature[2::2]).sum(axis=0)
        mean = np.ravel(case.family.mean(case.shaped(eta)))
        shifts, kind = draws / (6 if case.totals else 1) - mean, case.declaration.supports[0].kind
        if kind in ("circle", "sphere"):  # only the part across the mean direction has mean 0
            shifts = np.sin(shifts) if kind == "circle" else draws - np.outer(draws @ mean, mean)
        centred = np.hstack([score.T, (score**2 - diagonal).T, shifts])
        errors = centred.std(axis=0) / np.sqrt(n)
        assert (np.abs(centred.mean(axis=0)) <= 4.5 * errors + 1e-12).all()


@on_a_line
def test_draws_tails_and_quantiles_agree(case):
    rng = np.random.default_rng(8)
    at = case.declaration, case.etas(5).repeat(100, axis=0).T, case.constants
    y = distribution.sample(*at, rng)[0]
    below, here, above = distribution.tails(at[0], y, *at[1:])
    np.testing.assert_allclose(below + here + above, 1, rtol=1e-9)
    u = below + here * rng.random(len(y))
    assert stats.kstest(u, "uniform").pvalue > 1e-3
    np.testing.assert_allclose(distribution.quantile(at[0], u, *at[1:]), y, rtol=1e-7, atol=1e-8)


@every_family
def test_true_rows_are_recovered(case):
    rng = np.random.default_rng(7)
    n, p, rows = 2000, 30, [3, 11, 20]
    X = rng.choice([-1.0, 1.0], (n, p))
    confined = case.declaration.canonical and case.declaration.domain
    coef = (0.15 if confined else 0.45) * rng.choice([-1, 1], (len(rows), case.m))
    if case.m > 1:
        coef[:, 1] = -coef[:, 0]  # so that no row lies along the direction that softmax ignores
    eta = case.shaped(case.etas(1, room=0.8) + X[:, rows] @ coef)
    if case.declaration.partial:
        Y = rng.exponential(1 / case.family.mean(eta))
    elif not case.declaration.has_density:
        mean, signed = case.family.mean(eta), case.declaration.supports[0].lo < 0
        Y = mean + rng.normal(size=n) if signed else mean * rng.gamma(2, 0.5, eta.shape)
    else:
        Y = case.family.sample(eta, seed=rng, constants=case.totals)
    required = {name: case.family.fixed[name] for name in case.free.declaration.required}
    fit = l20.fit(X, Y, case.free.given(**required) if required else case.free, k=len(rows))
    assert list(fit.support) == rows
    assert fit.converged


@every_family
def test_survives_pickle_json_and_toml(case):
    record = case.family.to_dict()
    for copy in (
        pickle.loads(pickle.dumps(case.family)),
        l20.Family.from_dict(json.loads(json.dumps(record, allow_nan=False))),
        l20.Family.from_dict(tomllib.loads(tomli_w.dumps(record))),
    ):
        assert copy == case.family
        assert hash(copy) == hash(case.family)
        assert copy.declaration.root.sampler is case.declaration.root.sampler


@every_family
def test_repr_is_the_declaration(case):
    assert eval(repr(case.family), vars(l20).copy()) == case.family
