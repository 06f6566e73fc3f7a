"""Time what users ask of a large fit, each as a multiple of the fit's own time.

python benchmarks/results.py [terms] [classes] [responses]
"""

from __future__ import annotations

import pickle
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import workloads
from timing import median_time

import l20dsl as l20
from l20dsl import families

# The family, n, p, q, k, the correlation of neighbouring columns, and the norm of a true row.
SHAPES = {
    "terms": ("poisson", 5000, 2000, 3, 200, 0.5, 0.1),
    "classes": ("multinomial", 10000, 500, 100, 10, 0.5, 4.0),
    "responses": ("gaussian", 1000, 2000, 500, 10, 0.5, 3.0),
}


def first_time(make: Callable[[], l20.Fit], ask: Callable[[l20.Fit], Any]) -> float:
    """Return the median time of asking a new fit, since a fit keeps what it has worked out."""
    times = []
    for _ in range(4):
        fit, start = make(), perf_counter()
        ask(fit)
        times.append(perf_counter() - start)
    return statistics.median(times[1:])  # the first may compile


def report(name: str, file: Path) -> None:
    """Print one shape's line."""
    problem = workloads.draw(*SHAPES[name], seed=1)
    X, Y = problem.X, problem.Y
    make = partial(l20.fit, X, Y, getattr(families, problem.family), k=problem.k)
    asks: dict[str, Callable[[l20.Fit], Any]] = {
        "stderr": lambda fit: fit.stderr,
        "summary": l20.Fit.summary,
        "residuals": lambda fit: fit.residuals(X, Y),
        "save": lambda fit: fit.save(file),
        "pickle": pickle.dumps,
        "predict": lambda fit: fit.predict(X),
        "intervals": lambda fit: fit.intervals(naive=True),
    }
    seconds = median_time(make, 1.0)[0]
    ratios = (f"{label} {first_time(make, ask) / seconds:.2f}" for label, ask in asks.items())
    print(f"{name:10} fit {seconds:.3f} s;  times that: {'  '.join(ratios)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or SHAPES:
            report(name, Path(folder) / "fit.json")
