"""Measure which subsets the default solver finds: known optima, fresh ones, and planted rows.

python benchmarks/quality.py [known] [fresh] [planted] [ablation]
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import messy
import numpy as np
import real_tables
import workloads
from timing import median_time

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.swap.effort import Effort
from l20dsl.engine.swap.search import Swap

FIRST_SEED = 9000
FRESH = {"ldpe": range(1, 9), "tecator": (1, 2, 3), "yeast": (2, 3), "cookie": (1, 2)}
FRESH |= {"wine": (1, 2), "spider": (2, 3), "nmes1988": (2, 3), "emotions": (2, 3)}
STAGES = {  # what switches each one off
    "passes after the first": partial(patch.object, Swap, "_rescreen", return_value=None),
    "near ties": partial(patch.object, Effort, "near_ties", return_value=0),
    "perturbations": partial(patch.object, Effort, "patience", return_value=0),
    "the real loss": partial(patch.object, Effort, "distrusts", return_value=False),
    "enumeration": partial(patch.object, Effort, "can_enumerate", return_value=False),
}


class Trial(NamedTuple):
    """A fit, and the objective that it should reach."""

    name: str
    fit: partial[l20.Fit]
    target: float

    def is_met(self) -> bool:
        return self.fit().objective <= self.target + 1e-6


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


def subsamples(draws: int) -> Iterator[Trial]:
    """Yield fits to rows of the real tables and to `messy.low_rank`, with their proven optima."""

    def proven(name: str, *data: object, k: int) -> Iterator[Trial]:
        if (best := l20.fit(*data, k=k, solver="exact")).optimal:
            yield Trial(name, partial(l20.fit, *data, k=k), best.objective)

    rngs = [partial(np.random.default_rng, FIRST_SEED + draw) for draw in range(draws)]
    for name in (name for name in real_tables.records("manifest") if name in FRESH):
        X, Y, family = real_tables.regression(name, least_squares=True)
        for rng in rngs:
            rows = rng().permutation(len(X))[: min(len(X) * 3 // 4, 500)]
            for k in FRESH[name]:
                yield from proven(name, X.iloc[rows], Y[rows], family, k=k)
    for case in (messy.low_rank(rng()) for rng in rngs):
        for k in range(2, 7):
            yield from proven("low rank", case.X, case.Y, families.gaussian, k=k)


def planted_rows(draws: int) -> Iterator[Trial]:
    """Yield fits to `messy.SEARCH` and to correlated GLMs, with the objectives of the true rows."""

    def trial(
        name: str, X: np.ndarray, Y: np.ndarray, family: str, true: list, **options: object
    ) -> Trial:
        fit = partial(l20.fit, Y=Y, family=getattr(families, family), k=len(true), **options)
        return Trial(name, partial(fit, X), fit(X[:, true]).objective)

    for seed in range(FIRST_SEED, FIRST_SEED + draws):
        for name, make in messy.SEARCH.items():
            case = make(np.random.default_rng(seed))
            yield trial(name, case.X, case.Y, case.family, list(case.support), **case.options)
        for family, q, norm in ("multinomial", 4, 1.5), ("bernoulli", 1, 1.2), ("poisson", 1, 0.4):
            problem = workloads.draw(family, 600, 1000, q, 10, 0.95, norm, seed)
            yield trial("correlated GLMs", problem.X, problem.Y, family, list(problem.support))


def count(title: str, trials: Iterator[Trial]) -> None:
    outcomes: dict[str, list[bool]] = {}
    for trial in trials:
        outcomes.setdefault(trial.name, []).append(trial.is_met())
    print(f"\n{title}")
    for name, met in outcomes.items():
        print(f"{name:32} {sum(met)}/{len(met)}")


def ablation(draws: int = 5) -> None:
    print("\nmisses with one stage switched off: of proven optima, of planted rows")
    sets = list(subsamples(draws)), list(planted_rows(draws))
    for stage, without in {"none": nullcontext, **STAGES}.items():
        with without():
            misses = (
                f"{sum(not trial.is_met() for trial in trials)}/{len(trials)}" for trials in sets
            )
            print(f"{stage:24}", *misses, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", l20.SeparationWarning)
    parts = {
        "known": known,
        "fresh": lambda: count("fits that equal the proven optimum", subsamples(10)),
        "planted": lambda: count("fits that are no worse than the true rows", planted_rows(20)),
        "ablation": ablation,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
