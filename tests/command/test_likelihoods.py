"""Log-densities, combinators, events and inference: in Python, in TOML and on the command."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import l20dsl as l20
from l20dsl import families

X = l20.dense("x")


@pytest.fixture
def data(run):
    rng, n = np.random.default_rng(0), 150
    frame = pd.DataFrame({"x": rng.normal(size=n), "batch": rng.choice(["p", "q"], n)})
    frame["y"] = frame.x + rng.normal(size=n) * np.where(frame.batch == "q", 2, 1)
    frame["dead"] = rng.random(n) < 0.7
    frame["w"], frame["ward"] = rng.uniform(1, 3, n), np.arange(n) // 3
    frame.to_csv("data.csv", index=False)
    return frame


def best(loglik, size):
    return -optimize.minimize(lambda b: -loglik(b).sum(), np.zeros(size), tol=1e-9).fun


def logliks(run, model, data, *words):
    """Return a model's log-likelihood by every way in, once they all hold the same model."""
    model.save("model.toml")
    assert l20.Model.load("model.toml") == model
    flags = ("--response", "y", "--keep", "x", "--k", 0, *words)
    stated = run("fit", "data.csv", *flags, "--json").json
    saved = run("fit", "data.csv", "--model", "model.toml", "--json", "--save", "fit.json").json
    score = l20.load("fit.json").score(data) * len(data)
    return [model.fit(data).loglik, stated["loglik"], saved["loglik"], score]


def test_an_event_censors(run, data):
    def loglik(b):
        law = stats.norm(b[0] + b[1] * data.x, np.exp(b[2]))
        return np.where(data.dead, law.logpdf(data.y), law.logsf(data.y))

    model = l20.Model(families.gaussian(X).observe("y", event="dead"))
    found = logliks(run, model, data, "--family", "gaussian", "--event", "dead")
    found.append(l20.fit(data.x, data.y, families.gaussian, k=1, event=data.dead).loglik)
    assert_allclose(found, best(loglik, 3))
    assert "right-censored where dead = 0" in repr(model)

    data[["x"]].to_csv("new.csv", index=False)
    fit, curves = (
        model.fit(data),
        run("predict", "fit.json", "new.csv", "--survival", "0,1.5", "--json"),
    )
    law = stats.norm(fit.predict(data)["y"], np.sqrt(fit["y"].constants["variance"]))
    assert_allclose(curves.json["P(y > 1.5)"], law.sf(1.5))


def test_combinators_follow_a_name(run, data):
    def loglik(b):
        law = stats.norm(b[0] + b[1] * data.x, np.exp(b[2]))
        return np.where(data.y > -1, law.logpdf(data.y), law.logcdf(-1))

    model = l20.Model(families.gaussian.censored(lo=-1)(X).observe("y"))
    assert_allclose(
        logliks(run, model, data, "--family", "gaussian.censored(lo=-1)"), best(loglik, 3)
    )
    assert 'family = "gaussian.censored(lo=-1' in Path("model.toml").read_text()


def test_a_keyword_gives_a_constant_its_own_predictor(run, data):
    def loglik(b):
        return stats.norm.logpdf(
            data.y, b[0] + b[1] * data.x, np.exp(b[2] + b[3] * (data.batch == "q"))
        )

    model = l20.Model(families.gaussian(X, variance=l20.dense("batch")).observe("y"))
    words = ("--response", "y", "--family", "gaussian", "--sparse", "x", "--k", 1, "--json")
    stated = run("fit", "data.csv", *words, "--predictor", "variance=batch").json
    assert_allclose([model.fit(data).loglik, stated["loglik"]], best(loglik, 4))
    Path("own.toml").write_text(
        '[[observe]]\nresponses = "y"\nfamily = "gaussian"\ndense = "x"\n'
        'predictors.variance.dense = "batch"'
    )
    model.save("saved.toml")
    assert l20.Model.load("own.toml") == l20.Model.load("saved.toml") == model


def test_a_shared_constant_is_one_estimate(data):
    data["z"] = data.w - data.x
    model = l20.Model(families.gaussian.sharing("variance")(X).observe(["y", "z"]))
    model.save("model.toml")
    fit = l20.Model.load("model.toml").fit(data)
    squares = np.linalg.lstsq(np.c_[np.ones(len(data)), data.x], data[["y", "z"]])[1]
    assert_allclose(
        [fit[name].constants["variance"][0] for name in "yz"], squares.mean() / len(data), 1e-6
    )


def test_a_log_density_is_declared_in_toml(run, data):
    Path("mine.toml").write_text(
        '[families.mine]\nsupport = "reals"\nparameters = { mu = "reals" }\n'
        'logpdf = "-(y - mu) - 2*log(1 + exp(-(y - mu)))"'
    )
    words = ("--families", "mine.toml", "--family", "mine", "--response", "y", "--sparse", "x")
    found = run("fit", "data.csv", *words, "--json", "--save", "fit.json").json["loglik"]
    assert found == pytest.approx(
        best(lambda b: stats.logistic.logpdf(data.y - b[0] - b[1] * data.x), 2)
    )
    assert "log p(y) = " in repr(l20.load("fit.json").model)


@pytest.mark.parametrize(
    "family",
    [
        "poisson.check()",
        "poisson.truncated(lo=open('f'))",
        "poisson.inflated(0",
        "poisson.hurdle(1)",
    ],
)
def test_only_combinators_may_follow_a_name(run, data, family):
    assert (
        "cannot read the family"
        in run("fit", "data.csv", "--response", "y", "--family", family).error
    )


def test_a_specification_holds_the_sampling(run, data):
    data.loc[3, "x"] = np.nan
    data.to_csv("data.csv", index=False)
    observation = families.gaussian(l20.sparse(l20.rest)).observe("y")
    options = {"weights": "w", "clusters": "ward", "missing": "drop"}
    expected = l20.Model(observation).fit(data.drop(index=3), k=9, weights="w", clusters="ward")
    l20.Model(observation, **options).save("model.toml")
    flags = ["--response=y", "--family=gaussian", *(f"--{k}={v}" for k, v in options.items())]
    for words in flags, ["--model=model.toml"]:
        found = run("fit", "data.csv", *words, "--k", 9, "--json", "--save", "fit.json").json
        assert found["selected"] == ["x", "batch", "dead"]
        assert_allclose(found["responses"]["y"]["stderr"][1:], expected["y"].stderr)
    assert l20.load("fit.json").model == l20.Model(observation, **options)


def test_inference(run, data):
    words = ("fit", "data.csv", "--response", "y", "--family", "gaussian", "--fdr", 0.1)
    expected = l20.Model(families.gaussian(l20.sparse(l20.rest)).observe("y")).infer(
        data, share=0.4, fdr=0.1
    )
    found = run(*words, "--infer", 0.4, "--intervals", 0.9, "--json", "--save", "fit.json").json
    assert_allclose([row["lower"] for row in found["intervals"]], expected.intervals(0.9).lower)
    assert "--infer" in run(*words, "--intervals").error
    assert "lower" in run(*words, "--intervals", "--naive").out
    limits = run("predict", "fit.json", "data.csv", "--intervals", "--json").json
    assert_allclose(limits["y upper"], expected["y"].predict_interval(data)[1])


def test_a_model_prints_to_any_pipe():
    code = (
        "import l20dsl as l; f = l.Family('q', support=l.reals, T='y', phi='theta**2');"
        "print(l.Model(f(l.sparse(list('abcdefgh'))).observe('y')))"
    )
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"at most k" in done.stdout


def test_ordered_words_take_their_order_from_an_option(run, data):
    ranks = np.digitize(data.y, [-1, 1])
    data.assign(y=np.array(["low", "mid", "high"])[ranks]).to_csv("data.csv", index=False)
    words = ("fit", "data.csv", "--response", "y", "--family", "ordinal", "--sparse", "x")
    assert "--factor" in run(*words).error
    assert run(*words, "--link", "probit", "--factor", "y=low,mid,high", "--save", "fit.json").out
    expected = l20.fit(data.x, ranks, families.ordinal.with_link("probit")).predict(data.x)
    assert_allclose(
        run("predict", "fit.json", "data.csv", "--json").json["y[high]"], expected[:, 2]
    )


@pytest.mark.parametrize("name", families.__all__)
def test_a_specification_names_each_family_of_the_catalogue(name, tmp_path):
    family = getattr(families, name)
    model = l20.Model(family(X).observe(["u", "v"]))
    model.save(tmp_path / "model.toml")
    assert l20.Model.load(tmp_path / "model.toml") == model
    assert name in repr(model)
    assert model._repr_latex_()
