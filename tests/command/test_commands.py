import csv
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tables
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl import families

WINE = tables.location("wine")
HUE = ("fit", WINE, "--response", "hue", "--family", "gaussian")


@pytest.mark.parametrize(
    "name", [n for n, r in tables.REFERENCE.items() if r["coding"] or r["offset"] or r["weights"]]
)
def test_matches_r(run, name):
    record = tables.REFERENCE[name]
    frame = tables.frame(record["file"])
    (frame.query(record["rows"]) if record["rows"] else frame).to_csv("data.csv", index=False)
    words = ["--response", ",".join(record["responses"]), "--family", record["family"]]
    words += ["--keep", ",".join(record["predictors"]), "--k", 0]
    for column, levels in record["coding"].items():
        words += ["--factor", f"{column}={','.join(levels)}"]
    if record["offset"]:
        words += ["--offset", "{transform}({column})".format(**record["offset"])]
    if record["weights"]:
        words += ["--repeats", record["weights"]]
    (fit,) = run("fit", "data.csv", *words, "--json").json["responses"].values()
    assert_allclose(fit["coef"], record["coef"], rtol=1e-5, atol=1e-7)
    assert fit["loglik"] == pytest.approx(record["loglik"], rel=1e-9)


def test_a_specification_and_cross_validation_give_the_python_fit(run):
    model = l20.Model(families.gaussian(l20.sparse(l20.rest.without("class"))).observe("hue"))
    model.save("model.toml")
    expected = model.cross_validate(pd.read_csv(WINE), folds=3, k_max=4)
    for words in HUE, ("fit", WINE, "--model", "model.toml"):
        found = run(*words, "--drop", "class", "--cv", 3, "--k-max", 4, "--json").json
        assert found["selected"] == expected.best().selected
        assert_allclose(found["cross_validation"]["loss"], expected.mean)
    assert "proven best" in run(*HUE, "--k", 2, "--solver", "exact").out


def test_predict_echoes_ids_and_writes_no_formula(run):
    frame = pd.read_csv(WINE)
    ids = ["007", "1e5", "-3", "=1+1", "@x", "+cmd", "a;=2", *map(str, range(len(frame) - 7))]
    frame.assign(sample=ids).rename(columns={"hue": "=hue"}).to_csv("data.csv", index=False)
    words = ("--response", "=hue", "--family", "gaussian", "--id", "sample", "--k", 2)
    assert run("fit", "data.csv", *words, "--save", "fit.json").status == 0
    text = run("predict", "fit.json", "data.csv").out
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["sample", "'=hue"]
    assert [row[0] for row in rows[:6]] == ["007", "1e5", "-3", "'=1+1", "'@x", "'+cmd"]
    assert '"a;=2"' in text
    assert_allclose([float(row[1]) for row in rows], l20.load("fit.json").predict(frame)["=hue"])
    assert run("predict", "fit.json", "data.csv", "--json").json["sample"] == ids
    assert run("predict", "fit.json", "data.csv", "-o", "out.csv").out == ""
    assert Path("out.csv").read_text() == text


def test_predict_takes_fits_made_in_python(run):
    frame = pd.read_csv(WINE)
    fit = l20.fit(frame.drop(columns="class"), frame["class"], families.multinomial, k=1)
    fit.save("fit.json")
    found = run("predict", "fit.json", WINE, "--json").json
    assert_allclose(found["class[1]"], fit.predict(frame)[:, 1])
    assert np.mean(frame["class"].astype(str) == found["class"]) > 0.7

    frame["strong"] = frame.alcohol > 13
    fit = l20.Model(families.gaussian(l20.dense("C(`class`) + strong")).observe("hue")).fit(frame)
    fit.save("fit.json")
    frame.astype({"class": float}).to_csv("data.csv")
    found = run("predict", "fit.json", "data.csv", "--json").json
    assert_allclose(found["hue"], fit.predict(frame)["hue"])


def test_explain(run):
    found = run("explain", "bernoulli", "--json").json
    assert (found["bound"]["value"], found["source"]) == (0.25, families.bernoulli.source)
    assert "--given trials=NUMBER" in run("explain", "binomial").out
    assert "0.25, proven" in run("explain", "binomial", "--given", "trials=1").out
    Path("f.toml").write_text(
        "[families.mine]\nsupport = 'counts'\nh = '1/factorial(y)'\nT = 'y'\nphi = 'exp(theta)'"
    )
    assert "hessian   exp(theta)" in run("explain", "f.toml").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "required"),
        (("fit", WINE), "--response and --family"),
        ((*HUE, "--k", "two"), "--k"),
        ((*HUE, "--k", 2, "--penalty", 1), "both set the size"),
        ((*HUE, "--cv", 3, "--k", 1), "--k-max"),
        ((*HUE, "--drop", "alcohl"), 'did you mean "alcohol"'),
        ((*HUE, "--offset", "__import__('os')"), "not allowed"),
        ((*HUE, "--save", "absent/fit.json"), "absent/fit.json: No such file"),
        ((*HUE[:-1], "poisson"), 'row 1, column "hue" = 1.04 is outside counts'),
        ((*HUE[:-1], "binomial"), "--given trials=COLUMN"),
        (("fit", "absent.csv", *HUE[2:]), "no such file"),
        (("fit", "data.csv", *HUE[2:], "--save", "./data.csv"), "overwrite"),
        (("predict", WINE, WINE), "not a saved fit"),
        (("explain", "poison"), "choose from"),
    ],
)
def test_errors_are_one_line(run, words, message):
    assert message in run(*words).error


def test_the_commands_in_the_manual_run(run):
    shutil.copytree(tables.ROOT / "examples" / "data", "examples/data")
    page = (tables.ROOT / "docs" / "command.md").read_text(encoding="utf-8").replace("\\\n", "")
    Path("wine.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    lines = re.findall(r"^l20dsl (.*)", page, re.MULTILINE)
    assert {line.split()[0] for line in lines} == {"fit", "predict", "explain"}
    for line in lines:
        result = run(*shlex.split(line, comments=True))
        assert (result.status, result.err) == (0, ""), line


def test_the_module_runs_and_the_package_imports_no_table_library():
    done = subprocess.run([sys.executable, "-Ximporttime", "-m", "l20dsl"], capture_output=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 2
    assert "l20dsl.command.main" in imported
    assert not imported & {"pandas", "formulaic", "narwhals", "pyarrow", "sympy"}
