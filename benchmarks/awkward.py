"""Time work that is awkward for a subset search, and how late it heeds a time limit or Ctrl-C.

python benchmarks/awkward.py [factors] [words] [groups] [constants] [file]
"""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import width
from scipy import sparse
from timing import median_time

import l20dsl as l20
from l20dsl import families

SEED = 500
WITH_PANDAS = """
import sys, pandas, l20dsl
from l20dsl import families
table = pandas.read_csv(sys.argv[1])
print(l20dsl.fit(table.drop(columns="y"), table["y"], families.gaussian, k=5).summary())
"""
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def show(label: str, fit: Callable[..., l20.Fit], true: Callable[[l20.Fit], str]) -> None:
    """Print a fit's time, memory and quality, and how late it stops when told to, a third in."""
    seconds, found = median_time(fit)
    tracemalloc.start()
    fit()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    start = time.perf_counter()
    fit(time_limit=seconds / 3)
    limit = time.perf_counter() - start - seconds / 3
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds / 3)
        fit()
        time.sleep(seconds)
    except KeyboardInterrupt:
        late = f"{limit:.2f} s past time_limit, {time.perf_counter() - start - seconds / 3:.2f} s"
    print(f"{label:40} {seconds:6.2f} s {megabytes:5.0f} MB; {late} past Ctrl-C; {true(found)}")


def factors(n: int = 20_000) -> None:
    rng = np.random.default_rng(SEED)
    for levels in 250, 500, 1000:
        g = rng.integers(levels, size=n)
        table = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x").assign(g=g.astype(str))
        table["g"] = "level " + table.g
        table["y"] = rng.poisson(np.exp(1 + rng.normal(0, 0.5, levels)[g] + 0.3 * table.x1))
        chosen, kept = l20.sparse(l20.rest), l20.dense("g") + l20.sparse(l20.rest)
        for label, terms, k in ("k = 2", chosen, 2), ("default", chosen, None), ("kept", kept, 1):
            fit = partial(l20.Model(families.poisson(terms).observe("y")).fit, table, k=k)
            show(f"a factor of {levels} levels, {label}", fit, lambda f: " ".join(f.selected))


def words(n: int = 20_000, p: int = 50_000, k: int = 200) -> None:
    """Documents of 100 words by Zipf's law, of which k among the 2,000 commonest matter."""
    rng, frequency = np.random.default_rng(SEED), 1 / np.arange(10, p + 10)
    cells = np.arange(n).repeat(100), rng.choice(p, 100 * n, p=frequency / frequency.sum())
    X, true = sparse.csr_array((np.ones(100 * n), cells), (n, p)), rng.choice(2000, k, False)
    y = X[:, true] @ rng.choice([-1, 1], k) + rng.logistic(size=n) > 0
    fit = partial(l20.fit, X, y, families.bernoulli, k=k)
    show("word counts, k = 200", fit, lambda f: f"{np.isin(f.support, true).sum()} true rows")


def groups(n: int = 3000, size: int = 300) -> None:
    rng = np.random.default_rng(SEED)
    X = rng.normal(size=(n, 10 * size))
    eta = X[:, : 2 * size] @ rng.normal(0, 0.03, 2 * size)
    responses = {"gaussian": eta + rng.normal(size=n), "poisson": rng.poisson(np.exp(eta))}
    for name, y in responses.items():
        fit = partial(l20.fit, X, y, getattr(families, name), k=2, groups=np.arange(n) // size)
        show(f"groups of 300, {name}", fit, lambda f: " ".join(f.selection.chosen))


def constants() -> None:
    print("estimated constants against fixed ones: small, large")
    for name in "gaussian", "gamma", "negative_binomial", "weibull", "student_t", "beta_binomial":
        ratios = []
        for size in width.SIZES.values():
            X, Y, family, _ = width.simulate(name, *size)
            fixed = family.given(
                **{c: width.CONSTANTS[c] for c in family.declaration.constant_names}
            )
            times = [median_time(partial(l20.fit, X, Y, f, k=5))[0] for f in (family, fixed)]
            ratios.append(f"{1e3 * times[0]:6.1f} ms {times[0] / times[1]:4.1f}×")
        print(f"{name:24}", *ratios)


def measured(words: tuple[str, ...]) -> tuple[float, int]:
    """Return the seconds and the peak memory of a Python process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURED, sys.executable, *words])
    return time.perf_counter() - start, int(peak)


def file() -> None:
    rng = np.random.default_rng(SEED)
    for n, p in (100_000, 100), (10_000, 1000), (2000, 5000):
        table = pd.DataFrame(rng.normal(size=(n, p)).round(5)).add_prefix("x")
        with tempfile.TemporaryDirectory() as folder:
            csv = str(Path(folder, "table.csv"))
            table.assign(y=table.iloc[:, :5].sum(axis=1) + rng.normal(size=n)).to_csv(csv, index=0)
            ours = "-m", "l20dsl", "fit", csv, "--response", "y", "--family", "gaussian", "--k", "5"
            runs = ours, ("-c", WITH_PANDAS, csv)
            (a, x), (b, y) = np.median([[*map(measured, runs)] for _ in range(5)], axis=0)
        memory = x / y
        print(f"the command, {n} × {p}: {a:.1f} s, {a / b:.2f}× pandas' time, {memory:.2f}× memory")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (factors, words, groups, constants, file)}
    for name in sys.argv[1:] or parts:
        parts[name]()
