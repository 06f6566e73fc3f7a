"""The default solver, the exact one and paths against brute force, over families and options."""

import itertools

import mpmath
import numpy as np
import pytest
from brute_force import FAMILIES, LEAST_SQUARES, draw, every_subset, least, seeds, with_options

import l20dsl as l20
from l20dsl import families


def close(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("seed", seeds(32))
def test_solvers_agree_with_brute_force(seed):
    kind = list(FAMILIES)[seed % len(FAMILIES)]
    case = with_options(draw(kind, seed, p=6 + seed % 3 // 2, q=1 + seed % 5 // 2), seed)
    values = every_subset(case.count, case.objective)
    path = case.call(l20.path, k_max=3)
    for k, penalty in (1, None), (2, None), (3, None), (None, 0.3), (None, 2.0):
        best = least(values, k, penalty or 0.0)
        proven = case.call(l20.fit, k=k, penalty=penalty, solver="exact")
        assert (proven.objective, proven.optimal) == (close(best), True)
        for fit in case.call(l20.fit, k=k, penalty=penalty), path[k] if k else proven:
            support = sorted({*case.groups[fit.support]} - {*case.groups[list(case.keep)]})
            charge = (penalty or 0.0) * len(support)
            assert fit.objective == close(values[tuple(support)] + charge)
            assert fit.objective == close(best)


@pytest.mark.parametrize("ridge", [0.0, 5.0])
@pytest.mark.parametrize(
    "kinds", [("gaussian", "poisson"), ("least squares", "bernoulli", "gamma")]
)
def test_mixed_models_agree_with_brute_force(kinds, ridge):
    weights = np.random.default_rng(0).lognormal(size=70)
    cases = [draw(kind, 3, p=5, q=1)._replace(ridge=ridge, weights=weights) for kind in kinds]
    table = dict(zip("abcde", cases[0].X.T, strict=True))
    table |= {case.kind: case.Y[:, 0] for case in cases}
    terms = l20.sparse("a + b + c + d + e")
    model = l20.Model(*(FAMILIES[kind](terms).observe(kind) for kind in kinds))
    values = every_subset(5, lambda support: sum(case.objective(support) for case in cases))
    for k, solver in itertools.product((1, 2, 3), ("swap", "exact")):
        fit = model.fit(table, k=k, ridge=ridge, weights=weights, solver=solver)
        assert fit.objective == close(least(values, k))
        assert fit.optimal or solver == "swap"


def filip(rng):
    x = np.linspace(-8.8, -3.1, 40)
    return x[:, None] ** np.arange(1, 11), np.sin(2.2 * x) + 0.003 * rng.normal(size=40)


def wampler(rng):
    powers = np.arange(21.0)[:, None] ** np.arange(1, 9)
    return powers, 1 + powers[:, :5].sum(axis=1) + rng.normal(size=21)


def near_copies(rng):
    X = rng.normal(size=(40, 7))
    y = X[:, 3] + 0.5 * X[:, 4] + 0.1 * rng.normal(size=40)
    X[:, 3], X[:, 4] = X[:, 0] + 1e-9 * X[:, 3], X[:, 1] + 1e-6 * X[:, 4]
    return X, y


def near_fits(rng):
    y = rng.normal(size=40)
    return y[:, None] + rng.normal(size=(40, 6)) * np.geomspace(3e-9, 3e-10, 6), y


@pytest.mark.filterwarnings("ignore::l20dsl.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("problem", "sizes"),
    [(filip, (8, 9, 10)), (wampler, (5, 7)), (near_copies, (2, 4, 7)), (near_fits, (1,))],
)
def test_no_false_proof_on_nearly_dependent_columns(problem, sizes):
    X, y = problem(np.random.default_rng(0))
    n, p = X.shape
    with mpmath.workdps(80):
        columns = mpmath.matrix(np.column_stack((np.ones(n), X, y)).tolist())
        gram = columns.T * columns

        def rss(support):
            at = [0, *(j + 1 for j in support), p + 1]
            part = mpmath.matrix([[gram[i, j] for j in at] for i in at])
            return float(mpmath.cholesky(part)[len(at) - 1, len(at) - 1] ** 2)

        lowest = {k: min(map(rss, itertools.combinations(range(p), k))) for k in sizes}
    for k, best in lowest.items():
        for family, objective in (
            (families.gaussian, n / 2 * (1 + np.log(2 * np.pi * best / n))),
            (LEAST_SQUARES, (best + n * np.log(2 * np.pi)) / 2),
        ):
            for solver in "exact", "swap":
                fit = l20.fit(X, y, family, k=k, solver=solver)
                assert fit.objective - fit.gap <= objective + 1e-4
                assert fit.gap == 0 or not fit.optimal


@pytest.mark.parametrize("ridge", [0.0, 5.0])
def test_a_copy_of_a_column_counts_under_bounds(ridge):
    case = draw("poisson", 0, p=5, signal=0.8)._replace(ridge=ridge, bounds=(-0.1, 0.1))
    case.X[:, 3:] = case.X[:, :2]
    values = every_subset(5, case.objective)
    for k in 2, 3, 4:
        fit = case.call(l20.fit, k=k, bounds=case.bounds)
        assert (fit.objective, fit.optimal) == (close(least(values, k)), True)
