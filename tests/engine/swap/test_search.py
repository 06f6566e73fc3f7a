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
    return tables.regression(name, least_squares=True)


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


@pytest.mark.parametrize("seed", range(4))
def test_near_copies_of_a_few_columns_do_not_crowd_out_the_rest(seed):
    problem = workloads.draw("bernoulli", 600, 2000, 3, 10, 0.99, 1.2, seed)
    fit = l20.fit(problem.X, problem.Y, family_of(problem), k=10)
    assert -fit.loglik / 600 <= workloads.mean_loss(problem, problem.support)


@pytest.mark.parametrize("name", ["gaussian-correlated", "multinomial-correlated", "poisson"])
def test_a_path_with_many_candidates_rises_through_true_fits(name):
    problem = workloads.make(name, seed=12)
    path = l20.path(problem.X, problem.Y, family_of(problem), k_max=2 * problem.k)
    losses = np.array([workloads.mean_loss(problem, step.support) for step in path])
    rises = np.diff([step.loglik for step in path]) / len(problem.X)
    np.testing.assert_allclose(rises, -np.diff(losses), rtol=1e-7)
    assert rises.min() > 0
    assert losses[problem.k] <= workloads.mean_loss(problem, problem.support) + 1e-12


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-5])
@pytest.mark.parametrize("rho", [0.0, 0.99, 0.9999999])
def test_least_squares_keep_their_digits_however_they_are_found(rho, noise):
    X, rng = draw("gaussian", p=8, rho=rho).X, np.random.default_rng(0)
    Y = X[:, :4] @ rng.normal(size=(4, 2)) + noise * rng.normal(size=(200, 2))
    for fit in l20.path(X, Y, FAMILIES["gaussian"], k_max=6, keep=[7]):
        variances = residual_squares(X, Y, fit.support) / 200
        np.testing.assert_allclose(fit.constants["variance"], variances, rtol=1e-9)
        residuals = Y - fit.predict(X)
        np.testing.assert_allclose(np.mean(residuals**2, axis=0), variances, rtol=1e-9)


def test_spectra_too_large_to_gather_at_once_reach_the_same_optimum():
    X, Y, family = table("tecator")
    fit = l20.fit(np.tile(X, (15, 1)), np.tile(Y, (15, 1)), family, k=4)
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
