"""Time l20dsl beside abess on every shape of workloads.py, with the quality of each subset.

python benchmarks/against_abess.py [k] [path] [default] [cv] [--seeds 100 101 102] [--chart FILE]
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import workloads
from abess import linear
from timing import family_of, median_time, pass_time, true_rows

import l20dsl as l20

WORKS = {
    "k": "k given",
    "path": "the path from 0 to 2k (quality: our fit at k, and the size that abess picks)",
    "default": "the default size (abess: its path to 2k)",
    "cv": "5-fold cross-validation from 0 to 2k",
}


def ours(work: str, problem: workloads.Problem) -> Callable[[], l20.Fit]:
    data, k = (problem.X, problem.Y, family_of(problem)), problem.k
    return {
        "k": lambda: l20.fit(*data, k=k),
        "path": lambda: l20.path(*data, k_max=2 * k)[k],
        "default": lambda: l20.fit(*data),
        "cv": lambda: l20.cross_validate(*data, k_max=2 * k).best(),
    }[work]


def theirs(work: str, problem: workloads.Problem) -> Callable[[], Any] | None:
    """Return the same work for abess, or None if it has no such family."""
    single = problem.Y.ndim == 2 and problem.Y.shape[1] == 1
    model = {
        "gaussian": linear.MultiTaskRegression,
        "multinomial": linear.MultinomialRegression,
        "bernoulli": linear.LogisticRegression if single else None,
        "poisson": linear.PoissonRegression if single else None,
    }[problem.family]
    sizes = range(2 * problem.k + 1)
    options = {
        "k": {"support_size": [problem.k]},
        "path": {"support_size": sizes},
        "default": {"support_size": sizes},
        "cv": {"support_size": sizes, "cv": 5},
    }[work]
    Y = problem.Y[:, 0] if single else problem.Y
    return model and (lambda: model(**options).fit(problem.X, Y))


def compare(work: str, name: str, seeds: list[int]) -> float | None:
    """Print one shape's line, and return how many times faster we are."""
    rows, peer_rows = [], []
    for seed in seeds:
        problem = workloads.make(name, seed)

        def quality(support: np.ndarray, problem: workloads.Problem = problem) -> tuple[float, ...]:
            return true_rows(problem, support), len(support), workloads.mean_loss(problem, support)

        seconds, fit = median_time(ours(work, problem))
        passes = seconds / pass_time(problem.X)
        if peer := theirs(work, problem):
            peer_seconds, model = median_time(peer, once=True)
            support = np.flatnonzero(model.coef_.reshape(problem.X.shape[1], -1).any(axis=1))
            peer_rows.append((peer_seconds, *quality(support)))
        rows.append((seconds, *quality(fit.support), passes))

    def cells(table: list[tuple[float, ...]]) -> str:
        _, found, size, loss = np.mean(table, axis=0)[:4]
        return f"{1e3 * np.median(table, axis=0)[0]:9.2f} {found:5.1f}/{size:<5.1f} {loss:9.5f}"

    line = f"{name:23} {problem.k:3} {np.median(rows, axis=0)[4]:7.1f} {cells(rows)}"
    if not peer_rows:
        print(line, flush=True)
        return None
    pairs = list(zip(rows, peer_rows, strict=True))
    ratio = statistics.geometric_mean(peer[0] / own[0] for own, peer in pairs)
    worse = sum(own[2] == peer[2] and own[3] > peer[3] + 1e-12 for own, peer in pairs)
    print(f"{line} {cells(peer_rows)} {ratio:7.1f}×{' WORSE LOSS' * bool(worse)}", flush=True)
    return ratio


def chart(ratios: dict[str, dict[str, float]], file: str) -> None:
    from matplotlib import pyplot

    _, ax = pyplot.subplots(figsize=(7.5, 3.6), layout="constrained")
    for (work, by_shape), marker in zip(ratios.items(), "oDs^", strict=False):
        label = f"{WORKS[work].split(' (')[0]}: {statistics.geometric_mean(by_shape.values()):.0f}×"
        ax.plot(list(by_shape.values()), list(by_shape), marker, label=label, alpha=0.85)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel="times faster than abess")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.invert_yaxis()
    ax.grid(color="0.9")
    ax.figure.legend(loc="outside upper center", ncols=2, frameon=False, title="geometric means")
    ax.figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"any of {', '.join(WORKS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--shapes", nargs="+", choices=workloads.SHAPES, default=workloads.SHAPES)
    parser.add_argument("--chart", help="write the ratios to this image")
    arguments = parser.parse_args()
    ratios = {}
    for work in arguments.works or ["k"]:
        side = f"{'ms':>9} {'true/size':>11} {'loss':>9}"
        print(f"\n{WORKS[work]}\n{'':35} {'l20dsl':^31} {'abess':^31}")
        print(f"{'shape':23} {'k':>3} {'passes':>7} {side} {side} {'ratio':>8}")
        found = {name: compare(work, name, arguments.seeds) for name in arguments.shapes}
        ratios[work] = {name: ratio for name, ratio in found.items() if ratio}
        if ratios[work]:
            print(f"geometric mean {statistics.geometric_mean(ratios[work].values()):.1f}×")
    if arguments.chart:
        chart(ratios, arguments.chart)


if __name__ == "__main__":
    main()
