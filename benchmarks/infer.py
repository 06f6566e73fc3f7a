"""The share of false rows under `fdr=0.1`, and the coverage of 95% intervals after `infer`.

    python benchmarks/infer.py [fdr] [coverage] [--draws 1000] [--first 100] [--only TEXT]

Seeds below 100 were used to build both.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from functools import partial

import messy
import numpy as np
from messy import Case
from numpy.random import Generator

import l20dsl as l20
from l20dsl import families


def weak(kind: str, rho: float, family: str, rows: int, effect: float, rng: Generator) -> Case:
    """1,000 × 1,000, where neighbouring columns correlate by rho."""
    X = messy.columns(kind, rng, 1000, 1000)
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    for j in range(1, 1000 if rho else 0):
        X[j] = rho * X[j - 1] + np.sqrt(1 - rho**2) * X[j]
    X, support = X.T, np.sort(rng.choice(1000, rows, replace=False))
    eta = X[:, support] @ rng.choice([-effect, effect], rows)
    y = eta + rng.normal(size=1000) if family == "gaussian" else eta + rng.logistic(size=1000) > 0
    return Case(X, y, family, tuple(support))


WEAK: dict[str, Callable[[Generator], Case]] = {
    "independent": partial(weak, "normal", 0, "gaussian", 40, 0.125),
    "correlated 0.5": partial(weak, "normal", 0.5, "gaussian", 40, 0.125),
    "correlated 0.7": partial(weak, "normal", 0.7, "gaussian", 40, 0.125),
    "correlated 0.9": partial(weak, "normal", 0.9, "gaussian", 40, 0.125),
    "skewed": partial(weak, "skewed", 0, "gaussian", 40, 0.125),
    "logistic": partial(weak, "normal", 0, "bernoulli", 40, 0.33),
    "five rows": partial(weak, "normal", 0, "gaussian", 5, 0.125),
    "noise": partial(weak, "normal", 0, "gaussian", 0, 0.0),
}


def discoveries(draw: Callable[[Generator], Case], seeds: range) -> str:
    """Return the mean share of false rows, and the true rows found with `fdr` and by default."""
    counts = []
    for seed in seeds:
        case = draw(np.random.default_rng(seed))
        fit = partial(l20.fit, case.X, case.Y, getattr(families, case.family))
        chosen, default = (np.isin(fit(**o).support, case.support) for o in ({"fdr": 0.1}, {}))
        counts.append(((~chosen).sum() / max(len(chosen), 1), chosen.sum(), default.sum()))
    return "{:6.1%} false; {:4.1f} true rows, to the default's {:4.1f}".format(*np.mean(counts, 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["fdr", "coverage"])
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    warnings.simplefilter("ignore", l20.SeparationWarning)
    seeds = range(given.first, given.first + given.draws)
    for part in given.parts:
        problems, measure = (WEAK, discoveries) if part == "fdr" else (SELECTED, coverage)
        for name in (name for name in problems if given.only in name):
            print(f"{name:36}", measure(problems[name], seeds), flush=True)
