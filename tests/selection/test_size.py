"""The default size."""

import messy
import numpy as np
import pytest
import size
import tables
import workloads
from problems import FAMILIES, draw, least_squares
from scipy import stats

import l20dsl as l20
from l20dsl import families
from l20dsl.selection.size import entry
from l20dsl.selection.size.tails import Sample, quadratic_form_quantile, resampled_score

pytestmark = pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")


@pytest.mark.parametrize("tail", [0.3, 0.05, 1e-4, 1e-9])
@pytest.mark.parametrize(("d", "copies"), [(1, 1), (4, 1), (3, 5)])
def test_quantile_of_equal_weights_is_chi_squared(d, copies, tail):
    quantile = quadratic_form_quantile(np.full(d, 2.5), copies, stats.norm.isf(tail))
    assert quantile == pytest.approx(2.5 * stats.chi2.isf(tail, d * copies), rel=0.03)


def test_quantile_of_unequal_weights_matches_simulation():
    weights = np.array([0.1, 0.5, 1.0, 4.0])
    draws = np.random.default_rng(0).chisquare(1, (400_000, 4)) @ weights
    quantile = quadratic_form_quantile(weights, 1, stats.norm.isf(0.01))
    assert quantile == pytest.approx(np.quantile(draws, 0.99), rel=0.02)


@pytest.mark.parametrize("tail", [1e-2, 1e-5])
def test_resampled_score_of_a_rare_column_is_the_gamma_tail(tail):
    residuals = stats.expon.ppf((np.arange(200_000) + 0.5) / 200_000)
    part = Sample(np.array([1.0, 0.0]), np.array([8.0, 392.0])), Sample(residuals, np.ones(200_000))
    score = resampled_score([part], stats.gamma.isf(tail, 8) - 8)
    assert score == pytest.approx(stats.norm.isf(tail), abs=0.03)


def test_resampled_score_of_two_parts_matches_simulation():
    rng = np.random.default_rng(0)
    pairs = [
        (rng.lognormal(size=n), rng.gamma(2, size=300) * unit) for n, unit in ((20, 1), (5, 3))
    ]
    sums = sum(rng.choice(e - e.mean(), (200_000, len(c))) @ c for c, e in pairs)
    parts = [tuple(Sample(x, np.ones(len(x))) for x in pair) for pair in pairs]
    score = resampled_score(parts, np.quantile(sums, 0.998))
    assert score == pytest.approx(stats.norm.isf(0.002), abs=0.08)


PROBLEMS = messy.SIZE | {
    name: size.VARIANTS[name]
    for name in (
        "skewed, normal, six rows",
        "groups of rare columns",
        "three outlying rows",
        "15 clusters",
        "40 unequal clusters",
    )
}


@pytest.mark.filterwarnings("ignore::l20dsl.ConvergenceWarning")
@pytest.mark.parametrize("signal", [False, True])
@pytest.mark.parametrize("name", PROBLEMS)
def test_messy_problems_get_exactly_their_true_rows(name, signal):
    assert size.rate(PROBLEMS[name], signal, range(100, 110)) >= 0.8


def test_one_wild_residual_does_not_hide_sparse_columns():
    assert size.rate(size.VARIANTS["sparse columns, one wild residual"], True, range(20)) >= 0.85


@pytest.mark.parametrize("name", ["nhanes2", "epil"])
def test_surveys_and_visits_select_no_noise(name):
    tables.location(name)
    (problem,) = (problem for label, problem in size.tables().items() if label.startswith(name))
    assert size.rate(problem, False, range(100, 110)) >= 0.9


def margins(X, Y, family, monkeypatch, **options):
    """Return every margin that the tests of a default fit find, and its support."""
    found = []
    with monkeypatch.context() as patch:
        for name in "tail_margin", "sandwich_margin", "clipped_margin":
            original = getattr(entry._Residuals, name)

            def record(*arguments, method=original):
                found.append(method(*arguments))
                return found[-1]

            patch.setattr(entry._Residuals, name, record)
        support = l20.fit(X, Y, family, **options).support.tolist()
    return found, support


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_tests_see_repeats_as_rows_and_weights_without_scale(family, clustered, monkeypatch):
    rng = np.random.default_rng(1)
    X, weights = rng.lognormal(size=(150, 20)), rng.lognormal(0, 0.5, 150)
    Y = rng.poisson(np.sqrt(X[:, :2] * rng.gamma(3, size=(150, 1))))
    repeats, clusters = rng.integers(4, size=150), np.arange(150) // 3
    rows, family = np.arange(150).repeat(repeats), getattr(families, family)
    given = {"weights": weights} | ({"clusters": clusters} if clustered else {})
    counted, support = margins(X, Y, family, monkeypatch, repeats=repeats, **given)
    given = {name: values[rows] for name, values in given.items()} | {
        "weights": 1e3 * weights[rows]
    }
    repeated, same = margins(X[rows], Y[rows], family, monkeypatch, **given)
    assert support == same
    assert len(counted) > 2
    np.testing.assert_allclose(counted, repeated, rtol=1e-4)


def test_near_normal_columns_are_not_tested_one_by_one(monkeypatch):
    problem = workloads.draw("gaussian", 500, 300, 3, 10, 0.5, 0.6, seed=0)
    found, support = margins(problem.X, problem.Y, families.gaussian, monkeypatch)
    assert (found, support) == ([], problem.support.tolist())


@pytest.mark.parametrize("rows", [0, 2])
def test_responses_with_their_own_gaps_share_their_rows(rows):
    def exact(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 500))
        Y = 0.5 * X[:, :rows].sum(axis=1, keepdims=True) + rng.normal(size=(300, 4))
        Y[rng.random(Y.shape) < [0, 0.5, 0.95, 0.95]] = np.nan
        return l20.fit(X, Y, families.gaussian, missing="drop").support.tolist() == [0, 1][:rows]

    assert sum(map(exact, range(30))) >= 26


def test_a_quasi_likelihood_has_one_size_in_any_units():
    family = l20.Family("quasi-Gaussian", support=l20.reals, T="y", phi="theta**2/2")
    for seed in range(10):
        problem = workloads.draw("gaussian", 60, 200, 1, 4, 0.5, 0.7, seed)
        sizes = {l20.fit(problem.X, unit * problem.Y, family).k for unit in (1e-4, 1, 1e4)}
        assert len(sizes) == 1


def test_recovers_the_true_rows_of_the_workloads():
    exact = []
    for name in (name for name in workloads.SHAPES if "correlated" not in name):
        for seed in (20, 21):
            problem = workloads.make(name, seed)
            fit = l20.fit(problem.X, problem.Y, FAMILIES[problem.family])
            exact.append(np.array_equal(fit.support, problem.support))
    assert np.mean(exact) >= 0.85


@pytest.mark.parametrize("family", FAMILIES)
def test_pure_noise_selects_nothing(family):
    problems = (draw(family, n=30, p=1000, k=0, seed=seed) for seed in range(50))
    assert np.mean([l20.fit(p.X, p.Y, FAMILIES[family]).k == 0 for p in problems]) >= 0.88


@pytest.mark.parametrize(
    "name", [n for n, entry in tables.MANIFEST.items() if "weights" not in entry]
)
def test_a_table_with_permuted_rows_selects_nothing(name):
    (X, Y), rng = tables.arrays(name), np.random.default_rng(0)
    family = getattr(families, tables.MANIFEST[name]["family"])
    sizes = [l20.fit(rng.permutation(X.to_numpy()), Y, family).k for _ in range(25)]
    assert sizes.count(0) >= 22


def test_groups_of_unequal_size_pay_for_their_columns():
    groups, exact = np.repeat(np.arange(40), np.tile([1, 1, 3, 10], 10)), 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, len(groups)))
        Y = (
            0.3 * X[:, [0]]
            + 0.25 * X[:, 2:5].sum(axis=1, keepdims=True)
            + rng.normal(size=(300, 2))
        )
        exact += l20.fit(X, Y, families.gaussian, groups=groups).support.tolist() == [0, 2, 3, 4]
    assert exact >= 17


def test_a_larger_alpha_admits_more_noise():
    problems = [draw("gaussian", k=0, seed=seed) for seed in range(40)]
    rate = np.mean([l20.fit(p.X, p.Y, families.gaussian, alpha=0.5).k > 0 for p in problems])
    assert 0.2 < rate < 0.65


@pytest.mark.parametrize("family", [families.gaussian, least_squares])
def test_an_exact_fit_stops_at_its_columns(family):
    X = draw("gaussian", p=300).X
    fit = l20.fit(X, 3 + X[:, [4, 9]] @ [[1, 2], [-3, 0.5]], family)
    assert fit.support.tolist() == [4, 9]
    assert fit.converged
    assert np.isfinite(fit.loglik)


def test_repeated_rows_are_not_fitted_exactly():
    problem = draw("gaussian", n=8, p=100, k=0)
    fit = l20.fit(problem.X.repeat(50, axis=0), problem.Y.repeat(50, axis=0), families.gaussian)
    assert fit.k <= 5


def test_one_cluster_cannot_choose_a_size():
    problem = draw("gaussian")
    with pytest.raises(l20.DataError, match="one cluster"):
        l20.fit(problem.X, problem.Y, families.gaussian, clusters=["a"] * 200)


def test_repeats_that_sum_to_one_are_refused():
    problem = draw("gaussian")
    with pytest.raises(l20.DataError, match="repeats count observations"):
        l20.fit(problem.X, problem.Y, families.gaussian, repeats=np.full(200, 1 / 200))


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning", "ignore::l20dsl.ConvergenceWarning")
@pytest.mark.parametrize("size", [{}, {"penalty": 15.0}])
@pytest.mark.parametrize("name", ["hurdle_poisson", "bernoulli", "poisson"])
def test_the_walk_ends_where_groups_outnumber_the_rows(name, size):
    for seed in range(6):
        data = l20.theory.simulate(getattr(families, name), n=12, p=600, k=3, seed=seed)
        groups = np.random.default_rng(seed).integers(300, size=600)
        fit = l20.fit(data.X, data.Y, data.family, groups=groups, time_limit=60, **size)
        assert fit.selection.stopped is None
