"""What the search does beyond a descent: enumeration, perturbation and the real loss."""

import messy
import numpy as np
import pytest
import tables
import workloads
from problems import draw, family_of, least_squares, ranked_subsets, residual_squares

import l20dsl as l20
from l20dsl import families

pytestmark = pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("k", [1, 2, 3, 5])
@pytest.mark.parametrize("estimated", [False, True])
def test_few_subsets_are_enumerated_and_the_best_is_proven(seed, k, estimated):
    case, total = messy.low_rank(np.random.default_rng(seed)), np.prod if estimated else np.sum
    _, best = ranked_subsets(lambda s: total(residual_squares(case.X, case.Y, s)), 13, k)[0]
    fit = l20.fit(case.X, case.Y, families.gaussian if estimated else least_squares, k=k)
    assert tuple(fit.support) == best
    assert fit.optimal


@pytest.mark.parametrize("family", ["poisson", "multinomial"])
def test_a_small_glm_is_enumerated_too(family):
    problem = draw(family, p=9, k=4, rho=0.9, norm=0.5)
    _, best = ranked_subsets(lambda s: workloads.mean_loss(problem, s), 9, 2)[0]
    fit = l20.fit(problem.X, problem.Y, family_of(problem), k=2)
    assert tuple(fit.support) == best
    assert fit.optimal


def test_no_proof_comes_from_a_loss_with_estimated_constants_or_from_rounding():
    problem = draw("poisson", p=6)
    assert not l20.fit(problem.X, problem.Y, families.negative_binomial, k=2).optimal
    x = np.linspace(-8.8, -3.1, 82)
    assert not l20.fit(
        x[:, None] ** np.arange(1, 11), np.sin(2 * x), families.gaussian, k=8
    ).optimal


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("steep Poisson", 7),
        ("steep Poisson", 1000),
        ("inverse_gaussian, skewed", 3),
        ("negative_binomial, rare", 1),
    ],
)
def test_the_real_loss_finds_planted_rows_that_a_descent_misses(name, seed):
    case = messy.SEARCH[name](np.random.default_rng(seed))
    options = {"family": getattr(families, case.family), "k": 3, **case.options}
    planted = l20.fit(case.X[:, :3], case.Y, **options).loglik
    assert l20.fit(case.X, case.Y, effort=0, **options).loglik < planted - 5
    assert l20.fit(case.X, case.Y, **options).loglik > planted - 1e-6


def test_perturbations_find_the_optimum_that_a_descent_misses():
    data, record = tables.regression("tecator", True), tables.BEST_SUBSETS["tecator"]["4"]
    assert set(l20.fit(*data, k=4, effort=0).selected) != set(record["columns"])
    assert set(l20.fit(*data, k=4).selected) == set(record["columns"])


@pytest.mark.parametrize("name", ["tecator", "glucose"])
def test_a_path_is_as_good_as_single_fits(name):
    table = tables.frame(name)
    data = table.iloc[:, :-3], table.iloc[:, -1], families.gaussian
    for k, step in enumerate(l20.path(*data, k_max=7)):
        assert step.loglik >= l20.fit(*data, k=k).loglik - 1e-6
