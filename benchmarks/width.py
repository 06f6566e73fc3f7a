"""Time every family, solver, option and interface, and how time grows with the problem.

python benchmarks/width.py [families] [options] [interfaces] [scaling] [frames] [memory]
"""

from __future__ import annotations

import contextlib
import io
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import workloads
from scipy import sparse
from timing import family_of, median_time, true_rows

import l20dsl as l20
from l20dsl import families
from l20dsl.command.main import main as command

SIZES = {"small": (200, 50), "large": (2000, 5000)}
K = 5
CONSTANTS = {
    **{"variance": 1.0, "scale": 1.0, "shape": 3.0, "r": 4.0, "trials": 8, "power": 1.5},
    **{"precision": 10.0, "dispersion": 0.2, "df": 4.0},
}
# An intercept and a row norm that keep η well inside each family's domain.
SIGNALS = {
    "com_poisson": ([1.0, 1.0], 0.08),
    "negative_multinomial": ([-2.0] * 3, 0.12),
    "dirichlet": ([1.0] * 3, 0.4),
    "multinomial": ([0.0] * 3, 0.8),
    "ising": ([0.0] * 3, 0.8),
    "bivariate_bernoulli": ([0.3] * 3, 0.5),
}
# Families that cannot draw from η alone, and how their Y is made from another family's.
STAND_INS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cox": lambda eta: families.exponential.sample(-eta, 0),
    "huber": lambda eta: families.student_t.given(scale=1, df=4).sample(eta, 0),
    "multivariate_gaussian": lambda eta: families.gaussian.given(variance=1).sample(eta, 0),
    "ordinal": lambda eta: families.binomial.given(trials=4).sample(eta, 0),
    "multinomial_counts": lambda eta: families.poisson.sample(1 + eta, 0),
    "dirichlet_multinomial": lambda eta: families.negative_binomial.given(r=4).sample(1 + eta, 0),
}


def show(label: str, calls: list[Callable[[], Any]]) -> None:
    print(f"{label:32}", *(f"{1e3 * median_time(call)[0]:10.2f}" for call in calls), flush=True)


def simulate(name: str, n: int, p: int) -> tuple[np.ndarray, np.ndarray, l20.Family, np.ndarray]:
    """Return X, Y, the family to fit and η, with the first K rows true and d of 2 or 3."""
    family, rng = getattr(families, name), np.random.default_rng(100)
    declaration, X = family.declaration, rng.normal(size=(n, p))
    intercept, norm = SIGNALS.get(name, ([0.3] * 2, 0.5))
    rows = rng.normal(size=(K, len(intercept)))
    eta = intercept + X[:, :K] @ (norm * rows / np.linalg.norm(rows, axis=1, keepdims=True))
    if name in STAND_INS:
        Y = STAND_INS[name](eta)
    else:
        Y = family.given(**{c: CONSTANTS[c] for c in declaration.constant_names}).sample(eta, 0)
    return X, Y, family.given(**{c: CONSTANTS[c] for c in declaration.required}), eta


def time_family(name: str, n: int, p: int) -> str:
    X, Y, family, eta = simulate(name, n, p)
    counts = np.random.default_rng(0).poisson(np.exp(eta - eta.mean(axis=0) + 0.3))
    l20.fit(X, Y, family, k=1).predict(X)
    seconds, fit = median_time(lambda: l20.fit(X, Y, family, k=K))
    poisson = median_time(lambda: l20.fit(X, counts, families.poisson, k=K))[0]
    others = [lambda: l20.fit(X, Y, family), lambda: fit.predict(X)]
    others += [lambda: fit.sample(X, seed=0)] * (name not in STAND_INS)
    times = "".join(f"{1e3 * median_time(call, 0.1)[0]:9.1f}" for call in others)
    return (
        f"{1e3 * seconds:8.1f} {seconds / poisson:5.1f}× {(fit.support < K).sum():3}/{K} {times:27}"
    )


def time_families() -> None:
    header = f"{'k given':>8} Poisson true {'default':>9}{'predict':>9}{'sample':>9}"
    print(f"\n{'ms; small, then large':24}", *[header] * len(SIZES))
    for name in families.__all__:
        print(f"{name:24}", *(time_family(name, *size) for size in SIZES.values()), flush=True)


def poisson_problems() -> list[workloads.Problem]:
    print(f"\n{'ms; three Poisson responses':32}", *(f"{name:>10}" for name in SIZES))
    return [workloads.draw("poisson", n, p, 3, K, 0.5, 0.4, 100) for n, p in SIZES.values()]


def option_calls(problem: workloads.Problem) -> dict[str, Callable[[], Any]]:
    X, Y, (n, p) = problem.X, problem.Y, problem.X.shape

    def fit(X: Any = X, **options: Any) -> Callable[[], Any]:
        return lambda: l20.fit(X, Y, families.poisson, **options)

    return {
        "k": fit(k=K),
        "penalty": fit(penalty=15.0),
        "default size": fit(),
        "weights": fit(k=K, weights=1 + np.arange(n) % 3),
        "clusters, default size": fit(clusters=np.arange(n) // 4),
        "offset": fit(k=K, offset=np.linspace(0, 0.1, n)),
        "keep": fit(k=K, keep=range(5)),
        "groups of 5": fit(k=K, groups=np.arange(p) // 5),
        "groups of 5, default size": fit(groups=np.arange(p) // 5),
        "ridge": fit(k=K, ridge=1.0),
        "no intercept": fit(k=K, intercept=False),
        "iiht": fit(k=K, solver="iiht"),
        "pg": fit(penalty=15.0, solver="pg"),
        "l21": fit(penalty=n / 4, solver="l21"),
        "float32": fit(X.astype(np.float32), k=K),
        "Fortran order": fit(np.asfortranarray(X), k=K),
        "int8": fit((20 * X).astype(np.int8), k=K),
        "sparse, 5% full": fit(sparse.csr_array(X * (np.abs(X) > 2)), k=K),
        "path": lambda: l20.path(X, Y, families.poisson, k_max=2 * K),
        "cross_validate": lambda: l20.cross_validate(X, Y, families.poisson, k_max=2 * K),
        "stability, 20 halves": lambda: l20.stability(X, Y, families.poisson, k=K, subsamples=20),
    }


def interface_calls(problem: workloads.Problem, folder: Path) -> dict[str, Callable[[], Any]]:
    frame = pd.DataFrame(problem.X).add_prefix("x")
    table = pd.concat([frame, pd.DataFrame(problem.Y, columns=list("abc"))], axis=1)
    csv, saved = folder / f"{len(frame)}.csv", folder / f"{len(frame)}.json"
    table.to_csv(csv, index=False, float_format="%.4g")
    model = l20.Model(families.poisson(l20.sparse(l20.rest)).observe(list("abc")))
    fitted = model.fit(table, k=K)
    fitted.save(saved)

    def run(*words: Any) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            command([str(word) for word in words])

    return {
        "fit on an array": lambda: l20.fit(problem.X, problem.Y, families.poisson, k=K),
        "fit on a frame": lambda: l20.fit(frame, problem.Y, families.poisson, k=K),
        "fit and summary": lambda: l20.fit(frame, problem.Y, families.poisson, k=K).summary(),
        "Model.fit": lambda: model.fit(table, k=K),
        "Model predict": lambda: fitted.predict(table),
        "Model.fit and save": lambda: model.fit(table, k=K).save(saved),
        "load": lambda: l20.load(saved),
        "l20dsl fit": lambda: run(
            "fit", csv, "--response", "a,b,c", "--family", "poisson", "--k", K
        ),
        "l20dsl predict": lambda: run("predict", saved, csv),
    }


def time_calls(tables: list[dict[str, Callable[[], Any]]]) -> None:
    for label in tables[0]:
        show(label, [calls[label] for calls in tables])


def time_interfaces() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_calls([interface_calls(problem, Path(folder)) for problem in poisson_problems()])


def time_shape(*shape: Any) -> str:
    problem = workloads.draw(*shape, seed=100)
    seconds, fit = median_time(
        lambda: l20.fit(problem.X, problem.Y, family_of(problem), k=problem.k)
    )
    return f"{1e3 * seconds:8.1f} {true_rows(problem, fit.support):3}/{problem.k:<3}"


def time_scaling() -> None:
    labels = "as it is", "10 n", "10 p", "10 q", "q = 200, 10 n", "k = 200, 10 n"
    print(f"\n{'ms, and true rows':16}", *(f"{label:>16}" for label in labels))
    for name in ("gaussian-wide", "multinomial", "poisson-multi"):
        family, n, p, q, k, rho, norm = workloads.SHAPES[name]
        shapes = [
            (n, p, q, k, rho, norm),
            (10 * n, p, q, k, rho, norm),
            (n, 10 * p, q, k, rho, norm),
            (n, p, 10 * q, k, rho, 3 * norm),
            (10 * n, p, 200, k, rho, 4 * norm),
            (10 * n, p, q, 200, rho, norm / 2),
        ]
        print(f"{name:16}", *(time_shape(family, *shape) for shape in shapes), flush=True)


def time_frames() -> None:
    print(f"\n{'ms; 20,000 columns':32}", *(f"{f'n = {n}':>10}" for n in (200, 1000)))
    model, tables = l20.Model(families.gaussian(l20.sparse(l20.rest)).observe("y")), []
    for n in 200, 1000:
        problem = workloads.draw("gaussian", n, 20_000, 1, K, 0.5, 1.0, 100)
        frame = pd.DataFrame(np.column_stack((problem.X, problem.Y))).add_prefix("x")
        frame = frame.rename(columns={"x20000": "y"})
        polars = pl.from_numpy(frame.to_numpy(), list(frame.columns), orient="row")
        tables.append(
            {
                "fit on an array": partial(l20.fit, problem.X, problem.Y, families.gaussian, k=K),
                "Model.fit on pandas": partial(model.fit, frame, k=K),
                "Model.fit on polars": partial(model.fit, polars, k=K),
            }
        )
    time_calls(tables)


def peak_memory() -> None:
    def show_peak(label: str, X: Any, eta: np.ndarray, k: int) -> None:
        Y = rng.poisson(np.exp(eta))
        l20.fit(X, Y, families.poisson, k=1)
        tracemalloc.start()
        l20.fit(X, Y, families.poisson, k=k)
        print(f"{label:56} {tracemalloc.get_traced_memory()[1] / 1e6:6.0f} MB", flush=True)
        tracemalloc.stop()

    print("\npeak allocation of a Poisson fit; each dense X is 208 MB of float32")
    rng = np.random.default_rng(100)
    for n, p, d in (5200, 10_000, 10), (5200, 10_000, 100), (52_000, 1000, 10), (520_000, 100, 1):
        X = rng.standard_normal((n, p), np.float32)
        show_peak(
            f"{n:,} × {p:,}, d = k = {d}", X, X[:, :d] @ rng.normal(0, 0.5, (d, d)) / d**0.5, d
        )
    X = sparse.random_array((100_000, 1_000_000), density=1e-4, format="csr", rng=rng)
    show_peak("sparse 100,000 × 1,000,000, d = 5, k = 10", X, X[:, :10] @ np.full((10, 5), 3), 10)


PARTS = {
    "families": time_families,
    "options": lambda: time_calls([option_calls(problem) for problem in poisson_problems()]),
    "interfaces": time_interfaces,
    "scaling": time_scaling,
    "frames": time_frames,
    "memory": peak_memory,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
