import math
import random

import mpmath
import numpy as np
import pytest
import sympy as sp

import l20dsl as l20
from l20dsl import Family, families
from l20dsl.compiler.bounds.enclosure import Undefined, enclosure_at
from l20dsl.compiler.bounds.hessian import hessian_bound
from l20dsl.compiler.bounds.intervals import arithmetic, lower, upper
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.language.functions import FUNCTIONS


def quasi(phi, T="y", **parts):
    return Family("quasi", support=l20.reals, T=T, phi=phi, **parts)


def bound(family, *sides):
    """Return a bound without first checking or compiling the family."""
    return hessian_bound(family.declaration, tuple(family.fixed.values()), sides or None)


@pytest.mark.parametrize(
    ("family", "value", "reason"),
    [
        (families.gaussian.given(variance=1), 1, "constant"),
        (families.gaussian.given(variance=(4, 0.5)), 2, "constant"),
        (families.bernoulli, 0.25, "Popoviciu"),
        (families.multinomial, 0.5, "Popoviciu"),
        (families.von_mises, 1, "Popoviciu"),
        (families.bivariate_bernoulli, 0.75, "Popoviciu"),
    ],
)
def test_textbook_bounds_are_exact(family, value, reason):
    found = family.hessian_bound()
    assert (found.value, found.status) == (value, "proven")
    assert reason in found.reason


def test_poisson_is_unbounded_but_not_on_a_box():
    whole = families.poisson.hessian_bound()
    assert (whole.value, whole.status) == (math.inf, "unbounded")
    for lo in -1, -math.inf, None:
        value = families.poisson.hessian_bound(lo, 2).value
        assert mpmath.mpf(value) >= mpmath.exp(2, dps=30)
        assert value == pytest.approx(math.exp(2), rel=1e-15)


def test_a_box_is_cut_down_to_the_domain():
    assert families.exponential.hessian_bound(-2, -0.5).value == 4
    assert families.exponential.hessian_bound(-2, 1).status == "unbounded"
    assert bound(quasi("exp(theta)", domain="theta < 0")).value == 1
    with pytest.raises(l20.DeclarationError, match="outside the domain"):
        families.exponential.hessian_bound(1, 2)


@pytest.mark.parametrize(
    "ends", [(1, 0), (math.nan, 1), ([0, 0, 0], [1, 1, 1]), (math.inf, math.inf)]
)
def test_a_malformed_box_is_refused(ends):
    with pytest.raises(l20.DataError):
        families.von_mises.hessian_bound(*ends)


@pytest.mark.parametrize(
    ("support", "T", "width"),
    [
        (l20.positive, "y/(1 + y)", 1),
        (l20.reals, "tanh(y)", 2),
        (l20.reals, "y/sqrt(1 + y**2)", 2),
        (l20.reals, "y/(1 + y**2)", 1),
        (l20.reals, "sin(y)", 2),
        (l20.positive, "y*exp(-y)", 1 / math.e),
        (l20.interval(0, 1), "y*log(y)", 1 / math.e),
        (l20.counts, "(y > 0)", 1),
    ],
)
def test_a_bounded_statistic_gives_a_global_bound(support, T, width):
    found = bound(Family("tilted", support=support, h="exp(-y**2)", T=T))
    assert width**2 / 4 <= found.value <= 1.1 * width**2 / 4


@pytest.mark.parametrize("T", ["1/(y - 5)", "log(y)", "log(log(2 + y))", "y*sin(y)", "tan(y)"])
def test_an_unbounded_statistic_gives_none(T):
    assert bound(Family("tilted", support=l20.positive, h="exp(-y**2)", T=T)).status == "unknown"


@pytest.mark.parametrize(
    ("phi", "truth"),
    [
        ("log(1 + exp(theta))", 0.25),
        ("log(cosh(theta))", 1),
        ("sqrt(1 + theta**2)", 1),
        ("theta**2 + cos(theta)", 3),
        ("total(log(1 + exp(theta)))", 0.25),
        ("total(theta**2)", 2),
    ],
)
def test_calculus_bounds_a_quasi_likelihood(phi, truth):
    assert truth <= bound(quasi(phi)).value <= 1.1 * truth


@pytest.mark.parametrize("phi", ["theta**2 + abs(theta)", "Max(theta, 0)", "total(theta)**2"])
def test_no_bound_is_claimed_past_a_kink_or_for_every_length(phi):
    assert bound(quasi(phi)).status == "unknown"


def test_an_any_length_family_takes_its_length_from_the_box():
    assert bound(quasi("total(theta)**2"), *[(0, 1)] * 5).value == 10
    theta = np.linspace(1, 3, 40)
    truth = np.linalg.eigvalsh(families.dirichlet.hessian(theta)).max()
    assert truth <= families.dirichlet.hessian_bound(theta, theta + 0.1).value <= 3 * truth


def test_rounding_is_outwards():
    third = arithmetic().mpf(1) / 3
    assert sp.Rational(lower(third)) < sp.Rational(1, 3) < sp.Rational(upper(third))
    assert upper(arithmetic().mpf(2) ** -5000) > 0
    assert upper(arithmetic().mpf(2) ** 5000) == math.inf


def real_value(expression, point):
    value = expression.evalf(40, subs=point)
    return value if value.is_Number and value.is_finite else None


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"total", "product", "atan2", "where"}))
def test_each_function_is_enclosed(name):
    orders = {"besseli": ["0", "1", "-3", "1/3", "-3/2"], "polygamma": ["0", "1", "2"]}
    arity = min(FUNCTIONS[name].arity)
    firsts = [f"{first}, " * (arity - 1) for first in orders.get(name, ["5/2"])]
    enclosed = 0
    for first in firsts:
        declaration = quasi(f"{name}({first}theta)").declaration
        parts = formulas(declaration)
        for lo, hi in (-2.75, -2.25), (-0.5, 0.75), (0.25, 0.5), (1.25, 1.75), (30, 30.25):
            try:
                interval = enclosure_at(declaration, [(lo, hi)], [])(parts.phi)
            except Undefined:
                continue
            enclosed += upper(abs(interval)) < math.inf
            for x in lo, 0.57 * lo + 0.43 * hi, hi:
                value = real_value(parts.phi.subs(parts.theta[0], sp.Rational(x)), {})
                assert lower(interval) <= value <= upper(interval), (first, x)
    assert enclosed >= len(firsts) or name == "wright_bessel"  # which has no rule, so no proof


def random_formula(rng, symbols, depth):
    if not depth:
        return f"({rng.choice(['1/2', '-1', '2'])}*{rng.choice(symbols)} + {rng.randint(-1, 2)})"
    a, b = (random_formula(rng, symbols, rng.randrange(depth)) for _ in range(2))
    shapes = (
        "exp(A)|log(1 + exp(A))|A*B|A + B|A**2|sqrt(1 + A**2)|cosh(A)|atan(A)|erf(A)|1/A|sin(A)"
    )
    shapes += "|log(A)|loggamma(1 + A**2)|besseli(0, A)|tanh(A)"
    return f"({rng.choice(shapes.split('|'))})".replace("A", a).replace("B", b)


@pytest.mark.parametrize("seed", range(24))
def test_bounds_hold_on_random_formulas(seed):
    rng = random.Random(seed)
    symbols = ["theta1", "theta2"] if seed % 3 == 0 else ["theta"]
    phi = f"{symbols[0]}**2 + {random_formula(rng, symbols, 2)}"
    family = quasi(phi, T=("y", "y**2") if len(symbols) > 1 else "y")
    parts = formulas(family.declaration)
    hessian = sp.lambdify(parts.theta, sp.hessian(parts.phi, parts.theta), "mpmath")
    starts = [rng.uniform(0.6, 2) for _ in symbols]
    box = [(start, start + rng.choice([0.01, 0.3])) for start in starts]
    for sides, region in (box, box), ([], [(-9, 9)] * len(symbols)):
        found = bound(family, *sides)
        assert (found.status == "proven") == (found.value < math.inf)
        for _ in range(20 if found.status == "proven" else 0):
            with mpmath.workdps(50):
                matrix = hessian(*(mpmath.mpf(rng.uniform(*side)) for side in region))
            largest = np.linalg.eigvalsh(np.array(matrix.tolist(), dtype=float)).max()
            assert largest <= found.value * (1 + 1e-12), phi


@pytest.mark.parametrize("trials", [2, 10, 1000])
def test_calculus_improves_on_popoviciu_for_a_sum_of_trials(trials):
    assert trials / 4 <= families.binomial.given(trials=trials).hessian_bound().value < trials / 3.9
