"""Time solver="exact" on `messy.PROOFS` and tecator, and beside OKRidge and El0ps.

    python benchmarks/exact.py [--seed N] [--limit SECONDS] [--peers PYTHON] [WORD ...]

Words choose cases by name. Times are seconds of a whole fit, after a first one has compiled.
OKRidge takes k and El0ps a penalty, so each least-squares case with a ridge is also solved at half
of what its last column gains. The peers downgrade numpy, and need an environment of their own:

    python -m venv peers && peers/bin/pip install okridge el0ps requests
    peers/bin/pip uninstall mpi4py
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import messy
import numpy as np
import real_tables
from timing import median_time

import l20dsl as l20
from l20dsl import families

LEAST_SQUARES = families.gaussian.given(variance=1)


def cases(seed: int, words: list[str]) -> Iterator[tuple[str, messy.Case]]:
    """Yield the chosen problems, one at a time, since the widest takes 800 MB."""

    def tecator(responses: slice, k: int, _: np.random.Generator) -> messy.Case:
        X, Y, _family = real_tables.regression("tecator", least_squares=True)
        return messy.Case(X.to_numpy(), Y[:, responses], "gaussian", (), {"k": k, "ridge": 0})

    makers = messy.PROOFS | {"tecator's fat": partial(tecator, slice(1, 2), 5)}
    makers |= {f"tecator, k = {k}": partial(tecator, slice(None), k) for k in (3, 4, 5)}
    for name, make in makers.items():
        if not words or any(word in name for word in words):
            yield name, make(np.random.default_rng(seed))


def peer(python: str, case: messy.Case, options: dict[str, Any], fit: l20.Fit, limit: float) -> str:
    """Return the time of the peer that takes these options, and how its answer differs."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "problem.npz"
        np.savez(path, X=case.X, y=case.Y[:, 0], limit=limit, **options)
        script = Path(__file__).with_name("exact_peers.py")
        try:
            done = subprocess.run(
                [python, script, path], capture_output=True, text=True, timeout=120 + 3 * limit
            )
        except subprocess.TimeoutExpired:
            return "no answer"
    if done.returncode:
        return f"failed: {done.stderr.strip().rpartition(chr(10))[2] or done.returncode}"
    seconds, proven, support = json.loads(done.stdout.splitlines()[-1])
    same = support == sorted(fit.support.tolist())
    return f"{seconds:.3f}" + ("" if proven else ", gap") + ("" if same else ", another subset")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=float, default=20.0)
    parser.add_argument("--peers", metavar="PYTHON")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", l20.ConvergenceWarning)
    print("| case | size | seconds | proven | fits | OKRidge | El0ps |\n" + "|---" * 7 + "|")
    for name, case in cases(arguments.seed, arguments.words):
        family = LEAST_SQUARES if case.family == "gaussian" else getattr(families, case.family)
        solve = partial(l20.fit, case.X, case.Y, family, ridge=case.options["ridge"])
        k, shared = case.options["k"], family is LEAST_SQUARES and case.Y.shape[1] == 1
        sizes: list[dict[str, Any]] = [{"k": k}]
        if shared and case.options["ridge"]:
            sizes.append({"penalty": round((solve(k=k - 1).objective - solve(k=k).objective) / 2)})
        for size in sizes:
            exact = partial(solve, solver="exact", time_limit=arguments.limit, **size)
            seconds, fit = median_time(exact)
            times = {"k": "–", "penalty": "–"}
            ((label, value),) = size.items()
            if arguments.peers and shared:
                options = size | {"ridge": case.options["ridge"]}
                times[label] = peer(arguments.peers, case, options, fit, arguments.limit)
            fits = fit.selection.notes.get("visited", "–").split()[0]
            cells = name, f"{label} = {value}", f"{seconds:.3f}", fit.optimal, fits, *times.values()
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
