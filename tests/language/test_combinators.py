import json
import pickle
import re

import pytest

import l20dsl as l20
from l20dsl import Family, families

LOGISTIC = {
    "support": l20.reals,
    "logpdf": "mu - y - 2*log(1 + exp(mu - y))",
    "parameters": {"mu": l20.reals},
}
SMOOTH = Family("f", support=l20.reals, loss="cosh(y - mu)", parameters={"mu": l20.reals})


@pytest.mark.parametrize(
    "family",
    [
        Family("f", **LOGISTIC, cdf="1/(1 + exp(mu - y))", mean="mu").censored(hi="limit"),
        SMOOTH,
        families.gamma.inflated(0, -1.5).modelling("shape").sharing("inflation2"),
        families.negative_binomial.hurdle().with_link("sqrt").truncated(hi=50).given(r=2),
        families.weibull.truncated(lo="entry").with_event(),
        families.bernoulli.ordered(3).with_link("probit").given(cut1=0),
        families.gaussian.correlated(),
        families.negative_binomial.sharing("r").inflated(0),
        Family("cox", support=l20.positive, partial=True),
    ],
    ids=lambda family: family.name,
)
def test_a_family_survives_its_record_its_repr_and_pickle(family):
    copy = Family.from_dict(json.loads(json.dumps(family.to_dict(), allow_nan=False)))
    assert copy == family == eval(repr(family), vars(l20).copy())
    assert pickle.loads(pickle.dumps(family)) == family
    shown = family._repr_latex_()
    assert family.declaration.root.name.split("_")[-1] in shown


def test_a_record_from_before_cdfs_is_the_catalogue_family():
    record = {key: value for key, value in families.gamma.to_dict().items() if key != "cdf"}
    assert Family.from_dict(record) == families.gamma


def test_constants_and_components():
    family = families.negative_binomial.inflated(0).inflated(1).censored(hi="top").modelling("r")
    declaration = family.declaration
    assert declaration.constant_names == ("inflation", "inflation2", "top")
    assert (declaration.required, declaration.width) == (("top",), 2)
    assert declaration.link_text == "log, log(r)"
    assert families.gamma.sharing("shape").declaration.key == families.gamma.declaration.key


def test_a_keyword_models_a_constant():
    mean, spread = l20.dense("a"), l20.dense("b")
    called = families.negative_binomial(mean, r=spread)
    assert called == families.negative_binomial.modelling("r")(mean, spread)


def test_the_values_that_may_be_observed():
    def admitted(family):
        (support,) = family.declaration.supports
        return [y for y in (-1.0, 0.0, 0.5, 1.0, 2.0, 9.0) if support.contains(y)]

    assert admitted(families.poisson.truncated(0.5, 2.5)) == [1, 2]
    assert admitted(families.beta.inflated(0, 1)) == [0, 0.5, 1]
    assert admitted(families.gamma.hurdle().truncated(hi=1)) == [0, 0.5, 1]
    assert admitted(families.gamma.hurdle().truncated(lo=1)) == [1, 2, 9]
    assert admitted(families.lognormal.censored(lo=0.5)) == [-1, 0, 0.5, 1, 2, 9]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: families.poisson.truncated(), "needs lo=, hi= or both"),
        (lambda: families.poisson.truncated(3, 1), "lo must be below hi"),
        (lambda: families.poisson.truncated(hi=-1), "leaves no range of values"),
        (lambda: families.poisson.truncated(float("nan")), "expected a number"),
        (lambda: families.poisson.censored(hi=2.5), "must be whole numbers"),
        (lambda: families.gamma.censored(hi=0), "censors every value"),
        (lambda: families.gamma.censored(lo="shape"), "cannot be the name of a bound"),
        (lambda: families.gamma.censored(lo="a b"), "cannot be the name of a bound"),
        (lambda: families.gamma.censored("a", "b").given(a=2, b=1), "is empty from 2 to 1"),
        (lambda: families.poisson.inflated(0, 0), "different finite points"),
        (lambda: families.dirichlet.hurdle(), "needs a family on a line"),
        (lambda: families.von_mises.truncated(0, 1), "needs a family on a line"),
        (lambda: SMOOTH.censored(0), "is a quasi-likelihood"),
        (lambda: SMOOTH.with_link("log"), "ranges of the parameters"),
        (lambda: families.poisson.modelling("r"), "no constant 'r'; it has none"),
        (lambda: families.binomial.modelling("trials"), "must be given"),
        (lambda: families.gamma.given(shape=1).modelling("shape"), "is fixed by given"),
        (lambda: families.gamma.modelling("shape").given(shape=1), "component of its eta"),
        (lambda: families.gamma.sharing("shape").modelling("shape"), "is shared"),
        (lambda: families.poisson.hurdle().phi(0), "not declared by h, T and phi"),
        (lambda: families.poisson.ordered(), "built on a yes-or-no one"),
        (lambda: families.bernoulli.ordered().with_link("log"), "logit, probit or cloglog"),
        (lambda: families.bernoulli.ordered(65), "from 2 to 64 levels"),
        (lambda: families.bernoulli.ordered().hurdle(), "cannot be applied"),
        (lambda: families.gaussian.correlated().given(variance=1), "correlated responses must"),
        (lambda: families.gamma.correlated(), "correlated responses must"),
        (lambda: families.lognormal.correlated(), "correlated responses must"),
        (lambda: families.multivariate_gaussian.with_link("log"), "correlated responses must"),
        (lambda: families.ordinal.given(cut1=1, cut2=0), "cuts must rise"),
        (lambda: families.ordinal.mean(0, constants={"cut1": [0, 2], "cut2": 1}), "cuts must rise"),
        (lambda: families.ordinal.with_levels(3).sharing("cut1"), "its own cuts"),
        (lambda: l20.fit([[0], [1], [3]], [0, 1, 0], families.ordinal.given(cut1=0)), "given cuts"),
        (lambda: Family("f", **LOGISTIC, T="y"), "one of T, logpdf and loss, not T and logpdf"),
        (lambda: Family("f", **LOGISTIC, h="1"), "declared by logpdf takes no h"),
        (lambda: Family("f", **LOGISTIC | {"parameters": None}), "needs its parameters"),
        (lambda: Family("f", **LOGISTIC | {"logpdf": "-y**2"}), "must depend on mu"),
        (lambda: Family("f", **LOGISTIC, constants={"mu": l20.reals}), "is also a constant"),
        (lambda: Family("f", **LOGISTIC | {"parameters": {"mu": l20.counts}}), "mu needs a range"),
        (lambda: Family("f", support=l20.reals, h="1/(1 + (y - theta)**2)", T="y"), "logpdf="),
    ],
)
def test_mistakes_are_refused(make, reason):
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        make()


@pytest.mark.parametrize(
    "change",
    [
        {"combinators": "hurdle"},
        {"combinators": [{"apply": "check"}]},
        {"combinators": [{"apply": "truncated", "low": 1}]},
        {"combinators": [{"apply": "truncated", "lo": [1]}]},
        {"combinators": [{"apply": "inflated", "points": "0"}]},
        {"combinators": [{"apply": "modelling", "constant": ["shape"]}]},
        {"combinators": [{"apply": "hurdle"}] * 17},
        {"shared": ["rate"]},
        {"correlated": "yes"},
        {"partial": 1},
    ],
)
def test_records_are_validated(change):
    with pytest.raises(l20.DeclarationError):
        Family.from_dict(families.gamma.to_dict() | change)
