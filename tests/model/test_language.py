import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl import families

gaussian = families.gaussian


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 120
    frame = pd.DataFrame(rng.uniform(1, 3, (n, 4)), columns=["a", "b", "c", "y"])
    return frame.assign(g=rng.choice(list("pqr"), n), h=rng.choice([10, 2], n))


def fit_of(formula, data):
    return l20.Model(gaussian(l20.dense(formula)).observe("y")).fit(data)


@pytest.mark.parametrize(
    "formula",
    [
        "a*b - b",
        "(a + b + g)**2",
        "g*C(h)",
        "g:C(h)",
        "g/a",
        "a:g + b",
        "np.log(a) + I(b**2) + {a/c} + I(a > 2)",
        "I(g == 'q') + a",
        "bs(a, df=6) + poly(b, 3)",
        "bs(a, knots=[1.5, 2], degree=2):g",
        "cr(a, knots=[1.5, 2])",
        "cc(a, knots=[1.5, 2])",
        "scale(a):center(b)",
    ],
)
def test_a_formula_spans_what_formulaic_builds(data, formula):
    X = model_matrix(formula, data).to_numpy(float)
    fit = fit_of(formula, data)
    assert_allclose(fit.predict(data)["y"], X @ np.linalg.lstsq(X, data.y)[0], rtol=1e-7)
    assert len(fit["y"].columns) + 1 == np.linalg.matrix_rank(X)
    assert_allclose(fit.predict(data.iloc[:2])["y"], fit.predict(data)["y"][:2])


def test_a_natural_spline_is_linear_beyond_its_ends(data):
    fit = fit_of("ns(a, df=4)", data)
    assert len(fit["y"].columns) == 4
    assert np.diff(fit.predict({"a": [4, 5, 6]})["y"], 2) == pytest.approx(0, abs=1e-9)


def test_a_natural_spline_of_one_degree_of_freedom_is_a_line(data):
    assert fit_of("ns(a, df=1)", data).loglik == pytest.approx(fit_of("a", data).loglik)


def test_a_polynomial_is_orthonormal_as_in_formulaic(data):
    X = model_matrix("poly(a, 3)", data).to_numpy(float)
    assert_allclose(fit_of("poly(a, 3)", data)["y"].coef[:, 0], np.linalg.lstsq(X, data.y)[0][1:])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("C(absent, baseline=1)", 'no column called "absent"'),
        ("log(a) + A", 'did you mean "a"'),
        ("I(g == 'Q')", "'Q' does not occur"),
        ("poly(h, 2)", "more distinct values"),
        ("C(a):C(b)", "over the limit of 5000"),
    ],
)
def test_a_term_that_the_data_cannot_form_is_named(data, formula, message):
    for table in data, data.to_dict("list"):
        with pytest.raises(l20.DataError, match=message):
            fit_of(formula, table)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("g", ("g[q]", "g[r]")),
        ("C(h)", ("h[10]",)),
        ("C(g, baseline='q')", ("g[p]", "g[r]")),
        ("C(g, levels=['r', 'unused', 'q', 'p'])", ("g[q]", "g[p]")),
    ],
)
def test_levels_and_baselines(data, formula, columns):
    assert l20.Model(gaussian(l20.dense(formula)).observe("y")).columns(data) == columns


def test_a_categorical_keeps_its_order(data):
    ordered = data.assign(h=pd.Categorical(data.h, [10, 7, 2]))
    assert fit_of("h", ordered)["y"].columns == ("h[2]",)


def test_each_term_is_one_group(data):
    signal = data.assign(y=data.y / 10 + np.sin(4 * data.c) + (data.g == "q"))
    fit = l20.Model(gaussian(l20.sparse("a + C(g) + bs(c,df=6) + a:b")).observe("y")).fit(
        signal, k=2
    )
    assert fit.selected == ["C(g)", "bs(c, df=6)"]
    assert len(fit["y"].selected) == 8


@pytest.mark.parametrize(
    "name", ["T", "beta", "E", "C", "I", "lambda", "log", "v0_", "f0", "x.1", "fat (%)", "a`b", "1"]
)
def test_any_name_is_a_column(data, name):
    renamed, ticked = data.rename(columns={"a": name}), f"`{name.replace('`', '``')}`"
    expected = fit_of("a + log(a):C(h) + bs(a, df=3):b", data).loglik
    for spelling in {ticked, name if name.replace(".", "").isidentifier() else ticked}:
        formula = f"{spelling} + log({spelling}):C(h) + bs({spelling}, df=3):b"
        assert fit_of(formula, renamed).loglik == pytest.approx(expected)
    assert fit_of([name], renamed)["y"].columns == (name,)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("__import__('os').getcwd()", "not allowed"),
        ("a.__class__", "not allowed"),
        ("open('file')", "not covered"),
        ("I(a).sum()", "formula"),
        ("{[x for x in a]}", "not allowed"),
        ("C(g, levels=print(1))", "levels must be"),
        ("C(g, contrasts=1)", "options are"),
        ("I(a + 9**9**9)", "exponent"),
        ("bs(a, df=10**9)", "df must be"),
        ("poly(a, 1000000000)", "degree must be"),
        ("(a + b + c)**50", "power"),
        ("((a + b + c)**9)**9", "more than 20000 terms"),
        ("*".join(f"x{j}" for j in range(40)), "more than 20000 terms"),
        ("log(a)+" * 2000 + "a", "over the limit"),
        ("a %in% b", "a:b"),
        ("a - 1", "intercept=False"),
        ("y ~ a", "not allowed"),
        ("fat (%)", "formula"),
        ("a b", "cannot read"),
        ("a +", "cannot read"),
        (".", "l20.rest"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_formulas_are_refused_when_declared(formula, message):
    with pytest.raises(l20.DeclarationError, match=message):
        l20.sparse(formula)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: l20.Model(), "made of observations"),
        (lambda: l20.Model(gaussian(l20.dense("a"))), r"lacks \.observe"),
        (lambda: gaussian("a + b"), "sparse"),
        (lambda: gaussian(l20.dense("a"), l20.dense("b")), "one predictor"),
        (lambda: l20.sparse("a") + l20.sparse("b"), "at most one sparse"),
        (lambda: l20.Model(*(gaussian(l20.sparse(x)).observe(x * 2) for x in "ab")), "at most one"),
        (lambda: l20.Model(gaussian().observe(["y", "y"])), "observed twice"),
        (lambda: l20.Model(gaussian(l20.sparse("log(y)")).observe("y")), "its own predictor"),
        (lambda: families.bivariate_bernoulli().observe("y"), "2 column"),
        (lambda: l20.offset("eval('1')"), "not covered"),
    ],
)
def test_bad_models_are_refused(declare, message):
    with pytest.raises(l20.DeclarationError, match=message):
        declare()


def test_a_model_is_a_value_that_prints_its_mathematics():
    def declare():
        terms = l20.sparse(l20.rest.without("id")) + l20.offset("log(depth)")
        return l20.Model(families.negative_binomial.given(r=2)(terms).observe("<b>$x_1"))

    assert len({declare(), declare()}) == 1
    text = repr(declare())
    assert "<b>$x_1 ~ negative_binomial(eta, r = 2.0)" in text
    assert "eta = intercept + sparse(rest.without('id')) + offset(log(depth))" in text
    assert "* exp(theta*y - phi)" in text
    assert "exp(total(theta*log(y)) - phi)" in repr(
        l20.Model(families.dirichlet().observe(["u", "v"]))
    )
    assert r"\textless{}b\textgreater{}\$x\_1" in declare()._repr_latex_()


def test_an_option_that_names_a_nameless_column_is_saved(tmp_path):
    model = l20.Model(families.gaussian().observe("y"), weights="")
    model.save(tmp_path / "model.toml")
    assert l20.Model.load(tmp_path / "model.toml") == model


def test_a_constant_that_the_catalogue_fixes_stays_free_in_a_file(tmp_path):
    free = l20.Family.from_dict(families.huber.to_dict() | {"given": {}})
    l20.Model(free(l20.dense("a")).observe("y")).save(file := tmp_path / "model.toml")
    assert not l20.Model.load(file).observations[0].family.fixed
