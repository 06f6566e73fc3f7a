"""Missing cells, against fits to tables from which they were dropped or filled by hand."""

import numpy as np
import pandas as pd
import pytest
import tables
from numpy.testing import assert_allclose
from scipy import sparse, stats

import l20dsl as l20
from l20dsl import families

N = 120
gaussian = families.gaussian


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(N, 3)), columns=list("abc"))
    frame["g"] = rng.choice(list("pqr"), N)
    frame["y"] = frame.a + (frame.g == "q") + rng.normal(size=N)
    frame["z"] = frame.b - frame.a + rng.normal(size=N)
    return frame.mask(rng.random(frame.shape) < [0.1, 0.15, 0, 0.1, 0.1, 0.2])


def test_one_message_counts_the_missing_cells_of_every_column(data):
    counts = [f'{count} in "{name}"' for name, count in data.isna().sum().items() if count]
    model = l20.Model(gaussian(l20.sparse(l20.rest)).observe(["y", "z"]))
    with pytest.raises(l20.DataError, match=f'{", ".join(counts)}.*missing="drop"'):
        model.fit(data)
    with pytest.raises(l20.DataError, match=rf'{", ".join(counts[:3])}\).*missing="drop"'):
        model.fit(data.fillna({"y": 0, "z": 0}))
    with pytest.raises(l20.DataError, match=rf'{", ".join(counts[:2])}\).*missing="drop"'):
        l20.fit(data[["a", "b", "c"]], np.arange(N), gaussian)
    with pytest.raises(ValueError, match="missing must be"):
        model.fit(data, missing="omit")


@pytest.mark.parametrize("solver", ["swap", "exact", "iiht"])
def test_drop_loses_no_observed_response(data, solver):
    X, Y = data[["a", "b", "c"]], data[["y", "z"]]
    fit = l20.fit(X, Y, gaussian, k=2, missing="drop", solver=solver)
    assert fit.selected == ["a", "b"]
    loglik = 0
    for r, name in enumerate(Y):
        own = data.dropna(subset=["a", "b", name])
        A = np.c_[np.ones(len(own)), own[["a", "b"]]]
        coef, squares = np.linalg.lstsq(A, own[name])[:2]
        assert_allclose([fit.intercept[r], *fit.coef[:2, r]], coef, rtol=1e-5)
        loglik += stats.norm.logpdf(own[name], A @ coef, np.sqrt(squares / len(own))).sum()
    assert fit.loglik == pytest.approx(loglik)


def test_the_summary_counts_what_was_left_out(data, tmp_path):
    fit = l20.fit(data[["a", "b", "c"]], data[["y", "z"]], gaussian, missing="drop")
    fit.save(tmp_path / "fit.json")
    left = len(data.dropna(subset=["a", "b"]).dropna(subset=["y", "z"], how="all"))
    for summary in fit.summary(), l20.load(tmp_path / "fit.json").summary():
        assert f"{N - left} of {N}" in summary
        assert f'{data.z.isna().sum()} in "z"' in summary


def test_drop_is_deleting_the_rows_for_terms_and_weights_too(data):
    data["w"] = (data.index % 5 + 1.0).where(data.index != 3)
    data.loc[data.a.isna(), "g"] = "only in rows that go"
    terms = l20.sparse("bs(a, df=4) + g + I(g == 'p'):c") + l20.offset("log(b)")
    model = l20.Model(gaussian(terms).observe("y"))
    fit = model.fit(data, k=3, weights="w", missing="drop")
    expected = model.fit(data.dropna(subset=["a", "b", "g", "y", "w"]), k=3, weights="w")
    assert fit["y"].columns == expected["y"].columns
    assert_allclose(fit["y"].coef, expected["y"].coef, atol=1e-8)
    assert fit.loglik == pytest.approx(expected.loglik)
    with pytest.raises(l20.DataError, match='missing="fill"'):
        fit.predict(data.fillna({"b": 1}))


def test_a_constant_may_be_missing_where_its_response_is(data):
    rng = np.random.default_rng(1)
    data = data.assign(trials=(size := rng.integers(1, 9, N)), cured=rng.binomial(size, 0.6))
    data.loc[:30, ["trials", "cured"]] = np.nan
    cured = families.binomial.given(trials="trials")(l20.dense("c")).observe("cured")
    fit = l20.Model(cured, gaussian(l20.dense("c")).observe("y")).fit(data, missing="drop")
    assert fit["cured"].loglik == pytest.approx(l20.Model(cured).fit(data[31:]).loglik)
    alone = data.dropna(subset="y")
    assert fit["y"].loglik == pytest.approx(l20.fit(alone.c, alone.y, gaussian, k=1).loglik)


@pytest.mark.parametrize("family", [families.multinomial, families.bernoulli])
def test_missing_labels_are_not_a_class(data, family):
    data["g"] = data.g.replace("r", "q")
    model = l20.Model(family(l20.dense("c")).observe("g"), gaussian().observe("y"))
    expected = l20.Model(model.observations[0]).fit(data.dropna(subset="g"))
    assert model.fit(data, missing="drop")["g"].loglik == pytest.approx(expected.loglik)


def test_nothing_left_is_an_error(data):
    with pytest.raises(l20.DataError, match='"z" is missing in every row'):
        l20.fit(data.c, data[["y"]].assign(z=np.nan), gaussian, missing="drop")
    with pytest.raises(l20.DataError, match=f'no row is left.*{N} in "a"'):
        l20.fit(data[["c"]].assign(a=np.nan), data.y, gaussian, missing="drop")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_fill_uses_the_training_mean_in_predict_too(data, convert, tmp_path):
    data = data.dropna(subset="y")
    X, w = data[["a", "b", "c"]], np.arange(len(data)) % 3
    means = X.loc[X.index.repeat(w)].mean()
    fit = l20.fit(convert(X.to_numpy()), data.y, gaussian, k=3, repeats=w, missing="fill")
    expected = l20.fit(X.fillna(means), data.y, gaussian, k=3, repeats=w)
    assert_allclose(fit.coef, expected.coef)
    fit.save(tmp_path / "fit.json")
    new = pd.DataFrame({"a": [np.nan, 9], "b": [5, np.nan], "c": [np.nan, 1]})
    for own in fit, l20.load(tmp_path / "fit.json"):
        assert_allclose(own.predict(convert(new.to_numpy())), expected.predict(new.fillna(means)))


def test_a_model_fills_variables_before_their_terms(data, tmp_path):
    data = data.dropna(subset="y")
    fills = {"a": data.a.mean(), "b": data.b.mean(), "g": "unknown"}
    model = l20.Model(gaussian(l20.dense("log(a) + ns(b, df=3) + g*c")).observe("y"))
    model.fit(data, missing="fill").save(tmp_path / "fit.json")
    fit, expected = l20.load(tmp_path / "fit.json"), model.fit(data.fillna(fills))
    assert "g[(missing)]" in fit["y"].columns
    assert_allclose(fit.predict(data[:40])["y"], expected.predict(data[:40].fillna(fills))["y"])


def test_a_level_that_was_never_missing_is_filled_by_the_average(data):
    data = data.dropna()
    fit = l20.Model(gaussian(l20.dense("g")).observe("y")).fit(data, missing="fill")
    assert_allclose(fit.predict({"g": [None]})["y"], data.y.mean())


@pytest.mark.parametrize("model", [False, True])
def test_each_fold_is_filled_with_its_own_means(data, model):
    data = data.dropna(subset="y").sort_values("y", ignore_index=True)[["a", "b", "y"]]
    train, test = np.arange(70), np.arange(70, len(data))

    def scores(table, **options):
        family, options = gaussian.given(variance=1), {"folds": [(train, test)], **options}
        if model:
            return (
                l20.Model(family(l20.sparse(l20.rest)).observe("y"))
                .cross_validate(table, **options)
                .scores
            )
        return l20.cross_validate(table[["a", "b"]], table.y, family, **options).scores

    found = scores(data, missing="fill")
    assert_allclose(found, scores(data.fillna(data[:70].mean())))
    assert not np.allclose(found, scores(data.fillna(data.mean())))


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_paths_folds_and_subsamples_take_missing_cells(data, missing):
    model = l20.Model(gaussian(l20.sparse(l20.rest)).observe(["y", "z"]), missing=missing)
    assert model.path(data, k_max=2)[2].selected == ["a", "b"]
    assert np.isfinite(model.cross_validate(data, folds=3, k_max=2).scores).all()
    assert model.stability(data, k=1, subsamples=4).columns()["term"] == ["a"]


def test_rare_and_unseen_levels_are_pooled(tmp_path):
    g = np.repeat(["a", "b", "c", "d"], [20, 12, 3, 2])
    data = pd.DataFrame({"g": g, "y": np.random.default_rng(0).normal(size=len(g))})
    means = data.groupby(data.g.replace("d", "c")).y.mean()

    def predicted(min_count, **options):
        model = l20.Model(gaussian(l20.dense(f"C(g, min_count={min_count})")).observe("y"))
        model.fit(data, **options).save(tmp_path / "fit.json")
        return l20.load(tmp_path / "fit.json").predict({"g": ["b", "d", "new"]})["y"]

    assert_allclose(predicted(10), means[["b", "c", "c"]])
    assert_allclose(predicted(10, weights=np.full(len(g), 99)), means[["b", "c", "c"]])
    # With five repeats no level is rare, so a new one is predicted as the average.
    assert_allclose(
        predicted(10, repeats=np.full(len(g), 5))[1:], [data.y[-2:].mean(), data.y.mean()]
    )


def test_a_missing_cluster_is_not_a_cluster(data):
    data = data.dropna(subset="y")
    with pytest.raises(l20.DataError, match=r"clusters\[\d+\] is missing"):
        l20.fit(data.c, data.y, gaussian, clusters=data.g)


@pytest.mark.parametrize(
    ("name", "family", "terms", "options"),
    [
        ("nhanes_weights", "bernoulli", "diabetes + zinc", {"weights": "finalwgt"}),
        (
            "nhanes_clusters",
            "bernoulli",
            "diabetes + zinc",
            {"weights": "finalwgt", "clusters": "psu"},
        ),
        ("epil_clusters", "poisson", "trt + log(base) + log(age) + V4", {"clusters": "subject"}),
    ],
)
def test_survey_and_clustered_fits_match_r(name, family, terms, options):
    record = tables.MORE.get(name) or pytest.skip("R's records are absent")
    response = "highbp" if family == "bernoulli" else "y"
    model = l20.Model(getattr(families, family)(l20.dense(terms)).observe(response))
    fit = model.fit(tables.frame(record["file"]), missing="drop", **options)[response]
    assert_allclose([*fit.intercept, *fit.coef[:, 0]], record["coef"], rtol=1e-6)
