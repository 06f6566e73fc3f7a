"""One table gives one fit, or one error, in whichever container or file it comes."""

import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import l20dsl as l20
from l20dsl import families
from l20dsl.data.files import read_file

N = 48
ORDER = ["low", "mid", "high"]


def draw(rng):
    """A frame with a column of each type, and an index that is not the rows' order."""
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=N),
            "b": rng.lognormal(size=N).astype(np.float32).astype(float),
            "count": rng.poisson(3, N),
            "flag": rng.random(N) < 0.5,
            "site": rng.permutation(np.resize(["north", "None", "süd"], N)),
            "grade": pd.Categorical(rng.permutation(np.resize(ORDER, N)), ORDER, ordered=True),
            "w": rng.uniform(0.5, 2, N),
            "known": rng.normal(size=N) / 4,
            "ward": [f"w{i}" for i in rng.permutation(N) // 2],
        }
    )
    frame["y"] = frame.a + 2 * (frame.grade == "high") + frame.known + rng.normal(size=N)
    frame["z"] = frame.a - frame.b + rng.normal(size=N)
    return frame.set_axis(rng.permutation(N) + 100)


def spoil(frame, rng, flaw):
    rows = frame.index[rng.choice(N, 3, replace=False)]
    if flaw == "gaps":
        for name in rng.choice(["a", "b", "site", "grade", "w", "known", "y", "z"], 3, False):
            frame[name] = frame[name].mask(frame.index.isin(rng.choice(frame.index, 3)))
    elif flaw == "nullable":
        frame = frame.astype({"count": "Int64", "flag": "boolean"})
        frame.loc[rows[0], "count"], frame.loc[rows[1], "flag"] = pd.NA, pd.NA
    elif flaw == "truths":
        frame["flag"] = frame.flag.astype(object).mask(frame.index.isin(rows), None)
    elif flaw == "periods":
        frame["month"] = pd.period_range("2020-01", periods=3, freq="M")[np.arange(N) % 3]
    elif flaw == "blanks":
        frame.loc[rows, "site"] = [" ", "", " north "]
    elif flaw == "infinite":
        frame.loc[rows[0], rng.choice(["a", "y", "w"])] = np.inf
    elif flaw == "dates":
        frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N) % 3, "D")
    elif flaw == "zoned":
        frame["day"] = pd.to_datetime(np.resize(["2020-01-01", "2020-07-01"], N), utc=True)
    elif flaw == "durations":
        frame["stay"] = pd.to_timedelta(np.arange(N) % 3 + 25, "h")
    return frame


def polars(frame):
    return pl.from_pandas(frame).with_columns(pl.col("grade").cast(pl.String).cast(pl.Enum(ORDER)))


def masked(series):
    if series.dtype.kind not in "fiub":
        return series.array
    return np.ma.array(series.fillna(series.dropna().iloc[0]).tolist(), mask=series.isna())


FRAMES = {
    "dict of series": lambda frame: dict(frame.items()),
    "dict of masked arrays": lambda frame: {name: masked(v) for name, v in frame.items()},
    "pandas on Arrow": lambda f: pa.Table.from_pandas(f).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": polars,
    "lazy polars": lambda frame: polars(frame).lazy(),
    "dict of polars series": lambda frame: polars(frame).to_dict(),
    "Arrow": pa.Table.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, npartitions=2, sort=False),
}
FILES = {"t.csv": "to_csv", "t.parquet": "to_parquet", "t.xlsx": "to_excel"}
SOUND, GAPPED = ["none", "periods"], ["gaps", "gaps", "nullable", "truths", "blanks"]
FLAWS = [*SOUND, *GAPPED, "infinite", "dates", "zoned", "durations"]


def outcome(fit, *arguments, **options):
    """Return a fit's terms and numbers, or its error without the names of unnamed columns."""
    try:
        found = fit(*arguments, **options)
    except l20.DataError as error:
        return str(error), []
    table = found.to_frame()
    return list(table.term), [found.loglik, *table.coef]


def assert_same(found, expected, name):
    assert found[0] == expected[0], name
    assert_allclose(found[1], expected[1], rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("seed", range(2 * len(FLAWS)))
def test_a_model_reads_every_container_and_file_alike(seed, tmp_path):
    rng, flaw = np.random.default_rng(seed), FLAWS[seed % len(FLAWS)]
    frame = spoil(draw(rng), rng, flaw)
    family = families.gaussian(l20.sparse(l20.rest) + l20.offset("known"))
    options = {"weights": "w", "clusters": "ward", "k": 6}
    options["missing"] = ("fill", "drop")[seed % 2] if seed >= len(FLAWS) else "error"
    model = l20.Model(family.observe(["y", "z"]))
    expected = outcome(model.fit, frame, **options)
    assert bool(expected[1]) == (flaw in SOUND or (flaw in GAPPED and seed >= len(FLAWS)))
    for name, convert in FRAMES.items():
        assert_same(outcome(model.fit, convert(frame), **options), expected, name)

    for name, write in FILES.items():
        if name == "t.xlsx" and flaw in ("zoned", "durations", "infinite"):
            continue  # pandas cannot write these to a workbook as they are
        getattr(frame, write)(tmp_path / name)
        # Only Parquet holds the order of categories.
        same = frame if name == "t.parquet" else frame.astype({"grade": object})
        found = outcome(model.fit, read_file(tmp_path / name, ["y"]), **options)
        assert_same(found, outcome(model.fit, same, **options), name)


def chunks(array):
    return da.from_array(array, chunks=(20, 2)[: array.ndim])


MATRICES = {
    "lists": np.ndarray.tolist,
    "objects": lambda array: np.where(np.isnan(array), None, array),
    "masked": lambda array: np.ma.array(np.where(np.isnan(array), -9, array), mask=np.isnan(array)),
    "Fortran": np.asfortranarray,
    "CSR": lambda array: sparse.csr_array(array) if array.ndim == 2 else sparse.coo_array(array),
    "DOK": lambda array: sparse.dok_matrix(array) if array.ndim == 2 else array,
    "Dask": chunks,
    "sparse Dask": lambda a: chunks(a).map_blocks(sparse.csr_matrix) if a.ndim == 2 else a,
    "pandas": lambda array: (pd.DataFrame if array.ndim == 2 else pd.Series)(
        array
    ).convert_dtypes(),
    "polars": lambda array: (pl.DataFrame if array.ndim == 2 else pl.Series)(array).fill_nan(None),
    "Arrow": lambda a: pa.table(pd.DataFrame(a)) if a.ndim == 2 else pa.array(a, from_pandas=True),
}


@pytest.mark.parametrize("missing", ["error", "drop", "fill"])
@pytest.mark.parametrize("seed", range(3))
def test_arrays_read_every_container_alike(seed, missing):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 5)) * (rng.random((N, 5)) < 0.7)
    parts = {
        "X": X,
        "Y": X[:, :2] + rng.normal(size=(N, 2)),
        "weights": rng.uniform(1, 2, N),
        "repeats": rng.integers(0, 3, N) * 1.0,
        "clusters": rng.integers(0, 20, N) * 1.0,
        "offset": rng.normal(size=(N, 2)),
        "variance": rng.uniform(1, 2, N),
    }
    for name in ["X", *rng.choice(list(parts), 2)][: 2 * seed]:
        parts[name].flat[rng.choice(parts[name].size, 3)] = np.nan

    def fit(convert):
        given = {name: convert(values) for name, values in parts.items()}
        constants = {"variance": given.pop("variance")}
        text, numbers = outcome(
            l20.fit, family=families.gaussian, constants=constants, missing=missing, k=2, **given
        )
        return [] if numbers else re.findall(r"\w+\[\d+|\d+ in", text), numbers

    expected = fit(np.asarray)
    assert bool(expected[1]) == (missing != "error" or not seed)
    for name, convert in MATRICES.items():
        assert_same(fit(convert), expected, name)


@pytest.fixture
def frame():
    return draw(np.random.default_rng(0))


@pytest.mark.parametrize("part", ["Y", "weights", "repeats", "clusters", "offset", "constants"])
def test_pandas_indexes_must_agree(frame, part):
    other = frame.w.sort_index()
    given = {"X": frame[["a", "b"]], "Y": frame.y, "family": families.gaussian}
    with pytest.raises(l20.DataError, match="different pandas indexes"):
        l20.fit(**given | {part: {"variance": other} if part == "constants" else other})


def test_a_model_checks_indexes_too(frame):
    model = l20.Model(families.gaussian(l20.dense("a")).observe("y"))
    with pytest.raises(l20.DataError, match='"a" and "y" have different pandas indexes'):
        model.fit({"a": frame.a, "y": frame.y.sort_index()})
    with pytest.raises(l20.DataError, match="data and weights have different"):
        model.fit(frame, weights=frame.w.sort_index())


@pytest.mark.parametrize("convert", [dict, pd.Series])
def test_groups_and_keep_go_by_label(frame, convert):
    def selected(**options):
        return l20.fit(
            frame[["a", "b", "w", "known"]], frame.z, families.gaussian, **options
        ).selected

    assert selected(k=1, groups=convert({"known": 1, "w": 2, "b": 1, "a": 2})) == ["b", "known"]
    assert selected(k=1, groups=convert({"w": "pair", "b": "pair"})) == ["b", "w"]
    assert selected(k=0, keep=convert({"known": True, "w": False, "b": False, "a": False})) == [
        "known"
    ]
    with pytest.raises(l20.DataError, match="groups: 'e' is neither"):
        selected(groups=convert({"e": 0}))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series, pa.array])
def test_groups_and_keep_may_be_any_vector(frame, convert):
    X, options = frame[["a", "b", "w"]], {"groups": convert([7, 7, 8]), "keep": convert(["w"])}
    assert l20.fit(X, frame.z, families.gaussian, k=1, **options).selected == ["a", "b", "w"]


def test_an_offset_follows_the_names_of_the_responses(frame):
    X, Y, offset = frame[["a"]], frame[["y", "z"]], pd.DataFrame({"y": frame.w, "z": frame.b})
    fits = [l20.fit(X, Y, families.gaussian, k=1, offset=o) for o in (offset, offset[["z", "y"]])]
    assert fits[0].loglik == fits[1].loglik


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, pa.array, np.array, list])
@pytest.mark.parametrize("part", ["X", "Y", "offset", "weights"])
def test_dates_and_durations_are_not_numbers(frame, convert, part):
    given = {"X": frame.a.to_numpy(), "Y": frame.y.to_numpy(), "family": families.gaussian}
    for kind, code in ("datetimes", "M8[ms]"), ("durations", "m8[ms]"):
        with pytest.raises(l20.DataError, match=f"holds {kind}"):
            l20.fit(**given | {part: convert(np.arange(N).astype(code))})


def test_dates_are_the_same_levels_in_every_container(frame):
    frame = spoil(frame, np.random.default_rng(0), "dates")
    fit = l20.Model(families.gaussian(l20.dense("C(day)")).observe("y")).fit(frame)
    assert fit["y"].columns == ("day[2020-01-02]", "day[2020-01-03]")
    for days in frame.day.dt.date, frame.day.dt.strftime("%Y-%m-%d %H:%M"), pl.Series(frame.day):
        assert_allclose(fit.predict({"day": days})["y"], frame.groupby("day").y.transform("mean"))


def test_an_incidental_order_of_categories_is_sorted(frame):
    model = l20.Model(families.gaussian(l20.dense("g")).observe("y"))
    words = ["c", "a", "b"]
    for column in pa.array(words).dictionary_encode(), pl.Series(words, dtype=pl.Categorical):
        assert model.columns({"g": column}) == ("g[b]", "g[c]")
    assert model.columns(pa.table(pd.DataFrame({"g": pd.Categorical(words, words)}))) == (
        "g[a]",
        "g[b]",
    )


def test_intervals_keep_their_order_in_arrow(frame):
    data = frame[["y"]].assign(band=pd.cut(frame.b, [0, 0.5, 2, 10, 100]))
    model = l20.Model(families.gaussian(l20.dense("band")).observe("y"))
    assert model.columns(pa.table(data)) == model.columns(data)


@pytest.mark.parametrize(
    "bands", [["<25", "25-29", ">29"], ["0", "1", "2-4", "5+"], ["<$10", "$10-$20"], ["<2", ">=2"]]
)
def test_bands_are_levels_but_a_detection_limit_is_not(frame, bands):
    model = l20.Model(families.gaussian(l20.dense("k")).observe("y"))
    assert len(model.columns({"k": bands * 5})) == len(bands) - 1
    with pytest.raises(l20.DataError, match=r"'<0\.5' is not a number"):
        model.columns({"k": ["<0.5", "<0.5", "0.7", "1.2", "3"]})


@pytest.mark.parametrize("term", ["ns(k, df=5)", "bs(k, df=5)", "cc(k, df=5, upper_bound=1)"])
def test_a_spline_keeps_its_df_despite_ties_and_bounds(frame, term):
    model = l20.Model(families.gaussian(l20.dense(term)).observe("y"))
    assert len(model.columns({"k": frame.a.clip(lower=0)})) == 5


def test_clusters_may_be_any_labels(frame):
    numbers = np.arange(N) // 3
    labels = [numbers, -numbers / 2, [f"w{i}" for i in numbers], [divmod(i, 4) for i in numbers]]
    fits = [l20.fit(frame.a, frame.y, families.gaussian, k=1, clusters=each) for each in labels]
    assert len({fit.stderr.item() for fit in fits}) == 1


@pytest.mark.parametrize(
    "convert", [lambda f: f, pa.table, polars, lambda f: f.assign(grade=f.grade.cat.codes * 5 - 1)]
)
def test_ordered_levels_come_in_their_own_order(frame, convert):
    model = l20.Model(families.ordinal(l20.dense("y")).observe("grade"))
    ranks = l20.fit(frame.y, frame.grade.cat.codes, families.ordinal, k=1)
    assert model.fit(convert(frame)).loglik == pytest.approx(ranks.loglik)
    with pytest.raises(l20.DataError, match="no stated order"):
        model.fit(frame.assign(grade=frame.grade.cat.as_unordered()))


def test_a_name_that_differs_only_in_case_is_matched_if_it_is_unique(frame):
    model = l20.Model(families.gaussian(l20.sparse(l20.rest.without("b"))).observe("y"))
    data = frame[["a", "b", "y"]].rename(columns=str.upper)
    assert model.fit(data, k=3).selected == ["A"]
    with pytest.raises(l20.DataError, match='no column called "fat"'):
        l20.Model(families.gaussian().observe("fat")).fit({"Fat": frame.a, "FAT": frame.b})
    both = {"T": frame.a, "t": frame.b, "y": frame.y}
    fit = l20.Model(families.gaussian(l20.sparse(l20.rest)).observe("y")).fit(both, k=1)
    with pytest.raises(l20.DataError, match='no column called "T"'):
        fit.predict({"t": frame.b})


@pytest.mark.parametrize("convert", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_matrix_of_floats_is_read_in_place(convert, dtype):
    from l20dsl.data.containers import as_table

    X = np.ones((4, 3), dtype)
    assert np.shares_memory(as_table(convert(X), "X").matrix(), X)


def test_what_is_not_one_value_in_each_row_is_named():
    y = np.arange(4.0)
    model = l20.Model(families.gaussian(l20.sparse(l20.rest)).observe("y"))
    with pytest.raises(l20.DataError, match='"pair" must be a vector'):
        model.fit(pl.DataFrame({"y": y, "pair": [{"a": 1, "b": 2}] * 4}))
    with pytest.raises(l20.DataError, match="weights must have a value for each row, but is 'w'"):
        l20.fit({"x": y % 2}, y, families.gaussian, weights="w")
    with pytest.raises(l20.DataError, match=r"such as g\[b\]"):
        model.fit({"y": y, "g": list("abab")}, bounds={"g": (0, None)})
