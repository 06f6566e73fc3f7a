"""Solve a problem that `exact.py` has saved: by OKRidge for a k, by El0ps for a penalty.

It runs in the peers' environment, and prints [seconds, proven, support]. The time leaves out
compiling and standardising.
"""

import json
import sys
import time
from functools import partial

import numpy as np

TOLERANCE = 1e-6  # of the objective: the gap that counts as a proof


def okridge(X: np.ndarray, y: np.ndarray, problem: dict) -> tuple[bool, np.ndarray]:
    from okridge.tree import BNBTree

    tree = BNBTree(X, y, lambda2=problem["ridge"])
    _, coef, gap, *_ = tree.solve(problem["k"], gap_tol=TOLERANCE, time_limit=problem["limit"])
    return gap <= TOLERANCE, coef


def el0ps(X: np.ndarray, y: np.ndarray, problem: dict) -> tuple[bool, np.ndarray]:
    import pybnb
    from el0ps.datafit import Leastsquares
    from el0ps.penalty import L2norm
    from el0ps.solver import BnbSolver, Status

    pybnb.Solver = partial(pybnb.Solver, comm=None)  # one process, which needs no MPI
    solver = BnbSolver(relative_gap=TOLERANCE, relative_tol=TOLERANCE, time_limit=problem["limit"])
    result = solver.solve(
        Leastsquares(y), L2norm(problem["ridge"] / 2), X, float(problem["penalty"])
    )
    return result.status == Status.OPTIMAL, result.x


def main() -> None:
    saved = dict(np.load(sys.argv[1]))
    X, y = saved.pop("X"), saved.pop("y")
    problem = {name: value.item() for name, value in saved.items()}
    X, y = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0)), y - y.mean()
    solve = okridge if "k" in problem else el0ps
    solve(X[:, :12], y, problem)
    began = time.perf_counter()
    proven, coef = solve(X, y, problem)
    seconds = time.perf_counter() - began
    print(json.dumps([seconds, bool(proven), np.flatnonzero(coef).tolist()]))


if __name__ == "__main__":
    main()
