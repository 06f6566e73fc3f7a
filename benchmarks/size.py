"""How often the default size selects nothing on noise, and exactly the true rows on a signal.

    python benchmarks/size.py [messy] [variants] [tables] [--draws 100] [--first 100] [--only TEXT]

Seeds below 100 were used to build the rule.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterable
from functools import partial

import messy
import numpy as np
import pandas as pd
import real_tables
from messy import Case, columns
from numpy.random import Generator

import l20dsl as l20
from l20dsl import families

NOISE: dict[str, Callable] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "t3": lambda rng, shape: rng.standard_t(3, shape) / 3**0.5,
    "lognormal": lambda rng, shape: rng.lognormal(size=shape) / 2.16,
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "mostly zero": lambda rng, shape: (rng.random(shape) < 0.1) * rng.gamma(4, 0.7, shape),
}


def _predictor(X: np.ndarray, rows: int, effect: float) -> np.ndarray:
    first = X[:, :rows]
    return effect * ((first - first.mean(0)) / np.maximum(first.std(0), 1e-12)).sum(axis=1)


def _additive(kind, noise, n, p, q, rows, effect, rng: Generator, signal: bool) -> Case:
    X = columns(kind, rng, n, p)
    Y = NOISE[noise](rng, (n, q)) + _predictor(X, rows, effect * signal)[:, None]
    return Case(X, Y, "gaussian", tuple(range(rows * signal)))


def _family(family: str, kind: str, effect: float, rng: Generator, signal: bool) -> Case:
    X = columns(kind, rng, 600, 400)
    mean = np.exp(_predictor(X, 2, effect * signal).clip(-4, 4))
    draw = {
        "bernoulli": lambda: rng.random(600) < mean / (mean + 9),
        "poisson": lambda: rng.poisson(mean * rng.gamma(1, 1, 600)),
        "negative_binomial": lambda: rng.negative_binomial(1, 1 / (1 + 2 * mean)),
        "gamma": lambda: mean * rng.lognormal(size=600),
        "multinomial": lambda: (rng.gumbel(size=(3, 600)) + np.outer([0, 1, -1], np.log(mean))
                                - [[0], [2], [0]]).argmax(axis=0),
    }  # fmt: skip
    return Case(X, draw[family](), family, (0, 1) * signal)


def _groups(kind: str, rng: Generator, signal: bool) -> Case:
    groups = np.repeat(np.arange(120), np.tile([3, 1, 6], 40))
    X = columns(kind, rng, 400, len(groups))
    y = NOISE["lognormal"](rng, 400) + _predictor(X, 4, 0.6 * signal)
    return Case(X, y, "gaussian", (0, 1, 2, 3) * signal, {"groups": groups})


def _outliers(rng: Generator, signal: bool) -> Case:
    X, noise = rng.normal(size=(150, 400)), rng.normal(size=150)
    X[:3], noise[:3] = 4 * X[:3], [5, -6, 5]
    return Case(X, noise + _predictor(X, 1, 2.0 * signal), "gaussian", (0,) * signal)


def _wild_residual(rng: Generator, signal: bool) -> Case:
    """One error is 25 standard deviations, and the columns are sparse and skewed."""
    X, noise = (rng.random((700, 400)) < 0.06) * rng.gamma(1.5, 1, (700, 400)), rng.normal(size=700)
    noise[0] = 25
    return Case(X, noise + _predictor(X, 3, 0.6 * signal), "gaussian", (0, 1, 2) * signal)


def _spread(rng: Generator, signal: bool) -> Case:
    """Documents differ in length, which scales every word's count and the noise alike."""
    length = rng.lognormal(0, 0.6, (500, 1))
    X = rng.normal(size=(500, 400)) * length
    y = length[:, 0] * rng.normal(size=500) + _predictor(X, 2, 1.5 * signal)
    return Case(X, y, "gaussian", (0, 1) * signal)


def _weighted(kind: str, rng: Generator, signal: bool) -> Case:
    X, weights = columns(kind, rng, 800, 300), rng.lognormal(0, 1, 800)
    y = rng.poisson(np.exp(_predictor(X, 2, 0.4 * signal).clip(-4, 3)))
    return Case(X, y, "poisson", (0, 1) * signal, {"weights": weights})


def _clustered(family, kind, count, spread, rows, effect, rng: Generator, signal: bool) -> Case:
    """Half of the columns are constant within a cluster. Sizes are lognormal, with this spread."""
    labels = np.repeat(np.arange(count), np.ceil(6 * rng.lognormal(0, spread, count)).astype(int))
    X = columns(kind, rng, len(labels), 200)
    X[:, ::2] = columns(kind, rng, count, 100)[labels]
    eta = rng.normal(size=count)[labels] + _predictor(X, rows, effect * signal)
    y = eta + rng.normal(size=len(eta))
    if family != "gaussian":
        y = rng.poisson(np.exp(eta / 2)) if family == "poisson" else y > 0
    return Case(X, y, family, tuple(range(rows * signal)), {"clusters": labels})


def _steep(n: int, p: int, q: int, slopes: list[float], rng: Generator, signal: bool) -> Case:
    X, k = rng.normal(size=(n, p)), len(slopes)
    eta = (X[:, :k] if signal else rng.normal(size=(n, k))) @ (
        np.c_[slopes] * rng.choice([-1, 1], (k, q))
    )
    return Case(X, rng.poisson(np.exp(eta)), "poisson", tuple(range(k * signal)))


VARIANTS: dict[str, Callable[..., Case]] = {
    "rare, t3, five rows": partial(_additive, "rare", "t3", 600, 500, 1, 5, 0.8),
    "rare, exponential, n = 200": partial(_additive, "rare", "exponential", 200, 500, 1, 1, 1.5),
    "rare, mostly zero": partial(_additive, "rare", "mostly zero", 500, 1000, 1, 2, 1.0),
    "rare, six lognormal responses": partial(_additive, "rare", "lognormal", 500, 500, 6, 3, 0.6),
    "words, lognormal, three rows": partial(_additive, "words", "lognormal", 1000, 300, 2, 3, 0.5),
    "skewed, normal, n = 60": partial(_additive, "skewed", "normal", 60, 300, 1, 2, 1.5),
    "skewed, normal, six rows": partial(_additive, "skewed", "normal", 150, 500, 1, 6, 1.0),
    "words, normal, 15 rows": partial(_additive, "words", "normal", 400, 500, 3, 15, 0.5),
    "skewed, t3, n = 3,000": partial(_additive, "skewed", "t3", 3000, 100, 1, 4, 0.2),
    "normal, lognormal": partial(_additive, "normal", "lognormal", 200, 500, 1, 3, 0.8),
    "rare, few cases": partial(_family, "bernoulli", "rare", 0.7),
    "words, overdispersed Poisson": partial(_family, "poisson", "words", 0.5),
    "rare, negative binomial": partial(_family, "negative_binomial", "rare", 0.5),
    "skewed, gamma with a lognormal y": partial(_family, "gamma", "skewed", 0.5),
    "skewed, multinomial": partial(_family, "multinomial", "skewed", 1.0),
    "groups of rare columns": partial(_groups, "rare"),
    "groups of skewed columns": partial(_groups, "skewed"),
    "three outlying rows": _outliers,
    "sparse columns, one wild residual": _wild_residual,
    "rows of unequal spread": _spread,
    "wide weights": partial(_weighted, "normal"),
    "wide weights, words": partial(_weighted, "words"),
    "15 clusters": partial(_clustered, "gaussian", "normal", 15, 0.2, 1, 3.0),
    "40 unequal clusters": partial(_clustered, "gaussian", "normal", 40, 1.0, 2, 2.0),
    "80 clusters, skewed columns": partial(_clustered, "gaussian", "skewed", 80, 0.5, 3, 1.5),
    "150 clusters, rare columns": partial(_clustered, "gaussian", "rare", 150, 0.3, 0, 0.0),
    "60 clusters, binary": partial(_clustered, "bernoulli", "normal", 60, 0.5, 2, 1.5),
    "60 clusters, counts": partial(_clustered, "poisson", "normal", 60, 0.5, 2, 1.5),
    "steep, five rows": partial(_steep, 300, 200, 1, [1.5, 1.5, 1.2, 1.0, 0.5]),
    "steep, two rows, n = 100": partial(_steep, 100, 500, 1, [2.5, 2.0]),
    "steep, three responses": partial(_steep, 200, 100, 3, [2.0, 1.5, 1.0]),
}


def _permuted(name: str, rng: Generator, signal: bool) -> Case:
    X, Y, family = real_tables.regression(name)
    return Case(rng.permutation(X.to_numpy()), Y, family.name, ())


def _nhanes(rng: Generator, signal: bool) -> Case:
    table = pd.read_csv(real_tables.DATA / "nhanes2.csv").dropna(subset="highbp")
    options = {"weights": table["finalwgt"], "clusters": table["psu"]}
    return Case(rng.normal(size=(len(table), 50)), table["highbp"], "bernoulli", (), options)


def _epil(rng: Generator, signal: bool) -> Case:
    table = pd.read_csv(real_tables.DATA / "epil.csv")
    X = rng.normal(size=(table["subject"].max() + 1, 100))[table["subject"]]
    return Case(X, table["y"], "poisson", (), {"clusters": table["subject"]})


def tables() -> dict[str, Callable[..., Case]]:
    """Real responses, with candidates that are unrelated to them."""
    names = (n for n, entry in real_tables.records("manifest").items() if "weights" not in entry)
    found = {f"{name}, X's rows permuted": partial(_permuted, name) for name in names}
    return found | {"nhanes2, noise columns": _nhanes, "epil, noise for each subject": _epil}


def rate(draw: Callable[..., Case], signal: bool, seeds: Iterable[int]) -> float:
    """Return the share of draws in which the default fit has exactly the true rows."""
    hits = []
    for seed in seeds:
        case = draw(np.random.default_rng(seed), signal=signal)
        fit = l20.fit(case.X, case.Y, getattr(families, case.family), **case.options)
        hits.append(tuple(fit.support) == case.support)
    return float(np.mean(hits))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["messy", "variants", "tables"])
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    warnings.simplefilter("ignore", l20.SeparationWarning)
    seeds = range(given.first, given.first + given.draws)
    print(f"{'':40} noise: nothing   signal: the true rows")
    for part in given.parts:
        problems = tables() if part == "tables" else messy.SIZE if part == "messy" else VARIANTS
        for name in (name for name in problems if given.only in name):
            signals = [False] if part == "tables" else [False, True]
            rates = (f"{rate(problems[name], signal, seeds):14.0%}" for signal in signals)
            print(f"{name:40}", *rates, flush=True)
