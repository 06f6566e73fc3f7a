"""Time l20dsl beside abess on real tables, and on survival times and ordered responses.

python benchmarks/beyond_workloads.py [tables] [cox] [ordinal]
"""

from __future__ import annotations

import statistics
import sys
from functools import partial

import numpy as np
import real_tables
import workloads
from abess import linear
from timing import median_time

import l20dsl as l20
from l20dsl import families

SHAPES = (500, 1000, 5), (1000, 5000, 10), (4000, 2000, 10)  # n, p and true rows


def compare(
    label: str, X: np.ndarray, Y: np.ndarray, ours: partial, peer: object, y: np.ndarray
) -> float:
    """Print both times and both subsets' log-likelihoods, and return abess's time over ours."""
    seconds, fit = median_time(partial(ours, X, Y))
    peer_seconds, model = median_time(partial(peer.fit, X, y), once=True)
    support = np.flatnonzero(model.coef_.reshape(X.shape[1], -1).any(axis=1))
    logliks = ""
    if isinstance(fit, l20.Fit):
        logliks = f"{fit.loglik:12.2f} {ours(X[:, support], Y).loglik:12.2f}"
    print(f"{label:28} {1e3 * seconds:8.1f} {1e3 * peer_seconds:9.1f} {logliks}", flush=True)
    return peer_seconds / seconds


def tables() -> None:
    ratios: dict[str, list[float]] = {}
    for name in ("ldpe", "tecator", "cookie", "yeast"):
        if name not in real_tables.records("manifest"):
            continue
        frame, Y, family = real_tables.regression(name, least_squares=True)
        X, peer = np.ascontiguousarray(frame), linear.MultiTaskRegression
        works = {
            "k = 6": (partial(l20.fit, family=family, k=6), peer(support_size=[6])),
            "k = 6, effort 0": (
                partial(l20.fit, family=family, k=6, effort=0),
                peer(support_size=[6]),
            ),
            "5 folds to 12": (
                partial(l20.cross_validate, family=family, k_max=12),
                peer(support_size=range(13), cv=5),
            ),
        }
        for work, (ours, theirs) in works.items():
            ratios.setdefault(work, []).append(compare(f"{name}, {work}", X, Y, ours, theirs, Y))
    for work, each in ratios.items():
        print(f"{work}: {1 / statistics.geometric_mean(each):.1f} times abess's time")


def latent(family: str) -> None:
    ratios = []
    for n, p, k in SHAPES:
        problem, rng = (
            workloads.draw("gaussian", n, p, 1, k, 0.5, 1.0, 100),
            np.random.default_rng(100),
        )
        X, eta = problem.X, problem.X[:, problem.support] @ rng.choice([-0.5, 0.5], k)
        if family == "cox":
            death, exit = rng.exponential(np.exp(-eta)), rng.exponential(3, n)
            Y, event = np.minimum(death, exit), death < exit
            ours = partial(l20.fit, family=families.cox, event=event, k=k)
            peer, y = linear.CoxPHSurvivalAnalysis(support_size=[k]), np.column_stack((Y, event))
        else:
            Y = y = np.digitize(eta + rng.logistic(size=n), [-1.5, 0, 1.5])
            ours = partial(l20.fit, family=families.ordinal, k=k)
            peer = linear.OrdinalRegression(support_size=[k])
        ratios.append(compare(f"{family}, {n} × {p}, k = {k}", X, Y, ours, peer, y))
    mean = statistics.geometric_mean(ratios)
    print(f"{family}: {mean:.0f} times faster, at least {min(ratios):.0f}")


if __name__ == "__main__":
    print(f"{'':28} {'ms':>8} {'abess':>9} {'loglik':>12} {'abess':>12}")
    parts = {"tables": tables, "cox": partial(latent, "cox"), "ordinal": partial(latent, "ordinal")}
    for part in sys.argv[1:] or parts:
        parts[part]()
