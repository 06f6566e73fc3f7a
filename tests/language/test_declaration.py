import re

import pytest
import sympy as sp

import l20dsl as l20
from l20dsl import Family, families
from l20dsl.language.declaration import Shape
from l20dsl.language.declaring import declare
from l20dsl.language.records import read_support

POISSON = {"support": l20.counts, "h": "1/factorial(y)", "T": "y", "phi": "exp(theta)"}


def test_the_shape_follows_from_the_symbols():
    assert families.poisson.declaration.shape is Shape.SCALAR
    assert families.von_mises.declaration.shape is Shape.VECTOR
    assert families.negative_multinomial.declaration.shape is Shape.ANY_LENGTH
    assert families.bivariate_bernoulli.declaration.y_names == ("y1", "y2")


def test_the_key_depends_on_the_mathematics_alone():
    y, theta = sp.symbols("y theta")
    again = declare("other", support=l20.counts, h=1 / sp.factorial(y), T=y, phi=sp.exp(theta))
    assert again.key == declare("poisson", **POISSON).key
    changes = [{"phi": "2*exp(theta)"}, {"support": l20.integers(1, l20.inf)}, {"theta": "2*eta"}]
    keys = {declare("poisson", **POISSON | change).key for change in [{}, *changes]}
    assert len(keys | {again.with_link("sqrt").key}) == 5
    assert families.gamma.given(shape=2).declaration.key == families.gamma.declaration.key


def test_constants_that_must_be_given():
    assert families.binomial.declaration.required == ("trials",)
    assert declare("f", **POISSON | {"h": None, "constants": {"c": l20.reals}}).required == ("c",)
    assert families.gamma.declaration.required == ()
    assert declare("f", **POISSON | {"support": l20.integers(0, "cap")}).required == ("cap",)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"phi": "exp(thetta)"}, "phi: unknown symbol 'thetta'"),
        ({"phi": "exp(y)"}, "phi: unknown symbol 'y'"),
        ({"T": ("y", "y**2")}, "phi: unknown symbol 'theta'"),
        ({"T": "1"}, "must depend on y"),
        ({"T": ()}, "T is missing"),
        ({"h": None, "phi": None}, "h is needed"),
        ({"domain": "theta"}, "expected an inequality"),
        ({"domain": "theta != 0"}, "expected an inequality"),
        ({"theta": ("eta", "eta")}, "for each statistic (1), not 2"),
        ({"theta": "1"}, "no formula depends on eta"),
        ({"phi": "total(exp(theta))"}, "h: y has several components"),
        ({"support": "counts"}, "support: expected"),
        ({"support": (l20.simplex, l20.counts)}, "cannot be in a tuple"),
        ({"constants": {"theta2": l20.reals}}, "'theta2' cannot be the name"),
        ({"constants": {"r": l20.circle}}, "r needs a range"),
        ({"constants": {"r": 2.0}}, "r needs a range"),
        ({"sampler": "rng.poisson"}, "sampler: expected a function"),
    ],
)
def test_mistakes_are_refused_at_construction(change, reason):
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        Family("f", **POISSON | change)


@pytest.mark.parametrize(
    "make",
    [
        lambda: l20.interval(1, 1),
        lambda: l20.interval(0, float("nan")),
        lambda: l20.interval(0, 1, closed="open"),
        lambda: l20.integers(0.5, 3),
        lambda: l20.integers(0, "a + b"),
        lambda: l20.integers(0, None),
    ],
)
def test_malformed_supports_are_refused(make):
    with pytest.raises(l20.DeclarationError):
        make()


@pytest.mark.parametrize(
    "support",
    [
        l20.circle,
        l20.interval(-l20.inf, 0.1, closed=True),
        l20.interval(-1, "b"),
        l20.integers(-3, l20.inf),
    ],
)
def test_a_support_reads_back_from_its_repr(support):
    assert read_support(repr(support)) == support


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sampler": "print"}, "no part 'sampler'"),
        ({"support": "__import__('os')"}, "support: expected"),
        ({"support": "interval(0, 9**9**9)"}, "support: expected"),
        ({"support": "interval(0, 1, 2, 3, 4)"}, "support: expected"),
        ({"phi": "().__class__"}, "not allowed"),
        ({"T": {"y": 1}}, "not dict"),
        ({"constants": ["shape"]}, "expected a table"),
        ({"given": {"shape": -1}}, "outside positive"),
        ({"link": "cauchit"}, "unknown link"),
        ({"theta": "-exp(eta)"}, "not both"),
        ({"name": 3}, "name is text"),
    ],
)
def test_records_are_validated(change, reason):
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        Family.from_dict(families.gamma.to_dict() | change)


def test_only_the_true_catalogue_family_gets_its_sampler_back():
    record = families.poisson.with_link("sqrt").to_dict()
    assert Family.from_dict(record).declaration.sampler is families.poisson.declaration.sampler
    assert Family.from_dict(record | {"T": "2*y"}).declaration.sampler is None
