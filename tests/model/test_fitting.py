import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tables
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl import families
from l20dsl.model.posing import pose

RECORDS = [
    name
    for name, record in tables.REFERENCE.items()
    if record["coding"] or record["offset"] or record["weights"] or name == "tecator_gamma_log"
]


@pytest.fixture
def data():
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    frame["site"] = rng.choice(["north", "None", "south"], n)
    frame["depth"] = rng.uniform(1, 4, n)
    frame["y"] = frame.a + 2 * (frame.site == "south") + rng.normal(size=n)
    frame["count"] = rng.poisson(frame.depth * np.exp(0.5 * frame.a))
    frame["died"] = np.where(rng.logistic(size=n) < frame.a + frame.b, "yes", "no")
    return frame


def mixed():
    shared = l20.sparse(l20.rest)
    return l20.Model(
        families.gaussian(shared).observe("y"),
        families.poisson(shared + l20.offset("log(depth)")).observe("count"),
        families.bernoulli(shared + l20.dense("b")).observe("died"),
    )


@pytest.mark.parametrize("name", RECORDS)
def test_matches_r(name):
    record = tables.REFERENCE[name]
    frame = tables.frame(record["file"])
    frame = frame.query(record["rows"]) if record["rows"] else frame
    terms = [
        f"C({column}, levels={record['coding'][column]})" if column in record["coding"] else column
        for column in record["predictors"]
    ]
    predictor = l20.dense(" + ".join(terms))
    if record["offset"]:
        predictor += l20.offset("{transform}({column})".format(**record["offset"]))
    family = getattr(families, record["family"])
    fit = l20.Model(family(predictor).observe(record["responses"])).fit(
        frame, repeats=record["weights"]
    )
    own = fit[record["responses"][0]]
    assert [c.replace("[", "").replace("]", "") for c in own.columns] == record["terms"][1:]
    assert_allclose(np.vstack((own.intercept, own.coef)), record["coef"], rtol=1e-5, atol=1e-7)
    assert_allclose(own.model_stderr, record["se"][1:], rtol=1e-3)
    assert fit.loglik == pytest.approx(record["loglik"], rel=1e-9)


def test_mixed_loglik_is_the_sum_of_separate_fits(data):
    fit = mixed().fit(data)
    assert fit.selected == ["a", "site"]
    X = pd.get_dummies(data[["a", "site"]], drop_first=True).astype(float)
    separate = {
        "y": l20.fit(X, data.y, families.gaussian, k=3),
        "count": l20.fit(X, data["count"], families.poisson, k=3, offset=np.log(data.depth)),
        "died": l20.fit(X.assign(b=data.b), data.died == "yes", families.bernoulli, k=4),
    }
    for name, alone in separate.items():
        assert fit[name].loglik == pytest.approx(alone.loglik)
    assert fit.loglik == pytest.approx(sum(alone.loglik for alone in separate.values()))
    assert fit.score(data) * len(data) == pytest.approx(fit.loglik)
    assert_allclose(fit.predict(data)["died"], separate["died"].predict(X.assign(b=data.b)), 1e-5)
    assert "b" not in fit["y"].selected


def test_sharing_finds_rows_that_each_response_misses():
    rng, n = np.random.default_rng(1), 150
    data = {f"x{j}": rng.normal(size=n) for j in range(300)}
    shared, true = l20.sparse(l20.rest), {"x3", "x7"}
    kinds = {
        "g": families.gaussian.given(variance=1),
        "p": families.poisson,
        "b": families.bernoulli,
    }
    names = {kind: [f"{kind}{r}" for r in range(4)] for kind in kinds}
    model = l20.Model(*(kinds[kind](shared).observe(names[kind]) for kind in kinds))
    coef = {y: dict.fromkeys(true, 0.4 if y[0] == "b" else 0.2) for y in model.responses}
    drawn = model.simulate(data, coef, seed=0)
    assert set(model.fit(data | drawn).selected) == true
    for y, values in drawn.items():
        assert set(l20.fit(data, values, kinds[y[0]]).selected) != true


@pytest.mark.parametrize("convert", [dict, lambda columns: pl.DataFrame(columns), pl.LazyFrame])
def test_every_kind_of_table_gives_one_fit(data, convert):
    other = convert({name: data[name].tolist() for name in data})
    expected, fit = mixed().fit(data, k=3), mixed().fit(other, k=3)
    assert fit.selected == expected.selected
    assert_allclose(fit.predict(other)["count"], expected.predict(data)["count"])


def test_a_polars_frame_keeps_its_column_order_and_levels(data):
    frame = pl.DataFrame({name: data[name].tolist() for name in data})
    frame = frame.cast({"site": pl.Enum(["south", "north", "None"])})
    model = l20.Model(families.gaussian(l20.dense("d + a + c")).observe("y"))
    assert_allclose(model.fit(frame)["y"].coef, model.fit(data)["y"].coef)
    model = l20.Model(families.gaussian(l20.dense("site")).observe("y"))
    assert model.columns(frame) == ("site[north]", "site[None]")


def test_a_fit_and_its_parts_show_names_literally_in_a_notebook(data):
    data = data.rename(columns={"a": "<i>a", "y": "<b>y"}).replace("south", "s<u>")
    fit = l20.Model(families.gaussian(l20.sparse(["<i>a", "site"])).observe("<b>y")).fit(data)
    for html in fit._repr_html_(), fit["<b>y"]._repr_html_():
        for tag in "ibu":
            assert f"<{tag}>" not in html
            assert f"&lt;{tag}&gt;" in html


def test_a_misplaced_option_is_named(data):
    with pytest.raises(TypeError, match="no option 'kk'"):
        mixed().fit(data, kk=2)
    with pytest.raises(l20.DeclarationError, match=r"l20\.offset"):
        mixed().fit(data, offset=data.depth)


def test_new_data_is_matched_by_name_and_needs_only_what_is_used(data):
    fit = mixed().fit(data, k=2)
    south = data[data.site == "south"]
    some = fit.predict(south[["site", "depth", "b", "a"]])
    for name, values in fit.predict(data).items():
        assert_allclose(some[name], values[data.site == "south"])
    assert_allclose(fit["y"].predict(south[["a", "site"]]), some["y"])
    with pytest.raises(l20.DataError, match=r"data\[0, \"site\"\] = 'west' is not among"):
        fit.predict(data.assign(site="west"))
    with pytest.raises(l20.DataError, match='no column called "depth"'):
        fit.predict(data.drop(columns="depth"))


def test_weights_count_rows_for_levels_and_knots_too(data):
    data["w"] = np.random.default_rng(2).integers(0, 3, len(data))
    data.loc[data.w == 0, ["site", "a", "died"]] = ["ghost", 50.0, "unknown"]
    terms = l20.sparse(l20.rest.without("count")) + l20.dense("bs(a, df=5) + poly(b, 3) + scale(c)")
    model = l20.Model(
        families.gaussian(terms).observe("y"), families.bernoulli(terms).observe("died")
    )
    repeated = data.loc[data.index.repeat(data.w)].drop(columns="w")
    weighted, plain = model.fit(data, repeats="w"), model.fit(repeated)
    assert weighted.selected == plain.selected
    assert weighted["y"].columns == plain["y"].columns
    assert_allclose(weighted["y"].coef, plain["y"].coef, atol=1e-8)
    assert weighted.loglik == pytest.approx(plain.loglik)


def test_a_view_holds_one_of_several_responses(data):
    data["z"] = 10 * data.b + 3 * data.c
    fit = l20.Model(families.gaussian(l20.sparse("a + b")).observe(["y", "z"])).fit(data, k=2)
    alone, view = l20.fit(data[["a", "b"]], data.z, families.gaussian, k=2), fit["z"]
    for part in ("coef", "intercept", "stderr", "loglik", "dispersion", "parameters"):
        assert_allclose(getattr(view, part), getattr(alone, part), rtol=1e-6)
    assert_allclose(view.constants["variance"], alone.constants["variance"])
    assert_allclose(fit.residuals(data)["z"], alone.residuals(data, data.z), atol=1e-6)


def test_each_component_has_its_own_predictor():
    rng, n = np.random.default_rng(3), 3000
    data = {name: rng.normal(size=n) for name in "abcs"}
    family = families.gaussian_location_scale
    model = l20.Model(
        family(l20.sparse("a + b + c"), l20.dense("a") + l20.offset("s")).observe("y")
    )
    truth = {"(intercept)": [1, -1], "a": [2, 0], "a (dense)": [0, 0.5]}
    fit = model.fit(data | model.simulate(data, {"y": truth}, seed=0), k=1)["y"]
    assert fit.selected == ["a (dense)", "a"]
    assert_allclose([fit.intercept, *fit.rows], [[1, -1], [0, 0.5], [2, 0]], atol=0.08)
    assert fit.rows[0, 0] == fit.rows[1, 1] == 0
    with pytest.raises(l20.DataError, match="'b' is not in that predictor"):
        model.simulate(data, {"y": {"b": [0, 1]}})


def test_constants_come_from_columns_and_draws_keep_labels(data):
    data["size"] = 5 + np.arange(len(data)) % 7
    data["cured"] = np.random.default_rng(4).binomial(data["size"], 1 / (1 + np.exp(-data.a)))
    terms = l20.sparse(l20.rest.without("y", "count"))
    model = l20.Model(
        families.binomial.given(trials="size")(terms).observe("cured"),
        families.multinomial(terms).observe("site"),
        families.bernoulli(terms).observe("died"),
    )
    fit = model.fit(data, k=2)
    assert "size" not in fit["cured"].columns
    drawn, predicted = fit.sample(data, seed=0), fit.predict(data)
    assert predicted["cured"].sum() == pytest.approx(data.cured.sum())
    assert predicted["site"].shape == (len(data), 3)
    assert (drawn["cured"] <= data["size"]).all()
    assert set(drawn["site"]) == set(data.site)
    assert np.corrcoef(drawn["died"] == "yes", predicted["died"])[0, 1] > 0.3
    assert np.isfinite(fit.score(data.assign(**drawn)))


def test_a_composition_is_one_response(data):
    parts = ["sand", "silt", "clay"]
    model = l20.Model(
        families.dirichlet.with_link("canonical")(l20.sparse("depth + b")).observe(parts)
    )
    truth = {"sand, silt, clay": {"(intercept)": [1, 2, 3], "depth": [3, 0, 1]}}
    fit = model.fit(data.assign(**model.simulate(data, truth, seed=0)))
    assert fit.selected == ["depth"]
    assert_allclose(sum(fit.predict(data)[part] for part in parts), 1)
    assert fit["silt"].coef.shape == (2, 3)


def test_paths_folds_and_stability(data):
    model = mixed()
    assert model.path(data, k_max=3).best("bic").selected == ["a", "site"]
    best = model.cross_validate(data, k_max=3, folds=3).best("1se")
    assert "a" in best.selected
    assert "cross-validation" in best.summary()
    assert model.stability(data, k=2, subsamples=4).columns()["term"][:2] == ["a", "site"]
    assert pickle.loads(pickle.dumps(best)).score(data) == best.score(data)


def test_intercepts_alone_and_none(data):
    null = l20.Model(families.gaussian().observe("y")).fit(data)
    assert_allclose(null.predict(data)["y"], data.y.mean())
    assert null["y"].coef.shape == (0, 1)
    cells = l20.Model(families.gaussian(l20.dense("site")).observe("y")).fit(data, intercept=False)
    assert_allclose(
        cells["y"].coef[:, 0], data.groupby("site").y.mean()[["None", "north", "south"]]
    )


def test_keep_and_groups(data):
    model = l20.Model(families.gaussian(l20.sparse("a + b + c + d")).observe("y"))
    fit = model.fit(data, k=1, keep=["d"], groups={"a": "pair", "c": "pair"})
    assert (fit.selected, fit["y"].selected) == (["pair"], ["d", "a", "c"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(id=[f"p{i}" for i in d.index]), r"rest\.without\('id'\)"),
        (lambda d: d.assign(c=d.c.mask(d.index == 7)), r'\[7, "c"\]'),
        (lambda d: d.assign(c=d.c.astype("Float64").mask(d.index == 7)), r'\[7, "c"\]'),
        (lambda d: d.assign(site=d.site.mask(d.index == 7)), r'\[7, "site"\] is missing'),
        (lambda d: d.assign(c=d.c.round().astype(str).mask(d.index == 7, "?")), r'\[7, "c"\]'),
        (lambda d: d.assign(c=(d.c > 0).astype(object).mask(d.index == 7, "lost")), r'\[7, "c"\]'),
        (lambda d: d.assign(depth=d.depth.mask(d.index == 7, 0)), r'\[7, "log\(depth\)"\]'),
        (lambda d: d.assign(died=d.died.mask(d.index == 7, "maybe")), "needs two levels"),
        (lambda d: d.assign(when=pd.Timestamp("2020-01-01")), '"when" holds datetime'),
        (lambda d: d.rename(columns={"d": "c"}), 'two columns called "c"'),
        (lambda d: d.iloc[:0], "no rows"),
        (lambda d: d.to_numpy(), "data frame or a dict"),
    ],
)
def test_bad_data_is_named(data, change, message):
    with pytest.raises(l20.DataError, match=message):
        mixed().fit(change(data), k=1)


def test_a_selected_row_counter_is_pointed_out(data):
    data = data.sort_values("y").assign(row=range(1, len(data) + 1))
    with pytest.warns(UserWarning, match=r"rest\.without\('row'\)"):
        assert "only counts the rows" in mixed().fit(data, k=1).summary()


@pytest.mark.skipif(pd.__version__ < "3", reason="earlier pandas copies a slice of columns")
def test_plain_columns_are_read_in_place():
    X = np.random.default_rng(0).normal(size=(20, 500))
    frame = pd.DataFrame(X, copy=False)
    frame["y"] = 1.0
    posed, *_ = pose(l20.Model(families.gaussian(l20.sparse(l20.rest)).observe("y")), frame, {})
    assert np.shares_memory(posed.X.matrix(), X)
