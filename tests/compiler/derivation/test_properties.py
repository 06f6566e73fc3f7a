"""Properties are proven from the formulas, however a family is written."""

import numpy as np
import pytest

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler.derivation import properties
from l20dsl.compiler.kernel import kernel_for
from l20dsl.language.declaring import declare


def linked(name, link=None):
    declaration = getattr(families, name).declaration
    return declaration.with_link(link) if link else declaration


def normal(variance, T, phi):
    h = f"exp(-y**2/(2*{variance}))/sqrt(2*pi*{variance})"
    constants = {"other": l20.positive, "c": l20.positive}
    return declare("normal", support=l20.reals, h=h, T=T, phi=phi, constants=constants)


@pytest.mark.parametrize(
    ("declaration", "dispersion"),
    [
        (linked("gaussian"), (0, 1)),
        (linked("lognormal"), (0, 1)),
        (normal("c**2", "y/c**2", "theta**2/(2*c**2)"), (1, 2)),
        (normal("(1/c)", "c*y", "c*theta*theta/2"), (1, -1)),
        (normal("c", "y", "c*theta**2/2"), None),
        (normal("(1 + c)", "y/(1 + c)", "theta**2/(2 + 2*c)"), None),
    ],
)
def test_quadratic(declaration, dispersion):
    assert properties.is_quadratic(declaration)
    assert properties.dispersion(declaration) == dispersion


@pytest.mark.parametrize(
    "declaration",
    [
        linked("gamma"),
        linked("gaussian", "log"),
        linked("gaussian_location_scale"),
        declare("half", support=l20.reals, T="y", phi="theta**2", domain="theta > 0"),
        declare("quartic", support=l20.reals, T="y", phi="theta**2 + theta**4"),
    ],
)
def test_not_quadratic(declaration):
    assert not properties.is_quadratic(declaration)


@pytest.mark.parametrize(
    ("name", "link", "convex"),
    [
        ("com_poisson", None, True),
        ("gamma", "log", True),
        ("gamma", "identity", False),
        ("negative_binomial", "log", True),
        ("negative_binomial", "identity", False),
        ("weibull", None, True),
        ("tweedie", "log", True),
        ("binomial", "probit", True),
        ("bernoulli", "probit", True),
        ("bernoulli", "cloglog", True),
        ("poisson", "identity", True),
        ("inverse_gaussian", "log", False),
        ("gaussian", "log", False),
        ("gaussian_location_scale", None, False),
        ("zero_inflated_poisson", None, False),
        ("dirichlet", None, False),
    ],
)
def test_convex(name, link, convex):
    assert properties.is_convex(linked(name, link)) is convex


@pytest.mark.parametrize("name", sorted(set(families.__all__) - {"cox", "ordinal"}))
def test_no_catalogue_family_has_a_removable_singularity_left(name):
    assert not properties.may_cancel(linked(name))


@pytest.mark.parametrize(
    ("name", "link"),
    [("binomial", "identity"), ("binomial", "log"), ("negative_binomial", "identity")],
)
def test_a_pole_at_or_past_the_edge_of_the_domain_is_no_removable_singularity(name, link):
    assert not properties.may_cancel(getattr(families, name).declaration.with_link(link))


@pytest.mark.parametrize(("pole", "inside"), [("mu - 1", True), ("mu + 1", False)])
def test_a_pole_inside_the_domain_may_cancel(pole, inside):
    loss = f"(y - mu)**2 - log(mu) + sin({pole})/({pole})"
    declaration = declare("test", support=l20.reals, loss=loss, parameters={"mu": l20.reals})
    assert properties.may_cancel(declaration) is inside


@pytest.mark.parametrize(
    ("support", "T", "phi", "direction"),
    [
        (l20.classes, "y", "log(total(exp(theta)))", [1, 1, 1]),
        (l20.classes, "2*y", "log(3*total(exp(2*theta)))", [1, 1, 1]),
        (l20.counts, "y", "5*log(total(exp(theta)))", [1, 1, 1]),
        (l20.integers(0, 2), ("y == 0", "y == 1", "y == 2"), None, [1, 1, 1]),
        (l20.binary, ("y", "y**2"), None, [1, -1]),
        (l20.interval(0, 1), ("y", "y**2", "2*y - 1"), None, [2, 0, -1]),
        (l20.counts, "y", "log(1 + total(exp(theta)))", None),
        (l20.simplex, "log(y)", "total(loggamma(theta)) - loggamma(total(theta))", None),
        (l20.interval(0, 1), ("y", "y**2", "y**3"), None, None),
    ],
)
def test_null_space(support, T, phi, direction):
    kernel = kernel_for(declare("test", support=support, h="1", T=T, phi=phi))
    rows = kernel.null_space(len(direction) if direction else 3)
    expected = np.outer(direction, direction) / np.dot(direction, direction) if direction else 0
    np.testing.assert_allclose(rows.T @ rows, expected, atol=1e-15)
