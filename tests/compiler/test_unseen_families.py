"""Ten textbook families that the compiler was not built around, declared as the books give them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from scipy import integrate, special, stats

import l20dsl as l20
from l20dsl.compiler.kernel import kernel_for


class Case(NamedTuple):
    family: l20.Family
    centre: list[float]
    law: Callable  # from the columns of theta to an object with scipy's rvs, and logpdf or logpmf


class Table:
    """A law on listed values, with log-weights (n, values)."""

    def __init__(self, values, log_weights):
        self.values, self.logs = np.array(values), special.log_softmax(log_weights, axis=1)

    def rvs(self, random_state):
        return self.values[np.argmax(self.logs + random_state.gumbel(size=self.logs.shape), axis=1)]

    def logpmf(self, y):
        same = (y[:, None] == self.values).reshape(*self.logs.shape, -1).all(axis=2)
        return self.logs[same]


class Density:
    """A law on an interval, from a log-density that broadcasts y against the observations."""

    def __init__(self, log_density, lo, hi):
        self.log_density, self.grid = log_density, np.linspace(lo, hi, 2001)

    def rvs(self, random_state):
        return Table(self.grid, self.log_density(self.grid[:, None]).T).rvs(random_state)

    def logpdf(self, y):
        area = integrate.quad_vec(lambda y: np.exp(self.log_density(y)), *self.grid[[0, -1]], 1e-13)
        return self.log_density(y) - np.log(area[0])


class Normal:
    """A normal law with a mean for each observation, from the natural parameter."""

    def __init__(self, covariance, theta):
        self.noise = stats.multivariate_normal(cov=covariance)
        self.mean = np.transpose(theta) @ covariance

    def rvs(self, random_state):
        return self.mean + self.noise.rvs(len(self.mean), random_state)

    def logpdf(self, y):
        return self.noise.logpdf(y - self.mean)


SUBSETS = np.array([[i >> j & 1 for j in range(3)] for i in range(1, 8)])

CASES = [
    Case(
        l20.Family(
            "logarithmic series",
            support=l20.integers(1, l20.inf),
            h="1/y",
            T="y",
            phi="log(-log(1 - exp(theta)))",
            domain="theta < 0",
        ),
        [-0.9],
        lambda t: stats.logser(np.exp(t)),
    ),
    Case(
        l20.Family(
            "hyperbolic secant",
            support=l20.reals,
            h="1/(2*cosh(pi*y/2))",
            T="y",
            phi="-log(cos(theta))",
            domain="-pi/2 < theta < pi/2",
        ),
        [0],
        lambda t: Density(lambda y: t * y - np.log(np.cosh(np.pi * y / 2)), -50, 50),
    ),
    Case(
        l20.Family(
            "truncated normal",
            support=l20.positive,
            h="exp(-y**2/2)/sqrt(2*pi)",
            T="y",
            phi="theta**2/2 + log((1 + erf(theta/sqrt(2)))/2)",
        ),
        [1],
        lambda t: stats.truncnorm(-t, np.inf, loc=t),
    ),
    Case(
        l20.Family(
            "two-parameter gamma",
            support=l20.positive,
            h="1",
            T=("log(y)", "y"),
            phi="loggamma(theta1 + 1) - (theta1 + 1)*log(-theta2)",
            domain=("theta1 > -1", "theta2 < 0"),
        ),
        [2, -1.5],
        lambda a, b: stats.gamma(a + 1, scale=-1 / b),
    ),
    Case(
        l20.Family(
            "two-parameter inverse Gaussian",
            support=l20.positive,
            h="1/sqrt(2*pi*y**3)",
            T=("y", "1/y"),
            phi="-2*sqrt(theta1*theta2) - log(-2*theta2)/2",
            domain=("theta1 < 0", "theta2 < 0"),
        ),
        [-1.2, -1.5],
        lambda a, b: stats.invgauss(np.sqrt(b / a) / (-2 * b), scale=-2 * b),
    ),
    Case(
        l20.Family(
            "bivariate normal",
            support=(l20.reals, l20.reals),
            h="exp(-(y1**2 - 2*rho*y1*y2 + y2**2)/(2*(1 - rho**2)))/(2*pi*sqrt(1 - rho**2))",
            T=("y1", "y2"),
            phi="(theta1**2 + 2*rho*theta1*theta2 + theta2**2)/2",
            constants={"rho": l20.interval(-1, 1)},
        ).given(rho=0.4),
        [0, 1],
        lambda *t: Normal(np.array([[1, 0.4], [0.4, 1]]), t),
    ),
    Case(
        l20.Family(
            "choose at least one",
            support=l20.binary,
            h="total(y) > 0",
            T="y",
            phi="log(product(1 + exp(theta)) - 1)",
        ),
        [0, -0.5, 0.5],
        lambda *t: Table(SUBSETS, np.transpose(t) @ SUBSETS.T),
    ),
    Case(
        l20.Family(
            "exchangeable normal",
            support=l20.reals,
            h="exp(-(total(y**2) - total(y)**2/(1 + total(1)))/2)"
            "/sqrt((2*pi)**total(1)*(1 + total(1)))",
            T="y",
            phi="(total(theta**2) + total(theta)**2)/2",
        ),
        [0, 1, -1, 0],
        lambda *t: Normal(np.eye(4) + 1, t),
    ),
    Case(
        l20.Family(
            "zeta", support=l20.integers(1, l20.inf), h="1", T="-log(y)", domain="theta > 1"
        ),
        [2],
        stats.zipf,
    ),
    Case(
        l20.Family(
            "generalised von Mises",
            support=l20.circle,
            h="1",
            T=("cos(y)", "sin(y)", "cos(2*y)"),
        ),
        [0.5, 0, 0.5],
        lambda a, b, c: Density(
            lambda y: a * np.cos(y) + b * np.sin(y) + c * np.cos(2 * y), -np.pi, np.pi
        ),
    ),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.family.name)


def simulate(case, n):
    """Return X, θ (m, n) and Y, where only columns 3 and 11 of X matter."""
    rng = np.random.default_rng(0)
    X, m = rng.uniform(-1, 1, (n, 40)), len(case.centre)
    theta = np.array(case.centre)[:, None] + 0.35 * rng.choice([-1, 1], (m, 2)) @ X[:, [3, 11]].T
    return X, theta, case.law(*theta).rvs(random_state=rng)


@each_case
def test_kernel_is_the_log_density(case):
    _, theta, Y = simulate(case, 20)
    law, kernel = case.law(*theta), kernel_for(case.family.declaration)
    constants = np.reshape([0.4] * len(case.family.declaration.constants), (1, -1, 1))
    terms, base = kernel.prepare(Y.reshape(20, -1).T[None], constants)
    expected = law.logpmf(Y) if hasattr(law, "logpmf") else law.logpdf(Y)
    np.testing.assert_allclose(kernel.evaluate(theta, terms[0])[0] + base[0], -expected, rtol=1e-9)


@each_case
def test_recovers_the_true_rows(case):
    X, _, Y = simulate(case, 4000)
    fit = l20.fit(X, Y, case.family, k=2)
    assert fit.converged
    assert list(fit.support) == [3, 11]


@pytest.mark.parametrize(
    ("centre", "unit"), [(1e6, 1e4), (1e8, 1), (0, 1e7), (0, 1e-7), (25, 0.01)]
)
def test_a_family_with_a_curved_link_is_fitted_alike_in_any_units(centre, unit):
    rng = np.random.default_rng(0)
    X, family = rng.normal(size=(200, 5)), l20.families.gaussian_location_scale
    y = X[:, 2] + rng.normal(size=200)
    want, fit = (l20.fit(X, values, family, k=1) for values in (y, centre + unit * y))
    assert fit.converged
    assert list(fit.support) == [2]
    np.testing.assert_allclose(fit.loglik + 200 * np.log(unit), want.loglik, rtol=1e-7)
