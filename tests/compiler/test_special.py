"""Each operation, compiled and on arrays, against mpmath."""

import itertools

import mpmath
import numba
import numpy as np
import pytest
from scipy import stats

from l20dsl.compiler.backends.interpreter import OPERATIONS
from l20dsl.compiler.backends.precise import exactly
from l20dsl.compiler.special import bessel, elementary, gamma, normal
from l20dsl.compiler.special import compound as special

POSITIVE = np.r_[
    1e-150, 1e-9, np.geomspace(1e-3, 35, 40), 0.4999, 0.5001, 9.999, 10, 700, 1e4, 1e15
]
REALS = np.r_[0, POSITIVE, -POSITIVE]
MP = mpmath.MPContext()
MP.prec = 200


def assert_exact(module, name, *arguments, rtol=2e-13, atol=1e-305):
    rows = np.transpose(np.broadcast_arrays(*arguments)).astype(float)
    expected = [float(exactly(MP, name, *map(MP.mpf, row))) for row in rows]
    compiled = [getattr(module, name)(*row) for row in rows]
    with np.errstate(all="ignore"):
        on_arrays = OPERATIONS[name](*arguments)
    np.testing.assert_allclose(compiled, expected, rtol, atol)
    np.testing.assert_allclose(on_arrays, expected, rtol, atol)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_elementary_functions_are_within_two_ulps(name):
    rng = np.random.default_rng(0)
    edges = [0, -1, 5e-324, 1e-310, -745, 709.7, 710, 1e308, np.inf, -np.inf, np.nan]
    x = np.r_[edges, (rng.normal(size=(4, 2000)) * [[1e-9], [0.5], [5], [300]]).ravel()]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x)
    ours = [getattr(elementary, name)(value) for value in x]
    np.testing.assert_allclose(ours, expected, rtol=2 * np.finfo(float).eps, atol=5e-324)


def test_a_loop_over_exp_and_log_vectorises():
    exp, log = elementary.exp, elementary.log

    @numba.njit(error_model="numpy")
    def loop(x):
        for i in range(len(x)):
            x[i] = log(1 + exp(x[i]))

    loop(np.zeros(1))
    assert " x double>" in loop.inspect_llvm(loop.signatures[0])


@pytest.mark.parametrize(
    "name", ["softplus", "sigmoid", "log_exprel", "exprel_slope", "exprel_bend"]
)
def test_on_the_reals(name):
    assert_exact(special, name, REALS)


@pytest.mark.parametrize("name", ["log_gumbel", "gumbel_slope"])
def test_gumbel(name):
    assert_exact(special, name, REALS[REALS <= 700])


@pytest.mark.parametrize("name", ["log1mexp", "odds"])
def test_on_negative_numbers(name):
    assert_exact(special, name, -POSITIVE)


@pytest.mark.parametrize("name", ["ndtr", "log_ndtr", "mills"])
def test_normal(name):
    assert_exact(normal, name, REALS)


@pytest.mark.parametrize(
    "name", ["loggamma", "stirling", "stirling_slope", "stirling_bend", "digamma", "trigamma"]
)
def test_gamma(name):
    assert_exact(gamma, name, POSITIVE, atol=1e-305 if name == "trigamma" else 2e-14)


@pytest.mark.parametrize("order", [2, 5])
def test_polygamma(order):
    assert_exact(gamma, "polygamma", order, POSITIVE[1:])


@pytest.mark.parametrize("b", [0.5, 1, 2, 4, 4.5, 60])
@pytest.mark.parametrize("name", ["log_hyp0f1", "hyp0f1_slope"])
def test_bessel(name, b):
    assert_exact(bessel, name, b, np.r_[0, 99.9, 100, POSITIVE[:-1] ** 2 / 4])


def cases(*columns):
    return np.array(list(itertools.product(*columns)), float)


def assert_dual(name, rows, exact, floor):
    """Compare values and derivatives with those of mpmath's own functions, at 60 digits and more.

    A derivative is taken per unit of its parameter's logarithm, and may be off by `floor` of the
    value's size, or of 1 if that is less.
    """
    count = rows.shape[1]
    for i, j in itertools.combinations_with_replacement(range(count), 2):
        ours = OPERATIONS[name](float(i), float(j), *rows.T).T
        for row, (value, *slopes) in zip(rows, ours, strict=True):
            with mpmath.workdps(30):
                orders = [np.bincount(k, minlength=count).tolist() for k in ([i], [j], [i, j])]
                expected = [float(mpmath.diff(exact, row.tolist(), order)) for order in orders]
                assert value == pytest.approx(float(exact(*map(mpmath.mpf, row))), 2e-11, 0), row
            u, v = (1.0 if k == count - 1 else abs(row[k]) or 1.0 for k in (i, j))
            error = np.abs(np.subtract(slopes, expected)) - 1e-10 * np.abs(expected)
            assert (error * [u, v, u * v] <= floor * min(abs(value), 1)).all(), (row, i, j)


@pytest.mark.parametrize("upper", [False, True])
def test_incomplete_gamma(upper):
    def exact(a, t):
        ends = (mpmath.exp(t),) if t > np.log(float(a)) + 0.01 else (0, mpmath.exp(t))
        tail = mpmath.gammainc(a, *ends, regularized=True)
        return mpmath.log(tail) if upper == (len(ends) == 1) else mpmath.log1p(-tail)

    rows = np.r_[
        cases([1e-3, 2.7, 12.5], [-900, -3, 0.3, 2.5, 20]), cases([1100.5], [6.55, 7, 7.1])
    ]
    assert_dual("log_gammaincc" if upper else "log_gammainc", rows, exact, 1e-11)


def test_incomplete_beta():
    def exact(a, b, z):
        lower = lambda a, b, z: mpmath.betainc(a, b, 0, 1 / (1 + mpmath.exp(-z)), regularized=True)  # noqa: E731
        return mpmath.log(lower(a, b, z)) if z < 0 else mpmath.log1p(-lower(b, a, -z))

    rows = np.r_[
        cases([0.02, 3], [0.5, 7], [-900, -2, 0.4, 30]), cases([150], [200], [-1, -0.3, 0.1])
    ]
    assert_dual("log_betainc", rows, exact, 1e-11)


def test_incomplete_beta_tends_to_the_poisson_distribution_function():
    r, k, mu = 1e15, np.array([0.0, 3, 9, 60]), 4.0
    ours = OPERATIONS["log_betainc"](2.0, 2.0, r, k + 1, np.log(r / mu))[0]
    np.testing.assert_allclose(ours, np.log1p(-stats.poisson.sf(k, mu)), rtol=1e-11)


@pytest.mark.parametrize("a", [1001, 1e5, 1e10])
def test_huge_parameters(a):
    x = a + np.sqrt(a) * np.array([-3, -0.1, 0, 2, 8])
    value, slope, _, _ = OPERATIONS["log_gammaincc"](1.0, 1.0, a, np.log(x))
    rtol = 1e-13 * np.sqrt(a)  # what rounding log x does
    np.testing.assert_allclose(np.exp(value), stats.gamma.sf(x, a), rtol)
    with mpmath.workdps(40):
        logs = (a * mpmath.log(at) - at - mpmath.loggamma(a) for at in x)
        density = [float(mpmath.exp(log)) for log in logs]
    np.testing.assert_allclose(-slope * np.exp(value), density, 10 * rtol)
    share = x / (x + 2 * a)
    ours = OPERATIONS["log_betainc"](2.0, 2.0, a, 2 * a, np.log(x / (2 * a)))[0]
    np.testing.assert_allclose(np.exp(ours), stats.beta.cdf(share, a, 2 * a), rtol)


def test_distribution_functions_at_their_edges():
    a, t = np.array([[2, 2, 0, -1], [-np.inf, np.inf, 1, 1]])
    for name, expected in ("log_gammainc", [0, 1, 1, np.nan]), ("log_gammaincc", [1, 0, 0, np.nan]):
        np.testing.assert_equal(np.exp(OPERATIONS[name](1.0, 1.0, a, t)[0]), expected)
    beta = OPERATIONS["log_betainc"](2.0, 2.0, a, 3.0, t)
    np.testing.assert_equal(np.exp(beta[0]), [0, 1, 1, np.nan])
    assert not beta[1:, :3].any()


def test_besselk():
    rows = cases([0.01, -0.7, 2.5, 40.2], [-300, -4, 0.5, 2.3, 7, 14])
    assert_dual(
        "log_besselk", rows, lambda v, t: mpmath.log(mpmath.besselk(v, mpmath.exp(t))), 1e-11
    )


def test_wright_bessel():
    def exact(a, b, t):
        logs = (k * t - mpmath.loggamma(k + 1) - mpmath.loggamma(a * k + b) for k in range(150))
        return mpmath.log(sum(map(mpmath.exp, logs)))

    rows = np.array([[0.05, 0.3, -3], [0.4, 2.5, 5], [1, 0.01, 8], [30, 0.7, 130], [2, 4, -40]])
    assert_dual("log_wright_bessel", rows, exact, 1e-11)


def test_hyp1f1():
    rows = cases([-2.5, 0.5, 3], [1.5, 20], [-4000, -60, -2, 0.3, 9, 70, 900])
    rows = rows[(rows[:, 0] < rows[:, 1]) | (rows[:, 2] > -10)]
    assert_dual("log_hyp1f1", rows, lambda *x: mpmath.log(abs(mpmath.hyp1f1(*x))), 1e-11)
    signs = [mpmath.sign(mpmath.hyp1f1(*row)) for row in rows]
    assert OPERATIONS["hyp1f1_sign"](*rows.T).tolist() == signs
