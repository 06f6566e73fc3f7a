"""Information criteria under weights, clusters, a quasi-likelihood, and few observations."""

import numpy as np
import pytest
import tables
from problems import draw

import l20dsl as l20
from l20dsl import families

least_squares = l20.Family("quasi-Gaussian", support=l20.reals, T="y", phi="theta**2/2")


def test_ebic_picks_nothing_from_spectra_of_a_shuffled_response():
    table, rng = tables.frame("glucose"), np.random.default_rng(0)
    X, y = table.drop(columns="glucose").to_numpy(), table["glucose"].to_numpy()
    sizes = [l20.path(X, rng.permutation(y), families.gaussian).best().k for _ in range(6)]
    assert sizes == [0] * 6


@pytest.mark.parametrize("k", [0, 2])
def test_ebic_stops_at_the_true_rows_of_a_short_wide_table(k):
    def exact(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(30, 1000))
        y = 3 * X[:, :k].sum(axis=1) + rng.normal(size=30)
        return l20.path(X, y, families.gaussian).best().support.tolist() == list(range(k))

    assert sum(map(exact, range(20))) >= 17


@pytest.mark.parametrize("name", ["aic", "bic", "ebic"])
def test_least_squares_has_the_gaussians_differences_in_any_units(name):
    problem = draw("gaussian")
    expected = l20.path(problem.X, problem.Y[:, 0], families.gaussian, k_max=6).criterion(name)
    for unit in 1e-6, 1e6:
        found = l20.path(problem.X, unit * problem.Y[:, 0], least_squares, k_max=6).criterion(name)
        np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-6)


def test_copies_in_a_cluster_count_once():
    problem = draw("gaussian")
    once = l20.path(problem.X, problem.Y, families.gaussian, k_max=5)
    rows = np.arange(200).repeat(4)
    copied = l20.path(problem.X[rows], problem.Y[rows], families.gaussian, k_max=5, clusters=rows)
    np.testing.assert_allclose(copied.criterion("ebic"), once.criterion("ebic"))


def test_uneven_weights_do_not_let_noise_in():
    def size(seed):
        rng = np.random.default_rng(seed)
        X, y, weights = rng.normal(size=(300, 100)), rng.normal(size=300), rng.lognormal(9, 1, 300)
        return l20.path(X, y, families.gaussian, weights=weights, k_max=5).best().k

    assert [size(seed) for seed in range(20)].count(0) >= 17
