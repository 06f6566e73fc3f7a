"""The default solver against enumeration."""

from itertools import combinations

import numpy as np
import pytest
import tables
import workloads
from problems import FAMILIES, draw, family_of, least_squares, ranked_subsets, residual_squares

import l20dsl as l20

ENTRIES = [(name, int(k)) for name, sizes in tables.BEST_SUBSETS.items() for k in sizes]
pytestmark = pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")


def table(name):
    (X, Y), family = tables.arrays(name), tables.MANIFEST[name]["family"]
    if family == "gaussian":
        return X, (Y - Y.mean(axis=0)) / Y.std(axis=0, ddof=1), least_squares
    return X, Y, FAMILIES[family]


@pytest.mark.parametrize(("name", "k"), ENTRIES)
def test_finds_the_known_best_subset_and_the_runner_up(name, k):
    record = tables.BEST_SUBSETS[name][str(k)]
    fit = l20.fit(*table(name), k=k)
    assert set(fit.selected) == set(record["columns"])
    second = fit.runners_up[0]
    assert set(second.selected) == set(record["runner_up"]["columns"])
    if "rss" in record:
        behind = (record["runner_up"]["rss"] - record["rss"]) / 2
    else:
        behind = record["loglik"] - record["runner_up"]["loglik"]
        assert fit.separated == bool(record["no_finite_mle"])
    assert second.behind == pytest.approx(behind, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["ldpe", "tecator", "yeast", "cookie", "wine", "spider", "nmes1988"]
)
def test_a_path_agrees_with_single_fits_and_never_falls(name):
    data = table(name)
    path = l20.path(*data, k_max=5)
    for k, step in enumerate(path):
        if not step.separated:
            assert step.selected == l20.fit(*data, k=k).selected
            assert step.loglik >= path[max(k - 1, 0)].loglik


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("estimated", [False, True])
def test_matches_enumeration_on_subsamples_of_spectra(seed, estimated):
    X, Y, _ = table("tecator")
    rows = np.random.default_rng(seed).choice(len(X), 100, replace=False)
    X, Y = X.to_numpy()[rows, seed::4], Y[rows]
    total = np.prod if estimated else np.sum
    _, best = ranked_subsets(lambda s: total(residual_squares(X, Y, s)), 25, 3)[0]
    fit = l20.fit(X, Y, FAMILIES["gaussian"] if estimated else least_squares, k=3)
    assert tuple(fit.support) == best


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_matches_enumeration_on_correlated_columns(family, seed):
    problem = draw(family, n=120, p=10, k=4, rho=0.95, norm=0.5, seed=seed)
    _, best = ranked_subsets(lambda s: workloads.mean_loss(problem, s), 10, 3)[0]
    assert tuple(l20.fit(problem.X, problem.Y, family_of(problem), k=3).support) == best


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_groups_match_enumeration(family, seed):
    problem = draw(family, n=150, p=14, k=5, rho=0.8, norm=0.5, seed=seed)
    groups = np.random.default_rng(seed).permutation(np.arange(14) % 6)
    subsets = (np.flatnonzero(np.isin(groups, pair)) for pair in combinations(range(6), 2))
    best = min(subsets, key=lambda s: workloads.mean_loss(problem, s))
    fit = l20.fit(problem.X, problem.Y, family_of(problem), k=2, groups=groups)
    assert fit.k == 2
    np.testing.assert_array_equal(fit.support, best)


@pytest.mark.parametrize("penalty", [0.5, 3.0, 20.0])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_penalty_matches_enumeration(family, penalty):
    problem = draw(family, n=100, p=7, k=4, rho=0.8, norm=0.4)
    subsets = (s for k in range(8) for s in combinations(range(7), k))
    best = min(subsets, key=lambda s: 100 * workloads.mean_loss(problem, s) + penalty * len(s))
    fit = l20.fit(problem.X, problem.Y, family_of(problem), penalty=penalty)
    assert tuple(fit.support) == best
    assert fit.objective == pytest.approx(penalty * len(best) - fit.loglik)


@pytest.mark.parametrize("name", workloads.SHAPES)
def test_is_no_worse_than_the_true_rows_on_the_workloads(name):
    problem = workloads.make(name, seed=11)
    fit = l20.fit(problem.X, problem.Y, family_of(problem), k=problem.k)
    assert fit.converged
    losses = (workloads.mean_loss(problem, s) for s in (fit.support, problem.support))
    assert next(losses) <= next(losses) + 1e-12


def test_spectra_too_large_to_gather_at_once_reach_the_same_optimum():
    X, Y, family = table("tecator")
    fit = l20.fit(np.tile(X, (5, 1)), np.tile(Y, (5, 1)), family, k=4)
    assert list(X.columns[fit.support]) == tables.BEST_SUBSETS["tecator"]["4"]["columns"]


def test_the_same_seed_gives_the_same_answer():
    first, second = (l20.fit(*table("tecator"), k=12, seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.coef, second.coef)


def test_many_classes_are_fitted_without_the_whole_hessian():
    problem = draw("multinomial", n=3000, p=20, q=40, k=6, norm=3.0)
    fit = l20.fit(problem.X, problem.Y, FAMILIES["multinomial"], k=6)
    assert fit.converged
    assert -fit.loglik / 3000 == pytest.approx(
        workloads.mean_loss(problem, problem.support), rel=1e-10
    )


def test_a_time_limit_is_reported():
    with pytest.warns(l20.ConvergenceWarning, match="time_limit"):
        fit = l20.fit(*table("tecator"), k=10, time_limit=1e-6)
    assert not fit.converged
    assert fit.k == 10
