"""Cases and limits: a branch not taken, 0·∞ at an edge, and 0/0 in a constant."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import boxcox, xlogy
from sympy import Symbol

import l20dsl as l20
from l20dsl.compiler.backends.interpreter import OPERATIONS, interpret
from l20dsl.compiler.backends.precise import evaluate_precisely
from l20dsl.compiler.kernel import kernel_for
from l20dsl.compiler.lowering.rounding import Rounding
from l20dsl.compiler.lowering.steps import Lowering
from l20dsl.compiler.program import Slot
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.spelling import Builder, spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.language.declaring import declare
from l20dsl.language.parser import parse, tree

SYMBOLS = {
    "y": Symbol("y", nonnegative=True),
    "c": Symbol("c", real=True),
    "theta": Symbol("theta", real=True),
}


def evaluated(text, *, y=0.0, c=0.0, theta=0.0, by=()):
    """Return a formula's value, or a derivative, in float64 alone and then in mpmath alone."""
    value = stable(spelled(Builder("f", SYMBOLS).expression(tree(parse(text, "f", SYMBOLS).text))))
    for name in by:
        value = derivative(value, SYMBOLS[name])
    to = Lowering({s: Slot("x", row) for row, s in enumerate(SYMBOLS.values())}, lambda _: None)
    outputs = [(Slot("value"), to.value(value)), (Slot("error"), Rounding(to).bound(value))]
    program, x = to.program("f", (), outputs), np.array([y, c, theta], float)
    with np.errstate(all="ignore"):
        fast = interpret(program, {"x": x[:, None]}, OPERATIONS)["value"].item()
        return fast, evaluate_precisely(program, {"x": x}).item()


@pytest.mark.parametrize(
    "text",
    [
        "Piecewise((sqrt(theta), theta > 1), (1/(theta + 2), -1 < theta <= 1), (theta**3, True))",
        "where(theta <= -1, theta**3, log(theta + 1))",
        "(theta > 0)*log(theta) + (theta <= 0)*theta**3",
        "theta**3*(theta < 0) + sqrt(theta)*(1 - (theta < 0))",
        "log(where(theta > 0, sqrt(theta), exp(theta**3)))",
        "log((theta > 0)*gamma(theta) + (theta <= 0)*exp(theta**3))",
    ],
)
def test_a_branch_not_taken_changes_neither_value_nor_derivative(text):
    for theta in -2, -20:
        for order, expected in enumerate([theta**3, 3 * theta**2, 6 * theta]):
            assert_allclose(evaluated(text, theta=theta, by=["theta"] * order), expected)


@pytest.mark.parametrize("y", [0, 0.25, 1])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-y*log(y)", lambda y: -xlogy(y, y)),
        ("y*log(y/3) + (1 - y)*log(1 - y)", lambda y: xlogy(y, y / 3) + xlogy(1 - y, 1 - y)),
        ("log(y**y*(1 - y)**(2 - 2*y))", lambda y: xlogy(y, y) + 2 * xlogy(1 - y, 1 - y)),
        ("y**y", lambda y: y**y),
        ("sqrt(y)*log(y)**2", lambda y: xlogy(y**0.25, y) ** 2),
        ("c*log(y)", lambda y: 0),
        ("sin(y)/y", lambda y: np.sinc(y / np.pi)),
    ],
)
def test_limits_at_the_edge_of_a_support(text, expected, y):
    assert_allclose(evaluated(text, y=y), expected(y), atol=1e-15)


@pytest.mark.parametrize(
    ("text", "at", "exact"),
    [
        ("log(1 + c*theta)/c", 0, lambda c, t: mpmath.log1p(c * t) / c),
        ("(1 + c*theta)**(-1/c - 1)", 0, lambda c, t: (1 + c * t) ** (-1 / c - 1)),
        ("(1 + 1/c)*log(1 + c*theta)", 0, lambda c, t: (1 + 1 / c) * mpmath.log1p(c * t)),
        (
            "exp((c - 2)*theta)/(c - 2) - 1/(c - 2) + c",
            2,
            lambda c, t: mpmath.expm1((c - 2) * t) / (c - 2) + c,
        ),
        ("(exp(c*theta) - 1 - c*theta)/c**2", 0, lambda c, t: (mpmath.expm1(c * t) - c * t) / c**2),
        (
            "log(sinh(c*theta)/(exp(c) - 1))",
            0,
            lambda c, t: mpmath.log(mpmath.sinh(c * t) / mpmath.expm1(c)),
        ),
    ],
)
def test_a_removable_singularity_in_a_constant(text, at, exact):
    for c in at, at + 0.25:
        for orders in (0, 0), (0, 1), (0, 2), (1, 0), (2, 0):
            with mpmath.workdps(80):
                expected = mpmath.diff(exact, (c + mpmath.mpf("1e-20"), 0.75), orders)
            by = ["c"] * orders[0] + ["theta"] * orders[1]
            assert_allclose(evaluated(text, c=c, theta=0.75, by=by), float(expected), 1e-10, 1e-15)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(exp(-y**2/2) + exp(-((y - c)/4)**2/2)/4)", -1 / 128 - np.log(4)),
        ("log(1/(1 + y**2) + 3/(9 + (y - c)**2))", np.log(3 / 9.25)),
    ],
)
def test_a_far_component_of_a_mixture_keeps_its_digits(text, expected):
    assert_allclose(evaluated(text, y=1e9 + 0.5, c=1e9), expected, rtol=1e-13)


def test_a_true_pole_stays_infinite():
    assert evaluated("log(2 + c*theta)/c", theta=1)[0] == np.inf


def test_the_compiled_kernel_takes_the_limit_and_is_accurate_beside_it():
    box_cox = declare(
        "Box-Cox", support=l20.counts, T="y", phi="exp(theta)",
        theta="((1 + eta**2)**lam - 1)/lam", constants={"lam": l20.reals},
    )  # fmt: skip
    kernel, lam = kernel_for(box_cox), np.array([0, 1e-12, -1e-7, 0.5])
    terms, base = kernel.prepare(np.full((1, 1, 4), 3.0), lam[None, None])
    loss, theta = kernel.evaluate(np.full((1, 4), 2.0), terms[0])[0], boxcox(5, lam)
    assert_allclose(loss + base[0], np.exp(theta) - 3 * theta, rtol=1e-13)
