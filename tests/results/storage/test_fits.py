import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tables
from interval_coverage import CASES
from numpy.testing import assert_allclose, assert_array_equal

import l20dsl as l20
from l20dsl import families

FORMAT1, FORMAT2 = (Path(__file__).parent / f"format{version}" for version in (1, 2))


@pytest.mark.parametrize("folder", [FORMAT1, FORMAT2])
@pytest.mark.parametrize("name", ["model", "arrays"])
def test_every_format_opens_whole(folder, name, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    record = json.loads((folder / f"{name}.json").read_text())
    l20.load(folder / f"{name}.json").save(tmp_path / "again.json")
    for fit in map(l20.load, [folder / f"{name}.json", tmp_path / "again.json"]):
        predicted = fit.predict(expected["data"])
        for key in expected[name] if name == "model" else ():
            assert_allclose(predicted[key], expected[name][key], rtol=1e-9)
        if name == "arrays":
            assert_allclose(predicted, expected[name], rtol=1e-9)
        else:
            assert fit.model == l20.Model.load(folder / "model.toml")
        for key in "stderr", "model_stderr":
            saved = np.concatenate([np.ravel(part[key]) for part in record["fits"]])
            assert_array_equal(fit.to_frame()[key], saved.astype(float))
        assert fit.summary() + "\n" == (folder / f"{name}.txt").read_text(encoding="utf-8")


def test_format_1_has_no_covariance():
    fit, data = l20.load(FORMAT1 / "arrays.json"), np.zeros((1, 3))
    for ask in lambda: fit.covariance, fit.intervals, lambda: fit.predict_interval(data):
        with pytest.raises(l20.DataError, match="format version 1"):
            ask()


def test_format_2_keeps_its_intervals():
    expected = json.loads((FORMAT2 / "expected.json").read_text())
    fit = l20.load(FORMAT2 / "arrays.json")
    assert_allclose(fit.covariance, expected["covariance"], rtol=1e-12)
    assert_allclose(fit.intervals(naive=True)["lower"], expected["lower"], rtol=1e-9)


def assert_survives(fit, new, file, draws=True):
    fit.save(file)
    text = file.read_text()
    json.loads(text, parse_constant=pytest.fail)
    loaded = l20.load(file)
    assert loaded.summary() == fit.summary()
    assert loaded.to_frame().equals(fit.to_frame())
    if fit.selection.solver != "l21":
        assert loaded.intervals(naive=True).equals(fit.intervals(naive=True))
        np.testing.assert_equal(loaded.covariance, fit.covariance)
    assert (loaded.runners_up, loaded.gap) == (fit.runners_up, fit.gap)
    np.testing.assert_equal(loaded.predict(new), fit.predict(new))
    if draws:
        np.testing.assert_equal(loaded.sample(new, seed=1), fit.sample(new, seed=1))
    loaded.save(file)
    assert file.read_text() == text


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")
@pytest.mark.parametrize("name", families.__all__)
def test_a_fit_of_any_family_survives_saving(name, tmp_path):
    fit = CASES[name](np.random.default_rng(0), 80)[0]
    declaration = fit.family.declaration
    draws = declaration.has_density and declaration.supports[0].kind != "tallies"
    assert_survives(fit, np.eye(3), tmp_path / "fit.json", draws)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 2, "solver": "exact"},
        {"k": 2, "solver": "iiht", "ridge": 1.0},
        {"penalty": 4.0, "solver": "pg"},
        {"penalty": 20.0, "solver": "l21"},
        {"k": 1, "weights": "magnesium", "keep": "ash", "intercept": False},
        {"k": 1, "groups": {"ash": 1, "proline": 1}},
    ],
    ids=str,
)
def test_a_fit_with_any_options_survives_saving(options, tmp_path):
    frame, terms = tables.frame("wine"), l20.sparse("ash + proline + flavanoids + C(`class`)")
    fit = l20.Model(families.gaussian(terms).observe(["hue", "alcohol"])).fit(frame, **options)
    assert_survives(fit, frame, tmp_path / "fit.json")


def test_fits_of_arrays_and_of_derived_columns_survive_saving(tmp_path):
    frame = tables.frame("wine").assign(kind=lambda d: d.pop("class").map("type {}".format))
    X, terms = frame[["alcohol", "ash", "hue"]], l20.sparse("bs(alcohol, df=4) + ash + C(kind)")
    fits = [
        (l20.fit(X.to_numpy(), frame.kind, families.multinomial, k=1), X.to_numpy()),
        (l20.fit(X, frame.alcohol > 13.5, families.multinomial, k=0), X),
        (l20.fit(X, frame[["proline", "magnesium"]], families.gamma, k=2), X),
        (l20.Model(families.gamma(terms).observe("hue")).fit(frame, k=2), frame),
        (l20.Model(families.gamma().observe("hue")).fit(frame), frame),
    ]
    for fit, new in fits:
        assert_survives(fit, new, tmp_path / "fit.json")


def test_a_family_of_ones_own_predicts_in_a_process_that_never_declared_it(tmp_path):
    family = l20.Family("mine", support=l20.counts, h="1/factorial(y)", T="y", phi="exp(theta)")
    fit = l20.fit([[0], [1], [2], [3], [4]], [1, 0, 3, 4, 9], family, k=1)
    fit.save(tmp_path / "fit.json")
    script = "import l20dsl; print(l20dsl.load('fit.json').predict([[2.5]])[0])"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_array_equal(float(printed), fit.predict([[2.5]]))


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        (["version"], 3, "newer"),
        (["format"], "other", "not a saved fit"),
        (["fits", 0, "rows", 0], [], r"fits\[0\].rows\[0\] must be a list of 1"),
        (["fits", 0, "intercept", 0], "nan", "must be finite"),
        (["fits", 0, "support", 0], 10**6, r"support\[0\] must be from 0"),
        (["fits", 3, "responses", "classes"], None, "laid out as multinomial"),
        (["factors", 0, "numbers"], [], "cannot be formed"),
        (["factors", 0, "formula"], "open('ran', 'w')", "not covered"),
        (["model", "families", "truncated", "phi"], "__import__('os')", "not allowed"),
        (["model", "observe", 0, "offset"], "size*9**9**9", "exponent"),
    ],
)
@pytest.mark.parametrize("folder", [FORMAT1, FORMAT2])
def test_an_altered_file_is_refused(tmp_path, folder, keys, value, message):
    entry = record = json.loads((folder / "model.json").read_text())
    for key in keys[:-1]:
        entry = entry[key]
    entry[keys[-1]] = value
    (tmp_path / "fit.json").write_text(json.dumps(record))
    with pytest.raises(l20.DataError, match=message):
        l20.load(tmp_path / "fit.json")


@pytest.mark.parametrize("text", ["", "AAAA", "not base64!", 3])
def test_a_damaged_covariance_is_refused(tmp_path, text):
    record = json.loads((FORMAT2 / "arrays.json").read_text())
    record["fits"][0]["inference"]["covariance"][0] = text
    (tmp_path / "fit.json").write_text(json.dumps(record))
    with pytest.raises(l20.DataError, match="damaged"):
        l20.load(tmp_path / "fit.json")


@pytest.mark.parametrize("content", [b"", b'{"format": "l2', b"[]", b"\x80\x04K", b"[" * 5000])
def test_a_damaged_file_is_refused(tmp_path, content):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(l20.DataError, match=r"fit\.json is damaged"):
        l20.load(tmp_path / "fit.json")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    (tmp_path / "fit.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        l20.load(FORMAT1 / "arrays.json").save(tmp_path / "fit.json")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"fit.json": "earlier"}
