"""The share of false rows under `fdr=0.1`, and the coverage of 95% intervals after `infer`.

    python benchmarks/infer.py [fdr] [coverage] [--draws 1000] [--first 100] [--only TEXT]

Seeds below 100 were used to build both.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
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
    "correlated 0.8": partial(weak, "normal", 0.8, "gaussian", 40, 0.125),
    "correlated 0.9": partial(weak, "normal", 0.9, "gaussian", 40, 0.125),
    "skewed": partial(weak, "skewed", 0, "gaussian", 40, 0.125),
    "logistic": partial(weak, "normal", 0, "bernoulli", 40, 0.33),
    "five rows": partial(weak, "normal", 0, "gaussian", 5, 0.125),
    "noise": partial(weak, "normal", 0, "gaussian", 0, 0.0),
}


def discoveries(draw: Callable[[Generator], Case], seeds: range) -> tuple[float, ...]:
    """Return the mean share of false rows, and the true rows found with `fdr` and by default."""
    counts = []
    for seed in seeds:
        case = draw(np.random.default_rng(seed))
        fit = partial(l20.fit, case.X, case.Y, getattr(families, case.family))
        chosen, default = (np.isin(fit(**o).support, case.support) for o in ({"fdr": 0.1}, {}))
        counts.append(((~chosen).sum() / max(len(chosen), 1), chosen.sum(), default.sum()))
    return tuple(np.mean(counts, axis=0))


def _wide(family: str, effect: float, options: dict, seed: int) -> tuple[Case, np.ndarray]:
    """Independent columns, so a Gaussian's best approximation has the true coefficients."""
    rng, truth = np.random.default_rng(seed), np.repeat([effect, 0], [5, 295])
    X = rng.normal(size=(100, 300))
    y = X @ truth + rng.normal(size=100) if family == "gaussian" else rng.random(100) < 0.5
    return Case(X, y, family, (), options), truth


def _messy(name: str, signal: bool, seed: int) -> tuple[Case, np.ndarray]:
    """Two rows more than are true. A target that is not known is NaN."""
    case, noise = (messy.SIZE[name](np.random.default_rng(seed), signal=s) for s in (signal, False))
    truth = np.zeros((case.X.shape[1], case.Y.size // len(case.Y)))
    truth[list(case.support)] = np.nan
    if signal and case.family == "gaussian":
        truth[0] = np.polyfit(case.X[:, 0], case.Y - noise.Y, 1)[0]
    elif signal and case.family == "poisson":
        truth[:3, 0] = 1.8, -2, 1.4
    elif case.family == "beta":
        truth = np.zeros((len(truth), 2))
        truth[0, 0] = 3 * signal
    return replace(case, options=case.options | {"k": len(case.support) + 2}), truth


SELECTED: dict[str, Callable[[int], tuple[Case, np.ndarray]]] = {
    "noise, 100 x 300": partial(_wide, "gaussian", 0, {"k": 3}),
    "binary noise, 100 x 300": partial(_wide, "bernoulli", 0, {"k": 3}),
    "weak rows, k given": partial(_wide, "gaussian", 0.3, {"k": 5}),
    "weak rows, default size": partial(_wide, "gaussian", 0.7, {}),
    **{
        f"{name}, {'signal' if signal else 'noise'}": partial(_messy, name, signal)
        for name in messy.SIZE
        for signal in (False, True)
    },
}


def coverage(draw: Callable[[int], tuple[Case, np.ndarray]], seeds: range) -> tuple[float, ...]:
    """Return how often the selected rows' intervals hold their targets, and their median width."""
    covered, widths = [], []
    for seed in seeds:
        case, truth = draw(seed)
        fit = l20.infer(case.X, case.Y, getattr(families, case.family), seed=seed, **case.options)
        if not set(case.support) <= set(fit.support):
            continue  # the other rows' targets are then not known
        table = fit.intervals()
        for j in fit.support:
            ends = table.loc[table["term"] == f"x{j}", ["lower", "upper"]].to_numpy().T
            if np.isfinite(truth[j]).all():
                covered += ((ends[0] <= truth[j]) & (truth[j] <= ends[1])).tolist()
                widths += (ends[1] - ends[0]).tolist()
    return np.mean(covered), len(covered), np.median(widths)


PARTS = {
    "fdr": (WEAK, discoveries, "{:6.1%} false; {:4.1f} true rows, to the default's {:4.1f}"),
    "coverage": (SELECTED, coverage, "{:6.1%} of {}; median width {:.3g}"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    warnings.simplefilter("ignore", l20.SeparationWarning)
    seeds = range(given.first, given.first + given.draws)
    for part in given.parts:
        problems, measure, text = PARTS[part]
        for name in (name for name in problems if given.only in name):
            print(f"{name:40}", text.format(*measure(problems[name], seeds)), flush=True)
