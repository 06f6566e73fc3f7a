"""Every feature through every interface: the fit that arrays give, or an error that says why."""

import json
from dataclasses import dataclass, field, replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tomli_w
from scipy import sparse

import l20dsl as l20
from l20dsl.command.main import main
from l20dsl.model.specification import find_family
from l20dsl.sklearn import L20Regressor, L20RegressorCV

NAMES, PER_ROW = list("abcdefgh"), ("weights", "repeats", "clusters")


def table():
    rng, n = np.random.default_rng(3), 120
    data = pd.DataFrame(rng.normal(size=(n, len(NAMES))), columns=NAMES)
    data["b"] += data.a
    data["y"] = y = 2 * data.a - data.b + 0.25 * data.c + 0.22 * data.d + rng.normal(size=n)
    return data.assign(
        floored=y.clip(lower=0),
        grade=np.digitize(y, [-1, 0, 1]),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + data.a / 2))) * (rng.random(n) < 0.7),
        time=np.exp(y / 2),
        dead=1 * (rng.random(n) < 0.7),
        w=rng.uniform(0.2, 3, n),
        copies=rng.integers(0, 4, n),
        ward=np.arange(n) // 3,
    )


DATA = table()
GAPS = DATA.assign(a=DATA.a.mask(DATA.index % 11 == 0), y=DATA.y.mask(DATA.index % 13 == 1))


@dataclass
class Case:
    options: dict = field(default_factory=dict)
    family: str = "gaussian"
    y: str = "y"
    event: str | None = None
    verb: str = "fit"

    @property
    def data(self):
        return GAPS if "missing" in self.options else DATA

    @property
    def declared(self):
        return find_family(self.family, {})

    @property
    def vectors(self):
        columns = {name: self.options.get(name) for name in PER_ROW} | {"event": self.event}
        return {name: self.data[column].to_numpy() for name, column in columns.items() if column}


OPTIONS = {
    "weights": {"weights": "w"},
    "repeats": {"repeats": "copies"},
    "clusters": {"clusters": "ward"},
    "drop": {"missing": "drop"},
    "fill": {"missing": "fill"},
    "bounds": {"bounds": (0, None)},
    "ridge": {"ridge": 30.0},
    "fdr": {"fdr": 0.6},
    **{name: {"solver": name, "penalty": 20.0} for name in ("linf1", "scad", "mcp")},
}
LIKELIHOODS = {
    "logpdf": Case(family="student_t.sharing(df)"),
    "loss": Case(family="huber"),
    "modelling": Case(family="gaussian.modelling(variance)"),
    "truncated": Case(family="gaussian.truncated(lo=0)", y="time"),
    "censored": Case(family="gaussian.censored(lo=0)", y="floored"),
    "inflated": Case(family="poisson.inflated(0)", y="count"),
    "hurdle": Case(family="poisson.hurdle()", y="count"),
    "event": Case(family="weibull", y="time", event="dead"),
    "cox": Case(family="cox", y="time", event="dead"),
    "ordinal": Case(family="ordinal", y="grade"),
}
CASES = {
    **{name: Case(options) for name, options in OPTIONS.items()},
    **LIKELIHOODS,
    "cox with everything": replace(
        LIKELIHOODS["cox"], options={"weights": "w", "clusters": "ward", "missing": "fill"}
    ),
    "effort": Case({"effort": 0.0}),
    "auto": Case({"ridge": "auto"}, verb="cross_validate"),
    "infer": Case({"clusters": "ward"}, verb="infer"),
}


def chosen(result):
    return result.best() if isinstance(result, l20.CrossValidation) else result


def facts(fit):
    """What any change to the likelihood, the selection or the sampling would move."""
    fit = chosen(fit)
    (own,) = fit.by_response() if isinstance(fit, l20.ModelFit) else [fit]
    return np.r_[fit.loglik, own.intercept, own.rows.ravel(), own.part.uncertainty.stderr.ravel()]


def on_arrays(case, container=np.asarray):
    X, y = container(case.data[NAMES].to_numpy()), case.data[case.y].to_numpy()
    return getattr(l20, case.verb)(X, y, case.declared, **case.options | case.vectors)


def on_model(case):
    model = l20.Model(case.declared(l20.sparse(NAMES)).observe(case.y, event=case.event))
    return getattr(model, case.verb)(case.data, **case.options)


def through_toml(case, folder):
    held = {name: v for name, v in case.options.items() if name in (*PER_ROW, "missing")}
    observed = {"responses": case.y, "family": case.family, "sparse": True}
    observed |= {"event": case.event} if case.event else {}
    text = tomli_w.dumps({**held, "sparse": NAMES, "observe": [observed]})
    (file := folder / "model.toml").write_text(text)
    l20.Model.load(file).save(file)
    others = {name: value for name, value in case.options.items() if name not in held}
    return facts(getattr(l20.Model.load(file), case.verb)(case.data, **others))


def through_command(case, folder):
    case.data.to_csv(file := folder / "data.csv", index=False)
    options = {"response": case.y, "family": case.family, "event": case.event, **case.options}
    options["lower"], options["upper"] = options.pop("bounds", (None, None))
    options |= {"sparse": "+".join(NAMES), "save": folder / "fit.json"}
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    words += {"cross_validate": ["--cv"], "infer": ["--infer"]}.get(case.verb, [])
    assert main(["fit", str(file), *words]) == 0
    output = folder / "predicted.json"
    DATA.to_parquet(file := folder / "new.parquet")
    words = [str(folder / "fit.json"), str(file), "--json", "--kind=eta", f"--output={output}"]
    assert main(["predict", *words]) == 0
    eta = np.transpose([*json.loads(output.read_text()).values()])
    expected = chosen(on_arrays(case)).predict(DATA[NAMES].to_numpy(), kind="eta")
    np.testing.assert_allclose(eta.ravel(), expected.ravel(), atol=1e-5)
    return facts(l20.load(folder / "fit.json"))


def through_sklearn(case, folder):
    if case.verb == "infer":
        pytest.skip("an estimator has no intervals")
    options, vectors = dict(case.options), case.vectors
    for name in options.keys() & {"weights", "repeats"}:
        options["weighting"], vectors["sample_weight"] = name, vectors.pop(name)
    kind = L20Regressor if case.verb == "fit" else L20RegressorCV
    estimator = kind(case.family, **{k: v for k, v in options.items() if k not in PER_ROW})
    return facts(estimator.fit(case.data[NAMES], case.data[case.y], **vectors).fit_)


def through_saving(case, folder):
    fit, X = chosen(on_arrays(case)), (GAPS if case is CASES["fill"] else DATA)[NAMES].to_numpy()
    fit.save(folder / "fit.json")
    loaded = l20.load(folder / "fit.json")
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    assert loaded.summary() == fit.summary()
    return facts(loaded)


INTERFACES = {
    "Model": lambda case, _: facts(on_model(case)),
    "TOML": through_toml,
    "command": through_command,
    "sklearn": through_sklearn,
    "Dask": lambda case, _: facts(on_arrays(case, lambda X: da.from_array(X, (70, 5)))),
    "sparse": lambda case, _: facts(on_arrays(case, sparse.csr_array)),
    "saved": through_saving,
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("name", CASES)
def test_each_interface_gives_the_fit_of_arrays(name, interface, tmp_path):
    found = INTERFACES[interface](CASES[name], tmp_path)
    np.testing.assert_allclose(found, facts(on_arrays(CASES[name])), rtol=1e-5, atol=1e-6)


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
    if "k_max" in options and name == "fdr":
        for fitting in on_arrays, on_model:
            with pytest.raises(ValueError, match="fdr"):
                fitting(case)
        return
    found, plain = outcome(on_arrays(case)), outcome(on_arrays(Case(VERBS[verb], verb=verb)))
    assert found.shape != plain.shape or not np.allclose(found, plain, equal_nan=True)
    np.testing.assert_allclose(outcome(on_model(case)), found, rtol=1e-6)


@pytest.mark.parametrize("verb", ["path", "cross_validate", "stability", "infer"])
@pytest.mark.parametrize("name", ["event", "cox", "ordinal"])
def test_likelihoods_serve_every_way_of_fitting(name, verb):
    case = replace(LIKELIHOODS[name], options=VERBS[verb], verb=verb)
    np.testing.assert_allclose(outcome(on_model(case)), outcome(on_arrays(case)), rtol=1e-6)


@pytest.mark.parametrize("fitting", [on_arrays, on_model])
@pytest.mark.parametrize(
    ("case", "message"),
    [
        *((Case({"ridge": "auto"}, verb=v), "cross_validate") for v in VERBS if "cross" not in v),
        *((Case({"effort": -1}, verb=verb), "effort must") for verb in VERBS),
        (Case({"effort": 2, "solver": "iiht", "k": 1}), "effort"),
        (Case({"fdr": 0.1, "k": 1}), "both set the size"),
        (Case({"bounds": (1, None)}), "at most 0"),
        (Case(family="ordinal", y="grade", event="dead"), "censor|event"),
    ],
)
def test_what_cannot_work_is_an_error(case, message, fitting):
    with pytest.raises(ValueError, match=message):
        fitting(case)
