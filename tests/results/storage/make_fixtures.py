"""Write the fixtures of the current format: `python tests/results/storage/make_fixtures.py`.

Run this once for each new format version. The files of a released version are kept for good, and
never written again: they stand for the fits that users have saved.
"""

import json
from pathlib import Path

import numpy as np

import l20dsl as l20
from l20dsl import families
from l20dsl.results.storage.entries import plain
from l20dsl.results.storage.writing import VERSION


def main():
    folder = Path(__file__).parent / f"format{VERSION}"
    folder.mkdir(exist_ok=True)
    rng, n = np.random.default_rng(0), 120
    data = {name: rng.normal(size=n) for name in ("a", "b", "c", "fat (%)")}
    data |= {"site": rng.choice(["north", "None", "south"], n), "size": rng.integers(5, 20, n)}
    eta = np.sin(2 * data["a"]) + (data["site"] == "south")
    outcomes = {
        "stay": 1 + rng.poisson(np.exp(eta) * data["size"] / 10),
        "cured": rng.binomial(data["size"], 1 / (1 + np.exp(-eta))),
        "died": np.where(rng.logistic(size=n) < data["b"], "yes", "no"),
        "ward": np.array(["x", "y", "z"])[np.digitize(rng.logistic(size=n) + data["c"], [-1, 1])],
    }
    truncated = l20.Family(
        "truncated",
        support=l20.integers(1, l20.inf),
        h="1/factorial(y)",
        T="y",
        phi="log(exp(exp(theta)) - 1)",
    )
    terms = l20.sparse("bs(a, df=5) + site + `fat (%)`")
    model = l20.Model(
        truncated(terms + l20.offset("log(size)")).observe("stay"),
        families.binomial.given(trials="size")(terms).observe("cured"),
        families.bernoulli(l20.dense("poly(b, 2) + scale(c):site")).observe("died"),
        families.multinomial(l20.dense("cr(c, df=2)")).observe("ward"),
    )
    model.save(folder / "model.toml")
    model_fit = model.fit(data | outcomes, k=2)
    model_fit.save(folder / "model.json")

    numbers = {name: data[name] for name in "abc"}
    Y = np.column_stack([eta, data["b"]]) + rng.normal(size=(n, 2))
    array_fit = l20.fit(numbers, Y, families.gaussian, k=2)
    array_fit.save(folder / "arrays.json")

    new = {name: values[:5] for name, values in data.items()}
    expected = {"data": new, "model": model_fit.predict(new), "arrays": array_fit.predict(new)}
    expected |= {
        "covariance": array_fit.covariance,
        "lower": array_fit.intervals(naive=True)["lower"].to_numpy(),
    }
    for name, fit in ("model", model_fit), ("arrays", array_fit):
        (folder / f"{name}.txt").write_text(fit.summary() + "\n", encoding="utf-8")
    (folder / "expected.json").write_text(json.dumps(plain(expected), indent=1) + "\n")


if __name__ == "__main__":
    main()
