"""Measure what is chosen: the known best subsets, fresh ones, and the default size's errors.

python benchmarks/quality.py [known] [fresh] [size]
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable

import numpy as np
import real_tables
import workloads
from timing import median_time

import l20dsl as l20
from l20dsl import families

FIRST_SEED = 1000
FRESH = {"ldpe": range(1, 9), "tecator": (1, 2, 3), "yeast": (2, 3), "cookie": (1, 2)}
FRESH |= {"wine": (1, 2), "spider": (2, 3), "nmes1988": (2, 3), "emotions": (2, 3)}


def known() -> None:
    print("\nthe enumerated best subsets: found alone, found on a path, and the slowest fit")
    for name, records in real_tables.records("best_subsets").items():
        data = real_tables.regression(name, least_squares=True)
        path, alone, on_path, slowest = l20.path(*data, k_max=max(map(int, records))), 0, 0, 0.0
        for k, record in records.items():
            seconds, fit = median_time(lambda data=data, k=k: l20.fit(*data, k=int(k)), 0.1)
            alone += set(fit.selected) == set(record["columns"])
            on_path += set(path[int(k)].selected) == set(record["columns"])
            slowest = max(slowest, seconds)
        print(f"{name:10} {alone}/{len(records)} {on_path}/{len(records)} {1e3 * slowest:6.1f} ms")


def fresh(draws: int = 10) -> None:
    print("\nrow subsamples: fits that equal the proven optimum, and the worst excess loss")
    for name in (name for name in real_tables.records("manifest") if name in FRESH):
        X, Y, family = real_tables.regression(name, least_squares=True)
        excesses = []
        for seed in range(FIRST_SEED, FIRST_SEED + draws):
            rows = np.random.default_rng(seed).permutation(len(X))[: min(len(X) * 3 // 4, 500)]
            floor = Y[rows].size * np.log(2 * np.pi) / 2 if family.name == "gaussian" else 0
            for k in FRESH[name]:
                data = X.iloc[rows], Y[rows], family
                if (best := l20.fit(*data, k=k, solver="exact")).optimal:
                    excess = l20.fit(*data, k=k).objective - best.objective
                    excesses.append(excess / (best.objective - floor))
        matched = sum(excess < 1e-9 for excess in excesses)
        print(f"{name:10} {matched}/{len(excesses)} {abs(max(excesses)):.2%}", flush=True)


def size(draws: int = 100) -> None:
    def show(label: str, successes: Iterable[bool]) -> None:
        outcomes = list(successes)
        print(f"{label:34} {sum(outcomes)}/{len(outcomes)}", flush=True)

    def chosen(problem: workloads.Problem) -> np.ndarray:
        return l20.fit(problem.X, problem.Y, getattr(families, problem.family)).support

    seeds = range(FIRST_SEED, FIRST_SEED + draws)
    print("\nthe default size: exactly the true rows")
    for name in (name for name in workloads.SHAPES if "correlated" not in name):
        problems = (workloads.make(name, seed) for seed in seeds[: draws // 5])
        show(name, (np.array_equal(chosen(problem), problem.support) for problem in problems))
    print("\nthe default size: nothing, when there is nothing to find")
    for family in ("gaussian", "bernoulli", "poisson", "multinomial"):
        for n, p in (30, 1000), (300, 300):
            problems = (workloads.draw(family, n, p, 3, 0, 0.5, 1.0, seed) for seed in seeds)
            show(f"{family}, n = {n}, p = {p}", (not len(chosen(noise)) for noise in problems))
    for name, entry in real_tables.records("manifest").items():
        if "weights" not in entry:
            X, Y, family = real_tables.regression(name)
            shuffled = (np.random.default_rng(seed).permutation(X.to_numpy()) for seed in seeds)
            show(f"{name}, X's rows permuted", (l20.fit(x, Y, family).k == 0 for x in shuffled))


if __name__ == "__main__":
    warnings.simplefilter("ignore", l20.SeparationWarning)
    parts = {"known": known, "fresh": fresh, "size": size}
    for part in sys.argv[1:] or parts:
        parts[part]()
