"""A derived φ against the closed form that it should reproduce."""

import ctypes
from functools import reduce
from itertools import combinations, product

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler.backends.interpreter import OPERATIONS, interpret
from l20dsl.compiler.functions import Cumulant
from l20dsl.compiler.kernel import kernel_for
from l20dsl.compiler.lowering.translation import Translator
from l20dsl.compiler.program import Slot
from l20dsl.compiler.quadrature.methods import moments
from l20dsl.compiler.quadrature.summand import DISCRETE, EVEN, HEADER, HI, LO, SMOOTH, UNIMODAL
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.summation import log_mass
from l20dsl.language.declaring import declare
from l20dsl.pointers import loaded

NONE = np.empty((0, 1))


def values(declaration, theta, constants=NONE):
    cumulant, theta = Cumulant(declaration), np.array(theta, float).reshape(len(theta), -1).T
    return [f(theta, constants) for f in (cumulant.phi, cumulant.grad, cumulant.hessian)]


@pytest.mark.parametrize(
    ("support", "h", "T", "phi", "points"),
    [
        (l20.binary, "1", "y", "log(1 + exp(theta))", [-700, -40, 0, 40, 800]),
        (l20.integers(0, 90), "binomial(90, y)", "y", "90*log(1 + exp(theta))", [-3, 0.5, 30]),
        (l20.counts, "1/factorial(y)", "y", "exp(theta)", [-20, 0, 4, 8.3, 11]),
        (l20.integers(-l20.inf, 0), "1", "-y", "-log(1 - exp(theta))", [-50, -1, -1e-3, -1e-9]),
        (
            l20.integers(-l20.inf, l20.inf),
            "exp(-Abs(y))",
            "y",
            "log(sinh(1)/(cosh(1) - cosh(theta)))",
            [0.2, -0.999],
        ),
        (l20.interval(0, 1), "1", "y", "log((exp(theta) - 1)/theta)", [-800, 1e-3, 2, 800]),
        (l20.positive, "exp(-y)/y", "log(y)", "loggamma(theta)", [0.01, 0.5, 3, 1e4]),
        (l20.reals, "exp(-y**2/2)", "y", "theta**2/2 + log(2*pi)/2", [0.1, -5, 800]),
        (l20.reals, "1", "Abs(y - 2)", "log(-2/theta)", [-1e-3, -1, -1e3]),
        (l20.circle, "1/(2*pi)", "cos(y)", "log(besseli(0, theta))", [0.5, -30, 1e4, -1e4]),
        (
            l20.interval(0, 1),
            "1/(y*(1 - y))",
            ("log(y)", "log(1 - y)"),
            "log(beta(theta1, theta2))",
            [(0.05, 0.05), (2, 3), (900, 40)],
        ),
    ],
)
def test_matches_the_closed_form(support, h, T, phi, points):
    derived, closed = (declare("test", support=support, h=h, T=T, phi=p) for p in (None, phi))
    for ours, expected in zip(values(derived, points), values(closed, points), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, equal_nan=False)


def test_a_power_law_tail():
    zeta = declare("zeta", support=l20.integers(1, l20.inf), h="1", T="-log(y)")
    phi = Cumulant(zeta).phi([[1.2, 2.5, 9, 1, 0.5]], NONE)
    np.testing.assert_allclose(phi, [*np.log(special.zeta([1.2, 2.5, 9])), np.inf, np.inf], 1e-10)


def test_com_poisson_reaches_the_geometric_and_diverges_beyond_it():
    cumulant = Cumulant(declare("com", support=l20.counts, h="1", T=("y", "-loggamma(y + 1)")))
    phi = cumulant.phi([[-0.01, -0.01, 0, 0.1, -1], [0, 1e-14, 0, 0, -0.1]], NONE)
    np.testing.assert_allclose(phi, [-np.log(-np.expm1(-0.01))] * 2 + [np.inf] * 3, rtol=1e-10)


def test_a_bimodal_exponential_polynomial():
    quartic = declare("quartic", support=l20.reals, h="1", T=("y", "y**2", "y**4"))
    phi = Cumulant(quartic).phi([[0.3, 0, 0], [50, -1, 1], [-1, 0.1, 0]], NONE)
    area, _ = integrate.quad(
        lambda y: np.exp(0.3 * y + 50 * y**2 - y**4 - 625), -7, 7, points=[-5, 5]
    )
    np.testing.assert_allclose(phi, [625 + np.log(area), np.inf, np.inf], rtol=1e-11)


@pytest.mark.parametrize("rate", [3, 20, 33, 60, 255, 300, 1e3, 5e3, 1e6])
def test_a_far_mode_beside_a_spike_at_zero(rate):
    hurdle = declare("hurdle", support=l20.counts, h="1/factorial(y)", T=("(y > 0)", "y"))
    phi, mean, _ = values(hurdle, [[-rate - np.log(-np.expm1(-rate)), np.log(rate)]])
    np.testing.assert_allclose(phi, np.log(2), rtol=1e-8)
    np.testing.assert_allclose(mean[:, 0], [0.5, rate / 2 / -np.expm1(-rate)], rtol=1e-8)


def test_large_counts_that_come_in_tens():
    tens = declare("tens", support=l20.counts, h="(y == 10*floor(y/10))/factorial(y)", T="y")
    rates = np.array([400, 7e3, 3e5])
    np.testing.assert_allclose(values(tens, np.log(rates))[0] - rates, -np.log(10), rtol=1e-8)


def test_a_narrow_bump_on_a_long_tail_of_counts():
    h = "exp(-y/a)*(1 - exp(-1/a)) + exp(-b)*b**y/factorial(y)"
    ranges = {"a": l20.positive, "b": l20.positive}
    mixture = declare("mixture", support=l20.counts, h=h, T="y", constants=ranges)
    a, b = np.array([[1, 1, 50, 1e6, 3e7], [40, 1e3, 1e5, 2e6, 1e6]])
    phi, mean, _ = values(mixture, np.zeros(5), np.array([a, b]))
    np.testing.assert_allclose(phi, np.log(2), rtol=1e-7)
    np.testing.assert_allclose(mean[0], (1 / np.expm1(1 / a) + b) / 2, rtol=1e-7)


@pytest.mark.parametrize(
    ("support", "h", "area"),
    [
        (l20.reals, "exp(-y**2/2) + exp(-((y - a)/s)**2/2)/s", 2 * np.sqrt(2 * np.pi)),
        (l20.reals, "1/(1 + y**2) + s/(s**2 + (y - a)**2)", 2 * np.pi),
        (l20.positive, "exp(-y) + exp(-((y - a)/s)**2/2)/(s*sqrt(2*pi))", 2),
    ],
)
def test_a_second_mode_of_any_place_and_width(support, h, area):
    ranges = {"a": l20.positive, "s": l20.positive}
    mixture = declare("mixture", support=support, h=h, T="atan(y)", constants=ranges)
    rng = np.random.default_rng(0)
    a = 10 ** rng.uniform(0, 6, 200)
    phi = values(mixture, np.zeros(200), np.array([a, a * 10 ** rng.uniform(-6, -1.1, 200)]))[0]
    np.testing.assert_allclose(phi, np.log(area), rtol=1e-7)


def test_both_wells_of_a_quartic_wherever_they_lie():
    quartic = declare("quartic", support=l20.reals, h="1", T=("y", "y**2", "y**3", "y**4"))
    rng = np.random.default_rng(0)
    centre = rng.normal(size=300) * 10 ** rng.uniform(-2, 4, 300)
    half = np.abs(centre) * 10 ** rng.uniform(-0.7, 1, 300)
    depth = 10 ** rng.uniform(1, 5, 300) / half**4
    wells = np.c_[centre - half, centre + half].repeat(2, axis=1)
    theta = [-d * np.poly(roots)[3::-1] for d, roots in zip(depth, wells, strict=True)]
    assert (np.abs(values(quartic, theta)[1][0] - centre) < 1e-6 * half).all()


def test_a_partial_sum_has_two_derivatives_far_in_the_tail():
    gaussian = families.gaussian_location_scale.declaration
    (y,), (mu, tau) = formulas(gaussian).y, formulas(gaussian).eta
    density = -(((y - mu) * sp.exp(-tau)) ** 2) / 2 - tau - sp.log(2 * sp.pi) / 2
    tail = log_mass(density, y, sp.S.One, sp.oo, False, (mu, tau))
    exact = sp.log(sp.erfc((1 - mu) * sp.exp(-tau) / sp.sqrt(2)) / 2)
    orders = [(), (mu,), (tau,), (mu, mu), (mu, tau), (tau, tau)]
    translator = Translator(gaussian)
    to = translator.lowering(translator.variables("x", (mu, tau)))
    entries = [to.value(reduce(derivative, order, tail)) for order in orders]
    program = to.program("tail", (), [(Slot("value", j), e) for j, e in enumerate(entries)])
    for point in (0.3, 0.2), (-60, 0), (1e6, 15):
        found = interpret(program, {"x": np.array(point, float)[:, None]}, OPERATIONS)["value"]
        at = dict(zip((mu, tau), point, strict=True))
        expected = [float(reduce(sp.diff, order, exact).evalf(40, subs=at)) for order in orders]
        np.testing.assert_allclose(found[:, 0], expected, rtol=1e-8)


def test_an_ising_model():
    pairs = list(combinations(range(4), 2))
    T = [f"y{a + 1}" for a in range(4)] + [f"y{a + 1}*y{b + 1}" for a, b in pairs]
    theta = np.random.default_rng(0).normal(size=len(T))
    table = np.array([[*y, *(y[a] * y[b] for a, b in pairs)] for y in product((0, 1), repeat=4)])
    phi, mean, covariance = values(declare("ising", support=(l20.binary,) * 4, h="1", T=T), [theta])
    weights = special.softmax(table @ theta)
    np.testing.assert_allclose(phi, special.logsumexp(table @ theta))
    np.testing.assert_allclose(mean[:, 0], weights @ table)
    np.testing.assert_allclose(covariance[..., 0], np.cov(table.T, aweights=weights, bias=True))


def test_a_bound_set_by_a_constant():
    declaration = declare("binomial", support=l20.integers(0, "m"), h="binomial(m, y)", T="y")
    phi = Cumulant(declaration).phi(np.zeros((1, 3)), [[0, 3, 100]])
    np.testing.assert_allclose(phi, np.log(2) * np.array([0, 3, 100]), atol=1e-12)


def test_classes_derive_the_softmax():
    derived = kernel_for(declare("classes", support=l20.classes, h="1", T="y"))
    assert derived.source == kernel_for(families.multinomial.declaration).source


@pytest.mark.parametrize(
    ("support", "T", "message"),
    [
        ((l20.binary,) * 40, "y1", "1,099,511,627,776 points"),
        ((l20.counts, l20.reals), ("y1", "y2"), "finitely many"),
        (l20.simplex, "log(y)", "any number of components"),
        (l20.interval(0, 1, atoms=(0,)), "y", "atoms"),
        (l20.reals, "floor(y)", "breaks"),
    ],
)
def test_what_cannot_be_derived_is_refused(support, T, message):
    with pytest.raises(l20.DeclarationError, match=message):
        kernel_for(declare("test", support=support, h="1", T=T))


def points_taken(log_weight, discrete=False):
    """Return the log total of a numpy function, and at how many points it was evaluated."""
    doubles, counts = ctypes.POINTER(ctypes.c_double), []

    @ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, doubles, doubles, doubles)
    def summand(n, _, points, given, values):
        counts.append(n)
        np.ctypeslib.as_array(values, (n,))[:] = log_weight(np.ctypeslib.as_array(points, (n,)))

    given, out = np.zeros(HEADER), np.zeros(2)
    given[[DISCRETE, UNIMODAL, SMOOTH, EVEN]] = discrete, 1, not discrete, 0 if discrete else 8
    given[[LO, HI]] = 0 if discrete else -np.inf, np.inf
    address = ctypes.cast(summand, ctypes.c_void_p).value
    loaded(moments).ctypes(address, 0, *(a.ctypes.data_as(doubles) for a in (given, out)))
    return out[0], sum(counts)


@pytest.mark.parametrize(("a", "b"), [(2, 3), (50, 80), (1, 1)])
def test_a_smooth_integrand_takes_few_points(a, b):
    total, count = points_taken(lambda v: a * special.log_expit(v) + b * special.log_expit(-v))
    assert total == pytest.approx(special.betaln(a, b), abs=1e-13)
    assert count <= 130


def test_a_short_series_takes_few_points():
    total, count = points_taken(lambda y: -special.gammaln(y + 1), discrete=True)
    assert total == pytest.approx(1, abs=1e-14)
    assert count <= 48


def test_three_wells_of_a_sextic_wherever_they_lie():
    sextic = declare("sextic", support=l20.reals, h="1", T=[f"y**{j}" for j in range(1, 7)])
    rng = np.random.default_rng(0)
    for scale in 10 ** rng.uniform(-3, 4, 300):
        wells = scale * (np.cumsum(rng.uniform(0.3, 2, 3)) - rng.uniform(0, 4))
        slopes = np.polyval(np.polyder(np.poly(wells)), wells)
        depth = 10 ** rng.uniform(6, 7) / scale**6
        theta = -depth * np.poly(wells.repeat(2))[5::-1]
        # Each well is a narrow normal, whose mass is inversely as the slope there.
        expected = np.average(wells, weights=1 / np.abs(slopes))
        assert values(sextic, [theta])[1][0, 0] == pytest.approx(expected, abs=1e-2 * scale)


def test_both_ends_of_an_interval_hold_a_mode():
    quadratic = declare("quadratic", support=l20.interval(-1, 1), h="1", T=("y", "y**2"))
    a = np.geomspace(0.1, 1e7, 40)
    phi = values(quadratic, np.c_[0 * a, a])[0]
    expected = np.log(2 * special.dawsn(np.sqrt(a)) / np.sqrt(a))
    np.testing.assert_allclose(phi - a, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("support", "decades"),
    [(l20.positive, (-7, 7)), (l20.reals, (-7, 7)), (l20.interval(0, 1), (-1, 0))],
)
def test_both_wells_of_a_quartic_in_any_units(support, decades):
    quartic = declare("quartic", support=support, h="1", T=("y", "y**2", "y**3", "y**4"))
    rng = np.random.default_rng(0)
    far = 0.98 * 10 ** rng.uniform(*decades, 1000)
    near = far * 10 ** rng.uniform(-1.2, -0.05, 1000)
    depth = 10 ** rng.uniform(5, 6, 1000) / (far - near) ** 4
    wells = np.c_[near, near, far, far]
    theta = [-d * np.poly(roots)[3::-1] for d, roots in zip(depth, wells, strict=True)]
    np.testing.assert_allclose(values(quartic, theta)[1][0], (near + far) / 2, rtol=1e-4)
