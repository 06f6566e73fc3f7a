"""Each operation, compiled and on arrays, against mpmath."""

import mpmath
import numba
import numpy as np
import pytest

from l20dsl.compiler.arrays import OPERATIONS
from l20dsl.compiler.precise import definitions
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
    expected = [float(definitions(MP)[name](*map(MP.mpf, row))) for row in rows]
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


@pytest.mark.parametrize("name", ["loggamma", "stirling", "digamma", "trigamma"])
def test_gamma(name):
    assert_exact(gamma, name, POSITIVE, atol=1e-305 if name == "trigamma" else 2e-14)


@pytest.mark.parametrize("order", [2, 5])
def test_polygamma(order):
    assert_exact(gamma, "polygamma", order, POSITIVE[1:])


@pytest.mark.parametrize("b", [0.5, 1, 2, 4, 4.5, 60])
@pytest.mark.parametrize("name", ["log_hyp0f1", "hyp0f1_slope"])
def test_bessel(name, b):
    assert_exact(bessel, name, b, np.r_[0, 99.9, 100, POSITIVE[:-1] ** 2 / 4])
