"""Awkward data, through a `Model` and through the command with its specification and saved fit."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import tables
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl import families

REST = l20.sparse(l20.rest)
LINEAR = l20.Model(families.gaussian(REST).observe("y"))
COUNTS = l20.Model(families.poisson(REST + l20.offset("log(depth)")).observe("y"))
CLASSES = l20.Model(families.multinomial(REST).observe("y"))


class Python:
    def fit(self, model, data, cv=None, **options):
        if cv:
            return model.cross_validate(data, folds=cv, **options).best()
        return model.fit(data, **options)

    def predict(self, fit, data):
        return fit.predict(data)["y"]


class Command:
    """Turns what the command prints back into exceptions and warnings."""

    def __init__(self, run):
        self.run = run

    def call(self, data, *words):
        data.to_csv("data.csv", index=False)
        result = self.run(*words, "data.csv", "--json")
        if result.status:
            raise l20.DataError(result.error)
        for line in result.err.splitlines():
            warnings.warn(line, stacklevel=1)
        return result.json

    def fit(self, model, data, **options):
        model.save("model.toml")
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self.call(data, "fit", "--model=model.toml", "--save=fit.json", *flags)
        return l20.load("fit.json")

    def predict(self, fit, data):
        fit.save("fit.json")
        return np.array(self.call(data, "predict", "fit.json")["y"])


@pytest.fixture(params=["model", "command"])
def via(request, run):
    return Python() if request.param == "model" else Command(run)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 4)), columns=list("abcd"))
    return frame.assign(y=2 * frame.a - frame.b + rng.normal(size=60) / 2)


@pytest.fixture
def counts(data, rng):
    depth = rng.uniform(1, 20, len(data))
    return data.assign(depth=depth, y=rng.poisson(depth * np.exp(data.a / 2)))


def test_constant_and_dependent_columns_add_nothing(via, data):
    extra = data.assign(zero=0, one=1.0, same="x", twin=data.a, total=data.a + data.b)
    fit = via.fit(LINEAR, extra, k=9)
    assert fit.k == 4
    assert not {"zero", "one", "same"} & set(fit.selected)
    assert fit.loglik == pytest.approx(LINEAR.fit(data, k=4).loglik)


def test_units_change_nothing(via, data):
    moved = data.assign(a=data.a * 1e-8, b=data.b + 1e9, c=data.c * 1e8, y=data.y + 1e8)
    fit, expected = via.fit(LINEAR, moved), LINEAR.fit(data)
    assert (fit.selected, fit.converged) == (["a", "b"], True)
    assert fit.loglik == pytest.approx(expected.loglik, rel=1e-5)
    assert_allclose(via.predict(fit, moved) - 1e8, expected.predict(data)["y"], atol=1e-5)


def test_counts_near_a_million(via, counts, rng):
    fit = via.fit(COUNTS, counts.assign(y=rng.poisson(1e6 * counts.depth * np.exp(counts.a / 9))))
    assert (fit.selected, fit.converged) == (["a"], True)


def test_an_exact_fit_is_finite(via, data):
    fit = via.fit(LINEAR, data.assign(y=data.a - data.c))
    assert fit.selected == ["a", "c"]
    assert np.isfinite(fit.loglik)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_constant_response_is_finite_or_named(via, counts):
    for model in LINEAR, COUNTS:
        try:
            named = np.isfinite(via.fit(model, counts.assign(y=0)).loglik)
        except l20.DataError as error:
            named = '"y"' in str(error)
        assert named


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 1}, {"cv": 3}], ids=str)
def test_a_kept_column_stays_in(via, data, options):
    assert "d" in via.fit(LINEAR, data, keep="d", **options)["y"].selected


def test_extreme_sizes(via, data):
    null = via.fit(LINEAR, data, k=0)
    assert_allclose(via.predict(null, data), np.full(len(data), data.y.mean()))
    assert via.fit(LINEAR, data[["a", "y"]], k=99).selected == ["a"]
    for n in 2, 4:
        assert via.fit(LINEAR, data[:n], k=99).k < n


def test_a_path_agrees_with_single_fits(via):
    wine = tables.frame("wine").rename(columns={"hue": "y"})
    path = LINEAR.path(wine, k_max=4)
    assert via.fit(LINEAR, wine, k=3).selected == path[3].selected
    assert (np.diff([path[k].loglik for k in range(5)]) >= 0).all()


def test_weights_delete_and_repeat_rows(via, counts):
    w = np.arange(len(counts)) % 3
    fit = via.fit(COUNTS, counts.assign(w=w), repeats="w")
    expected = COUNTS.fit(counts.loc[counts.index.repeat(w)])
    assert (fit.selected, fit.loglik) == (expected.selected, pytest.approx(expected.loglik))
    assert_allclose(fit["y"].coef, expected["y"].coef, rtol=1e-6)


def test_an_offset_is_in_the_null_model_the_folds_and_predictions(via, counts):
    rate = counts.y.sum() / counts.depth.sum()
    assert_allclose(via.predict(via.fit(COUNTS, counts, k=0), counts), rate * counts.depth, 1e-6)
    proxy = counts.assign(b=np.log(counts.depth))  # it would be chosen if the offset were lost
    assert via.fit(COUNTS, proxy, cv=3, k_max=1).selected == ["a"]
    assert "b" not in via.fit(COUNTS, proxy, cv=3, k_max=2).selected


@pytest.mark.filterwarnings("ignore:.*separat")
def test_a_class_of_two_under_five_folds(via, data):
    labels = np.where(data.index < 2, "rare", np.where(data.a + data.d / 2 > 0, "up", "down"))
    fit = via.fit(CLASSES, data[["a", "c"]].assign(y=labels), cv=5, k_max=1)
    assert (fit.selected, list(fit["y"].classes)) == (["a"], ["down", "rare", "up"])


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (1, 2)])
def test_labels_of_any_type(via, data, labels):
    high = (data.pop("y") + 2 * data.pop("d") > 0).astype(int)
    column = pd.Categorical.from_codes(high, labels)
    column = column.add_categories("unused") if labels[0] == "no" else np.asarray(column)
    fit = via.fit(CLASSES, data.assign(y=column), k=1)
    assert list(map(str, fit["y"].classes)) == list(map(str, labels))
    assert fit.loglik == pytest.approx(l20.fit(data, high, families.bernoulli, k=1).loglik)


def test_separable_classes_warn_once(via, data):
    with pytest.warns(UserWarning, match="separat") as caught:
        fit = via.fit(CLASSES, data.assign(y=np.where(data.a > 0, "up", "down")), k=1)
    assert (len(caught), fit.separated) == (1, True)
    assert ((fit.predict(data)["y"][:, 1] > 0.5) == (data.a > 0)).all()


def test_predictions_far_out_are_finite(via, data):
    model = l20.Model(families.bernoulli(l20.dense("a")).observe("y"))
    fit = via.fit(model, data.assign(y=data.a + data.b > 0))
    assert_allclose(via.predict(fit, pd.DataFrame({"a": [-1e3, 1e3]})), [0, 1], atol=1e-300)


def test_a_row_outside_the_domain_is_named(via, data, rng):
    model = l20.Model(families.gamma.with_link("canonical")(l20.dense("a")).observe("y"))
    fit = via.fit(model, data.assign(y=rng.gamma(9, 1 / (4 + data.a))))
    with pytest.raises(l20.DataError, match="row 1" if isinstance(via, Python) else "row 2"):
        via.predict(fit, pd.DataFrame({"a": [0, -1e3]}))


def test_an_optimum_on_the_boundary(via, data, rng):
    data["y"] = rng.binomial(6, 0.5, len(data))
    fit = via.fit(l20.Model(families.negative_binomial().observe("y")), data)
    limit = l20.Model(families.poisson().observe("y")).fit(data)
    assert (fit.at_boundary, fit.loglik) == (True, pytest.approx(limit.loglik))


def test_ids_and_row_counters_are_pointed_out(via, data):
    with pytest.raises(l20.DataError, match=r"without\('id'\)|--id 'id'"):
        via.fit(LINEAR, data.assign(id=[f"p{i}" for i in data.index]))
    with pytest.warns(UserWarning, match="only counts the rows"):
        via.fit(LINEAR, data.sort_values("y").assign(row=range(len(data))), k=1)


def test_a_time_limit_is_never_silent(via, data):
    with pytest.warns(UserWarning, match="time"):
        assert not via.fit(LINEAR, data, k=2, time_limit=1e-9).converged


@pytest.mark.parametrize(
    ("column", "value"),
    [("c", np.nan), ("c", np.inf), ("y", np.nan), ("y", -1), ("w", np.nan), ("depth", np.inf)],
)
def test_a_bad_cell_is_named(via, counts, column, value):
    counts = counts.assign(w=1).astype(float)
    counts.loc[7, column] = value
    with pytest.raises(l20.DataError, match=rf'\[7, "{column}"\]|row 8, column "{column}"'):
        via.fit(COUNTS, counts, repeats="w")


def test_rounded_compositions_are_closed_and_percentages_explained(via, data, rng):
    shares = pd.DataFrame(rng.dirichlet([9, 9, 9], len(data)), columns=list("uvw")).round(2)
    model = l20.Model(families.dirichlet().observe(list("uvw")))
    closed = model.fit(shares.div(shares.sum(axis=1), axis=0))
    assert via.fit(model, shares).loglik == pytest.approx(closed.loglik)
    with pytest.raises(l20.DataError, match="100"):
        via.fit(model, 100 * shares)


def test_new_data_is_matched_by_name(via, data):
    data = data.set_axis(["T", "fat (%)", "lambda", "beta", "y"], axis=1).assign(g=["p", "q"] * 30)
    fit = via.fit(LINEAR, data, k=5)
    assert_allclose(via.predict(fit, data.iloc[:, ::-1]), LINEAR.fit(data, k=5).predict(data)["y"])
    with pytest.raises(l20.DataError, match="'r' is not among the levels"):
        via.predict(fit, data.assign(g="r"))


def test_a_constant_that_changes_is_never_stale(via, data):
    for variance in 1, 4:
        model = l20.Model(families.gaussian.given(variance=variance)().observe("y"))
        expected = -len(data) / 2 * (np.log(2 * np.pi * variance) + data.y.var(ddof=0) / variance)
        assert via.fit(model, data).loglik == pytest.approx(expected)


def test_a_wrong_phi_is_refused(via, counts):
    wrong = l20.Family("f", support=l20.counts, h="1/factorial(y)", T="y", phi="2*exp(theta)")
    with pytest.raises(ValueError, match=r"phi.*theta ="):
        via.fit(l20.Model(wrong(REST).observe("y")), counts)


def test_columns_of_any_type_are_read_and_left_unchanged(data):
    columns = {
        "a": data.a.to_numpy(np.float32),
        "b": (10 * data.b).to_numpy().astype(np.int8),
        "c": (data.c > 0).to_numpy(),
        "d": np.repeat(data.d.to_numpy(), 2)[::2],
        "y": data.y.to_numpy(),
    }
    for column in columns.values():
        column.setflags(write=False)
    expected = LINEAR.fit(pd.DataFrame(columns).astype(float), k=4)
    for table in columns, pd.DataFrame(columns):
        assert_allclose(LINEAR.fit(table, k=4)["y"].coef, expected["y"].coef)
    with pytest.raises(l20.DataError, match='"y" has 59 rows'):
        LINEAR.fit(columns | {"y": columns["y"][1:]})


def test_threads_and_pickles_give_the_same_answer(counts):
    models = [COUNTS, COUNTS, pickle.loads(pickle.dumps(COUNTS))]
    with ThreadPoolExecutor(3) as pool:
        fits = list(pool.map(lambda model: model.fit(counts), models))
    assert len({pickle.loads(pickle.dumps(fit)).score(counts) for fit in fits}) == 1


def test_ctrl_c_ends_the_command_in_one_line(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(l20.Model, "fit", interrupted)
    result = run("fit", tables.location("wine"), "--response", "hue", "--family", "gaussian")
    assert (result.status, result.error) == (130, "l20dsl: error: interrupted\n")
