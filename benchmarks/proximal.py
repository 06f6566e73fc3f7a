"""Compare "pg" and "iiht" with abess on the shapes of `workloads.py`.

    python benchmarks/proximal.py [SHAPE ...] [--seeds 5] [--first-seed 0] [--cpu]

iiht and abess are given the true k. pg is given the penalty that a useless row exceeds with chance
0.05/p, which is half of a χ² quantile. Times are medians over the seeds, after a warm-up, and a
ratio below 1 means faster than abess.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import workloads
from scipy.stats import chi2

import l20dsl as l20
from l20dsl import families


def sensible_penalty(problem: workloads.Problem) -> float:
    """Return the gain in log-likelihood that any useless row exceeds with chance about 0.05."""
    free = problem.Y.max() if problem.family == "multinomial" else problem.Y.shape[1]
    return float(chi2.isf(0.05 / problem.X.shape[1], free)) / 2


def contenders(problem: workloads.Problem) -> dict[str, Callable[[], np.ndarray]]:
    """Return, by name, functions that fit the problem and return the rows that they select."""
    from abess import linear

    X, Y, family = problem.X, problem.Y, getattr(families, problem.family)
    penalty = sensible_penalty(problem)
    methods = {
        "pg": lambda: l20.fit(X, Y, family, penalty=penalty, solver="pg").support,
        "iiht": lambda: l20.fit(X, Y, family, k=problem.k, solver="iiht").support,
    }
    peer = {
        "gaussian": linear.MultiTaskRegression,
        "multinomial": linear.MultinomialRegression,
        "bernoulli": linear.LogisticRegression,
        "poisson": linear.PoissonRegression,
    }[problem.family]
    if problem.family == "gaussian" or Y.size == len(Y):
        y = Y if problem.family == "gaussian" else Y.ravel()

        def abess() -> np.ndarray:
            coef = peer(support_size=[problem.k]).fit(X, y).coef_
            return np.flatnonzero(coef.reshape(X.shape[1], -1).any(axis=1))

        methods["abess"] = abess
    return methods


def measure(shape: str, seeds: range, clock: Callable[[], float]) -> pd.DataFrame:
    """Return each method's time, its ratio to abess's, and its mean true and false rows."""
    records = []
    for seed in seeds:
        problem = workloads.make(shape, seed)
        for method, select in contenders(problem).items():
            if seed == seeds[0]:
                select()
            start = clock()
            rows = select()
            elapsed, true = clock() - start, len(np.intersect1d(rows, problem.support))
            records.append((shape, problem.k, method, 1e3 * elapsed, true, len(rows) - true))
    table = pd.DataFrame(records, columns=["shape", "k", "method", "ms", "true", "false"])
    table = table.groupby(["shape", "k", "method"], sort=False, as_index=False).agg(
        {"ms": "median", "true": "mean", "false": "mean"}
    )
    return table.assign(ratio=table.ms / table.ms[table.method == "abess"].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=list(workloads.SHAPES), metavar="SHAPE")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    clock = time.process_time if arguments.cpu else time.perf_counter
    table = pd.concat(measure(shape, seeds, clock) for shape in arguments.shapes)
    print(table.to_string(index=False, float_format="{:.2f}".format, na_rep="–"))


if __name__ == "__main__":
    main()
