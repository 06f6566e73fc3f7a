"""Time l20dsl beside skscope, the peer that takes a user's own loss.

python benchmarks/against_skscope.py [SEED]
"""

from __future__ import annotations

import sys
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import workloads
from skscope import ScopeSolver
from timing import family_of, median_time, true_rows

import l20dsl as l20

TRUNCATED = l20.Family(
    "zero-truncated Poisson",
    support=l20.integers(1, l20.inf),
    h="1/factorial(y)",
    T="y",
    phi="log(exp(exp(theta)) - 1)",
)

CUMULANTS = {
    "poisson": jnp.exp,
    "bernoulli": lambda theta: jnp.logaddexp(0, theta),
    "truncated": lambda theta: jnp.exp(theta) + jnp.log(-jnp.expm1(-jnp.exp(theta))),
}


def truncated_problem(seed: int) -> workloads.Problem:
    problem = workloads.make("poisson-multi", seed)
    rows = np.random.default_rng(seed).normal(size=(problem.k, 8))
    rows *= 0.4 / np.linalg.norm(rows, axis=1, keepdims=True)
    Y = TRUNCATED.sample(0.5 + problem.X[:, problem.support] @ rows, seed)
    return replace(problem, family="truncated", Y=Y)


def skscope_support(problem: workloads.Problem) -> np.ndarray:
    """Row 0 of the parameters is the intercept, which is always in."""
    X, Y, phi = jnp.asarray(problem.X), jnp.asarray(problem.Y), CUMULANTS[problem.family]
    p, q = X.shape[1], Y.shape[1]

    def loss(parameters: jnp.ndarray) -> jnp.ndarray:
        B = parameters.reshape(p + 1, q)
        theta = B[0] + X @ B[1:]
        return jnp.sum(phi(theta) - theta * Y) / len(X)

    groups = np.repeat(np.arange(p + 1), q)
    solver = ScopeSolver((p + 1) * q, problem.k + 1, len(X), group=groups, preselect=[0])
    return np.flatnonzero(np.asarray(solver.solve(loss, jit=True)).reshape(-1, q)[1:].any(axis=1))


def compare(name: str, problem: workloads.Problem) -> None:
    family = TRUNCATED if problem.family == "truncated" else family_of(problem)
    seconds, fit = median_time(lambda: l20.fit(problem.X, problem.Y, family, k=problem.k))
    peer_seconds, support = median_time(lambda: skscope_support(problem), once=True)
    refit = l20.fit(problem.X[:, support], problem.Y, family, k=len(support))
    print(
        f"{name:14} l20dsl {1e3 * seconds:6.1f} ms, {true_rows(problem, fit.support)}/{problem.k} "
        f"true, loglik {fit.loglik:.1f};  skscope {1e3 * peer_seconds:6.0f} ms, "
        f"{true_rows(problem, support)}/{problem.k} true, loglik {refit.loglik:.1f};  "
        f"{peer_seconds / seconds:.0f}×",
        flush=True,
    )


if __name__ == "__main__":
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for name in ("poisson-multi", "multilabel"):
        compare(name, workloads.make(name, seed))
    compare("user-declared", truncated_problem(seed))
