"""Time solver="exact", and count the subsets that it has to visit.

    python benchmarks/exact.py [--seed N] [WORD ...]

Words choose cases by name. Times are CPU seconds of a whole fit, after a first one has compiled.
Tables other than tecator and wine are read from ../shared/data, and skipped if they are absent.
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import real_tables

import l20dsl as l20
from l20dsl import families

LEAST_SQUARES = families.gaussian.given(variance=1)
SIGNALS = {"strong": 0.5, "weak": 0.1, "no signal": 0.0}  # the spread of the true coefficients


class Case(NamedTuple):
    name: str
    X: Any
    Y: Any
    family: l20.Family
    k: int


def table(name: str, sizes: range) -> Iterator[Case]:
    """Yield least squares on a real table's standardised responses, if the table is at hand."""
    if name in real_tables.records("manifest"):
        data = real_tables.regression(name, least_squares=True)
        yield from (Case(name, *data, k) for k in sizes)


def simulated(seed: int) -> Iterator[Case]:
    """Yield the wide Gaussian problem and the two GLMs, at each strength of signal."""
    rng = np.random.default_rng(seed)

    def draw(n: int, p: int, d: int, k: int, spread: float) -> tuple[np.ndarray, np.ndarray]:
        X = rng.standard_normal((n, p))
        return X, X[:, rng.choice(p, k, replace=False)] @ rng.normal(0, spread, (k, d))

    for signal, spread in SIGNALS.items():
        X, eta = draw(60, 150, 80, 3, spread)
        Y = eta + rng.standard_normal(eta.shape)
        yield Case(f"wide, fixed variances, {signal}", X, Y, LEAST_SQUARES, 3)
        yield Case(f"wide, estimated variances, {signal}", X, Y, families.gaussian, 3)
        X, eta = draw(500, 40, 4, 5, spread)
        labels = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
        yield Case(f"multinomial, 4 classes, {signal}", X, labels, families.multinomial, 5)
        X, eta = draw(500, 40, 3, 5, spread / 2)
        yield Case(
            f"poisson, 3 responses, {signal}", X, rng.poisson(np.exp(eta)), families.poisson, 5
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    cases = [
        *table("ldpe", range(1, 23)),
        *table("tecator", range(1, 6)),
        *simulated(arguments.seed),
    ]
    print("| case | n | p | k | seconds | proven | visited |\n|---|---|---|---|---|---|---|")
    for name, X, Y, family, k in cases:
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        l20.fit(X, Y, family, k=1, solver="exact")
        began = time.process_time()
        fit = l20.fit(X, Y, family, k=k, solver="exact")
        seconds = time.process_time() - began
        cells = name, *X.shape, k, f"{seconds:.3f}", fit.optimal, fit.selection.notes["visited"]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
