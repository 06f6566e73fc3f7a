"""φ and its derivatives against mpmath, where the textbook formulas fail in float64."""

import mpmath
import numpy as np
import pytest
from exact_cumulants import assert_cumulant_is_exact

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler.functions import Cumulant, evaluate
from l20dsl.language.declaring import declare

REALS = [0, *(s * x for x in (1e-30, 1e-9, 1e-3, 0.4, 1, 7, 40, 800) for s in (1, -1))]
NEGATIVE = [-1e-300, -1e-9, -0.3, -2, -40, -800]
POSITIVE = [1e-100, 1e-9, 0.3, 1, 1.4616321449683623, 2, 40, 1e4, 1e12]
PLANE = [(0, 0), (1e-9, -1e-9), (0.3, 2), (-40, 1), (800, -800), (800, 799), (1e4, 0), (6e3, 8e3)]
NONE = np.empty((0, 1))


def scalar(phi, **parts):
    return declare("test", support=l20.reals, T="y", phi=phi, **parts)


@pytest.mark.parametrize(
    "phi",
    [
        "log(1 + exp(theta))",
        "-log(1 - 1/(1 + exp(-theta)))",
        "log(exp(exp(theta)) - 1)",
        "log((exp(theta) - 1)/theta)",
        "log(sinh(theta)/theta)",
        "log(cosh(theta))",
        "log(1 + 2*cosh(theta))",
        "log((1 - exp(6*theta))/(1 - exp(theta)))",
        "log((exp(theta) - 1 - theta)/theta**2)",
        "log((1 + exp(theta))**5 - 1)",
        "log(1 + exp(theta) + exp(2*theta)/2)",
        "theta*atan(theta) - log(1 + theta**2)/2",
        "theta*asinh(theta) - sqrt(1 + theta**2)",
        "exp(exp(theta)) + tanh(theta)",
        "log(besseli(0, theta))",
        "log(besseli(0, 2*exp(theta/2)))",
        "log(besseli(1, theta)/theta)",
    ],
)
def test_formulas_on_the_reals(phi):
    assert_cumulant_is_exact(scalar(phi), REALS)


@pytest.mark.parametrize(
    "phi",
    [
        "theta**2/2 + log(1 + erf(theta/sqrt(2)))",
        "theta**2/2 + log(erfc(-theta/sqrt(2))/2)",
        "theta**2 + log(erf(1 - theta) + erf(theta))",
    ],
)
def test_normal_tails(phi):
    assert_cumulant_is_exact(scalar(phi), [x for x in REALS if abs(x) <= 40])


def test_a_normal_tail_past_any_underflow():
    def phi(t):
        return t**2 / 2 + mpmath.log(mpmath.erfc(-t / mpmath.sqrt(2)))

    cumulant = Cumulant(scalar("theta**2/2 + log(1 + erf(theta/sqrt(2)))"))
    ours = [f([[-800]], NONE).item() for f in (cumulant.phi, cumulant.grad, cumulant.hessian)]
    with mpmath.workdps(60):
        np.testing.assert_allclose(ours, [float(d) for d in mpmath.diffs(phi, -800, 2)], rtol=1e-9)


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, regularized=True)


SPECIAL = {
    "log(1 - Phi(theta))": (lambda t: mpmath.log(mpmath.ncdf(-t)), [-3, 900]),
    "log(gammainc(5/2, exp(theta)))": (
        lambda t: mpmath.log(lower_gamma(2.5, mpmath.exp(t))),
        [-30, 1],
    ),
    "log(1 - gammainc(5/2, theta))": (lambda t: mpmath.log(upper_gamma(2.5, t)), [0.01, 3, 1e4]),
    "gammaincc(theta, theta**2)": (lambda t: upper_gamma(t, t**2), [0.1, 1.5, 20.5]),
    "log(1 - betainc(theta, 5/2, 1/(1 + exp(-theta))))": (
        lambda t: mpmath.log(mpmath.betainc(2.5, t, 0, 1 / (1 + mpmath.exp(t)), regularized=True)),
        [0.2, 4, 500],
    ),
    "log(besselk(theta, 2*theta))": (lambda t: mpmath.log(mpmath.besselk(t, 2 * t)), [0.01, 7.5]),
    "log(besseli(-2, theta))": (lambda t: mpmath.log(mpmath.besseli(2, t)), [0.01, 900]),
    "hyp1f1(-7/2, 3/2, theta)": (lambda t: mpmath.hyp1f1(-3.5, 1.5, t), [-9, 0, 1, 30]),
    # Its series cancels, so mpmath takes over.
    "hyp1f1(-61/2, 3/2, theta)": (lambda t: mpmath.hyp1f1(-30.5, 1.5, t), [9]),
}


@pytest.mark.parametrize("phi", SPECIAL)
def test_special_functions_and_their_tails(phi):
    (exact, points), cumulant = SPECIAL[phi], Cumulant(scalar(phi))
    ours = [f([points], NONE).ravel() for f in (cumulant.phi, cumulant.grad, cumulant.hessian)]
    with mpmath.workdps(40):
        expected = [[float(d) for d in mpmath.diffs(exact, mpmath.mpf(t), 2)] for t in points]
    np.testing.assert_allclose(np.transpose(ours), expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("phi", "domain", "points"),
    [
        ("-log(1 - exp(theta))", "theta < 0", NEGATIVE),
        ("log(-log(1 - exp(theta)))", "theta < 0", NEGATIVE),
        ("-sqrt(-2*theta)", "theta < 0", NEGATIVE),
        ("log(gamma(theta))", "theta > 0", POSITIVE),
        ("log(beta(theta, 5/2))", "theta > 0", POSITIVE),
        ("-digamma(theta) + polygamma(3, theta + 1)", "theta > 0", POSITIVE),
        ("log(besseli(25/2, theta))", "theta > 0", POSITIVE[:-1]),
        ("-2*log(cos(theta))", "Abs(theta) < pi/2", [0, 1e-9, -1, 1.5707963]),
        ("-log(1 - theta**2)", "-1 < theta < 1", [0, 1e-9, 1 - 1e-12, -1 + 1e-15]),
        ("log(pi*theta/sin(pi*theta))", "-1 < theta < 1", [0, 1e-9, -1e-4, 0.5, 1 - 1e-12]),
    ],
)
def test_formulas_up_to_the_edge_of_a_domain(phi, domain, points):
    assert_cumulant_is_exact(
        scalar(phi, domain=domain), points, bits=3000 if "exp" in phi else 1200
    )


@pytest.mark.parametrize(
    "phi",
    [
        "log(besseli(0, sqrt(theta1**2 + theta2**2)))",
        "log(sinh(sqrt(theta1**2 + theta2**2))/sqrt(theta1**2 + theta2**2))",
        "log(1 + exp(theta1) + exp(theta2))",
        "log((exp(theta1) - exp(theta2))/(theta1 - theta2))",
    ],
)
def test_fixed_vectors(phi):
    declaration = declare("test", support=l20.reals, T=("y", "y**2"), phi=phi)
    assert_cumulant_is_exact(declaration, PLANE, bits=4000)


@pytest.mark.parametrize(
    "phi",
    [
        "log(total(exp(theta)))",
        "log(1 + total(exp(theta)))",
        "log(product(1 + exp(theta)) - 1)",
        "total((theta - total(theta)/total(1))**2) + total(theta**2)",
        "log(besseli(1/2, sqrt(total(theta**2)))/total(theta**2)**(1/4))",
    ],
)
def test_any_length(phi):
    points = [(0, 0, 0), (0.3, -1, 2), (0, -40, -50), (700, 1, -3), (-700, -701, -699)]
    assert_cumulant_is_exact(scalar(phi), points, bits=4000)


def test_constants_may_differ_by_observation():
    r = np.array([[0.5, 2.0, 1e9]])
    phi = Cumulant(families.negative_binomial.declaration).phi(-np.ones((1, 3)), r)
    np.testing.assert_allclose(phi, -r[0] * np.log1p(-np.exp(-1)), rtol=1e-14)


def test_phi_is_infinite_outside_the_domain():
    cumulant = Cumulant(families.dirichlet.declaration)
    theta = np.array([[1.0, 1.0, 1.0], [2.0, 0.0, -0.5]])
    assert np.isposinf(cumulant.phi(theta, NONE)).tolist() == [False, True, True]
    assert np.isnan(cumulant.grad(theta, NONE)[:, 1:]).all()


def test_no_observations():
    cumulant = Cumulant(families.von_mises.declaration)
    assert cumulant.hessian(np.empty((2, 0)), NONE).shape == (2, 2, 0)


@pytest.mark.parametrize("r", [1e-6, 3.0, 1e12])
def test_log_h_keeps_a_difference_of_log_gammas(r):
    y = [0.0, 1.0, 17.0, 1e6]
    ours = evaluate(families.negative_binomial.declaration, "log_h", y=[y], constants=[[r]])[0]
    with mpmath.workdps(50):
        expected = [float(mpmath.log(mpmath.rf(r, k) / mpmath.factorial(k))) for k in y]
    np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-12)


def test_statistics_and_declared_mean():
    T = evaluate(families.hurdle_poisson.declaration, "T", y=[[0, 3]], constants=NONE)
    assert T.tolist() == [[0, 1], [0, 3]]
    mean = evaluate(families.dirichlet.declaration, "mean", theta=[[1], [3]], constants=NONE)
    assert mean.tolist() == [[0.25], [0.75]]


def test_a_derivative_that_is_not_covered_is_named():
    with pytest.raises(l20.DeclarationError, match=r"besseli|hyp0f1"):
        Cumulant(scalar("log(besseli(theta, 2))")).grad([[1.0]], NONE)
