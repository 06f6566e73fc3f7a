"""Time the first fit after installing, a new family's first fit, and a whole warm script.

python benchmarks/startup.py
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial

DATA = """
import numpy as np
rng = np.random.default_rng(0)
X = rng.normal(size=(500, 2000))
y = rng.poisson(np.exp(X[:, :3].sum(axis=1) / 3)) + 1
"""
OURS = """
import l20dsl as l20
from l20dsl import families
print(l20.fit(X, y, families.poisson, k=3).support)
"""
THEIRS = """
from abess import PoissonRegression
print(PoissonRegression(support_size=[3]).fit(X, y).coef_.nonzero()[0])
"""
NEW_FAMILY = """
import time, l20dsl as l20
Y, start = {y}, time.perf_counter()
l20.fit(X, Y, l20.Family("new", {declaration}), k=3)
print(time.perf_counter() - start)
"""
DECLARATIONS = {
    "scalar": (
        "y",
        'support=l20.integers(1, l20.inf), h="1/factorial(y)", T="y", '
        'phi="log(exp(exp(theta)) - 1)"',
    ),
    "fixed vector": (
        "np.angle(np.exp(1j * y))",
        'support=l20.circle, h="1/(2*pi)", T=("cos(y)", "sin(y)"), '
        'phi="log(besseli(0, sqrt(theta1**2 + theta2**2)))"',
    ),
    "any length": (
        "rng.dirichlet([2, 3, 4], 500)",
        'support=l20.simplex, h="1/product(y)", T="log(y)", domain="theta > 0", '
        'phi="total(loggamma(theta)) - loggamma(total(theta))"',
    ),
    "derived phi": ("y", 'support=l20.counts, h="1/factorial(y)**2", T="y"'),
}


def output(script: str, cache: str) -> bytes:
    environment = os.environ | {"L20DSL_CACHE": cache}
    return subprocess.check_output([sys.executable, "-c", DATA + script], env=environment)


def duration(script: str, cache: str) -> float:
    start = time.perf_counter()
    output(script, cache)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        run = partial(duration, cache=cache)
        print(f"the first fit, with an empty cache: {run(OURS):.1f} s", flush=True)
        for name, (y, declaration) in DECLARATIONS.items():
            seconds = float(output(NEW_FAMILY.format(y=y, declaration=declaration), cache))
            print(f"from a new declaration to its first fit, {name}: {seconds:.1f} s", flush=True)
        pairs = [(run(OURS), run(THEIRS)) for _ in range(7)]
    ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
    print(f"import, fit and print: l20dsl {ours:.2f} s, abess {theirs:.2f} s, {theirs / ours:.1f}×")


if __name__ == "__main__":
    main()
