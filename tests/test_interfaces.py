"""Every feature through every interface: the fit that arrays give, or an error that says why."""

import json
from dataclasses import replace
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tomli_w
from features import CASES, DATA, DECLARED, GAPS, LIKELIHOODS, NAMES, OPTIONS, PER_ROW, Case, facts
from scipy import sparse

import l20dsl as l20
from l20dsl import families
from l20dsl.command.main import main
from l20dsl.sklearn import L20Regressor, L20RegressorCV

X = DATA[NAMES].to_numpy()


@cache
def expected(name):
    return CASES[name].chosen(CASES[name].on_arrays())


def specification(case):
    observed = {"responses": case.y, "family": case.family, "sparse": True}
    observed |= {"event": case.event} if case.event else {}
    held = {name: v for name, v in case.options.items() if name in (*PER_ROW, "missing")}
    return {**held, "sparse": NAMES, "families": DECLARED, "observe": [observed]}


def through_toml(case, folder):
    (file := folder / "model.toml").write_text(tomli_w.dumps(record := specification(case)))
    l20.Model.load(file).save(file)
    others = {name: value for name, value in case.options.items() if name not in record}
    return getattr(l20.Model.load(file), case.verb)(case.data, **others)


def command(*words):
    assert main(list(map(str, words))) == 0


def predicted(folder, *words):
    DATA.to_parquet(data := folder / "new.parquet")
    command("predict", folder / "fit.json", data, "--json", "-o", folder / "new.json", *words)
    return pd.DataFrame(json.loads((folder / "new.json").read_text()))


def through_command(case, folder):
    case.data.to_csv(file := folder / "data.csv", index=False)
    (declared := folder / "families.toml").write_text(tomli_w.dumps({"families": DECLARED}))
    options = {"response": ",".join(np.atleast_1d(case.y)), "family": case.family, **case.options}
    options["lower"], options["upper"] = options.pop("bounds", (None, None))
    options |= {"sparse": "+".join(NAMES), "event": case.event, "save": folder / "fit.json"}
    options |= {"families": declared, "cv-rule": "average" if case.average else None}
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    words += {"cross_validate": ["--cv"], "infer": ["--infer"]}.get(case.verb, [])
    command("fit", file, *words)
    fit = l20.load(folder / "fit.json")
    eta = np.column_stack([*fit.predict(DATA, kind="eta").values()])
    np.testing.assert_allclose(predicted(folder, "--kind=eta"), eta)
    return fit


def through_sklearn(case, folder):
    if case.verb == "infer":
        pytest.skip("an estimator predicts, so it has no reason to set rows aside for intervals")
    options, vectors = dict(case.options), case.vectors(case.data)
    for name in options.keys() & {"weights", "repeats"}:
        options["weighting"], vectors["sample_weight"] = name, vectors.pop(name)
    options = {{"alpha": "false_rate"}.get(k, k): v for k, v in options.items() if k not in PER_ROW}
    if case.verb == "fit":
        estimator = L20Regressor(case.declared, **options)
    else:
        estimator = L20RegressorCV(case.declared, average=case.average, **options)
    return estimator.fit(case.data[NAMES], case.data[case.y], **vectors).fit_


def through_saving(case, folder):
    fit, new = case.chosen(case.on_arrays()), GAPS[NAMES].to_numpy() if case is CASES["fill"] else X
    fit.save(folder / "fit.json")
    loaded = l20.load(folder / "fit.json")
    np.testing.assert_equal(loaded.predict(new[:12]), fit.predict(new[:12]))
    assert loaded.summary() == fit.summary()
    return loaded


INTERFACES = {
    "Model": lambda case, _: case.on_model(),
    "TOML": through_toml,
    "command": through_command,
    "sklearn": through_sklearn,
    "Dask": lambda case, _: case.on_arrays(lambda X: da.from_array(X, (70, 5))),
    "sparse": lambda case, _: case.on_arrays(sparse.csr_array),
    "saved": through_saving,
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", CASES)
def test_each_interface_gives_the_fit_of_arrays(name, interface, tmp_path):
    found = CASES[name].chosen(INTERFACES[interface](CASES[name], tmp_path))
    np.testing.assert_allclose(facts(found), facts(expected(name)), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("interface", INTERFACES)
def test_each_interface_gives_curves_limits_and_comparisons(interface, tmp_path):
    case, times = replace(CASES["event"], options={"k": len(NAMES)}), [0.5, 2]
    fits = [INTERFACES[interface](case, tmp_path), case.on_arrays()]
    null = case.on_arrays(k=0)

    def results(fit):
        new = X if fit.names is None else DATA[NAMES]
        own = fit["time"] if isinstance(fit, l20.ModelFit) else fit
        table = l20.compare(null, fit).select_dtypes("number")
        return own.survival(new, times), *own.predict_interval(new, 0.9), own.covariance[0], table

    for found, wanted in zip(*map(results, fits), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-8)
    if interface == "command":
        written = predicted(tmp_path, "--intervals=0.9", "--survival=0.5,2").to_numpy()
        survival, *limits = results(fits[1])[:3]
        np.testing.assert_allclose(written[:, 1:], np.column_stack([*limits, survival]), rtol=1e-5)


def test_a_constant_has_its_own_predictor_in_a_model_a_file_and_the_command(tmp_path):
    called = families.gaussian(l20.sparse(NAMES), variance=l20.dense("w"))
    model, record = l20.Model(called.observe("y")), specification(Case())
    record["observe"][0]["predictors"] = {"variance": {"dense": "w"}}
    (file := tmp_path / "model.toml").write_text(tomli_w.dumps(record))
    assert l20.Model.load(file) == model
    DATA.to_csv(data := tmp_path / "data.csv", index=False)
    words = "--response=y", "--family=gaussian", "--predictor=variance=w", "--sparse"
    command("fit", data, *words, "+".join(NAMES), "--save", tmp_path / "fit.json")
    fit = model.fit(DATA)
    assert "w" in set(fit.to_frame().term)
    np.testing.assert_allclose(facts(l20.load(tmp_path / "fit.json")), facts(fit), atol=1e-8)


def test_effort_reaches_the_search_from_the_command_and_the_estimators(tmp_path, capsys):
    DATA.to_csv(file := tmp_path / "data.csv", index=False)
    assert main(["fit", str(file), "--response=y", "--family=gaussian", "--effort=-1"]) == 1
    assert "effort must" in capsys.readouterr().err
    for kind in L20Regressor, L20RegressorCV:
        with pytest.raises(ValueError, match="effort must"):
            kind(effort=-1).fit(DATA[NAMES], DATA.y)


def outcome(result):
    """The numbers of what any of the five functions returns."""
    if isinstance(result, l20.Stability):
        return np.asarray(result.frequencies)
    if isinstance(result, l20.Path):
        return np.concatenate([facts(result[-1]), facts(result.best("ebic"))])
    if isinstance(result, l20.CrossValidation):
        return np.concatenate([result.scores.ravel(), facts(result.average())])
    return facts(result)


VERBS = {
    "fit": {},
    "path": {"k_max": 4},
    "cross_validate": {"k_max": 4, "folds": 3},
    "stability": {"subsamples": 12},
    "infer": {},
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("name", OPTIONS)
def test_no_option_is_ignored(name, verb):
    options = OPTIONS[name] | VERBS[verb]
    if "k_max" in options:
        options.pop("penalty", None)
    case = Case(options, verb=verb)
    if "k_max" in options and name in ("fdr", "alpha"):
        for fitting in Case.on_arrays, Case.on_model:
            with pytest.raises(ValueError, match=name):
                fitting(case)
        return
    found, plain = outcome(case.on_arrays()), outcome(Case(VERBS[verb], verb=verb).on_arrays())
    assert found.shape != plain.shape or not np.allclose(found, plain, equal_nan=True)
    np.testing.assert_allclose(outcome(case.on_model()), found, rtol=1e-6)


@pytest.mark.parametrize("verb", ["path", "cross_validate", "stability", "infer"])
@pytest.mark.parametrize("name", ["event", "cox", "ordinal"])
def test_likelihoods_serve_every_way_of_fitting(name, verb):
    case = replace(LIKELIHOODS[name], options=VERBS[verb], verb=verb)
    np.testing.assert_allclose(outcome(case.on_model()), outcome(case.on_arrays()), rtol=1e-6)


@pytest.mark.parametrize("fitting", [Case.on_arrays, Case.on_model])
@pytest.mark.parametrize(
    ("case", "message"),
    [
        *((Case({"ridge": "auto"}, verb=v), "cross_validate") for v in VERBS if "cross" not in v),
        *((Case({"effort": -1}, verb=verb), "effort must") for verb in VERBS),
        (Case({"effort": 2, "solver": "iiht", "k": 1}), "effort"),
        (Case({"fdr": 0.1, "k": 1}), "both set the size"),
        (Case({"bounds": (1, None)}), "at most 0"),
        (Case(family="ordinal", y="grade", event="dead"), "censor|event"),
        (Case(family="binomial.given(trials=9)", y="cured", event="dead"), "= 9 has an event of 0"),
        (replace(CASES["multivariate_gaussian"], options={"ridge": 1}), "ridge"),
        (replace(CASES["multivariate_gaussian"], options=OPTIONS["scad"]), 'need solver="swap"'),
        (replace(CASES["multinomial_counts"], options=OPTIONS["bounds"]), "bounds mean nothing"),
        (replace(CASES["loss"], event="dead"), "event needs a density"),
        (replace(CASES["von_mises_fisher"], event="dead"), "event needs a family on a line"),
    ],
)
def test_what_cannot_work_is_an_error(case, message, fitting):
    with pytest.raises(ValueError, match=message):
        fitting(case)
