"""How folds are scored, the tuning of the ridge, and the average of the folds' fits."""

import numpy as np
import pytest
import tables
from problems import draw, least_squares
from scipy import optimize, stats
from sklearn.model_selection import KFold

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.glm.refit import Refitter

FOLDS = list(KFold(3).split(range(198)))


def out_of_fold(X, Y, family, **options):
    fits = (l20.fit(X[a], Y[a], family, **options).predict(X[b]) for a, b in FOLDS)
    return np.concatenate(list(fits))


@pytest.mark.parametrize("name", ["gaussian", "negative_binomial"])
def test_constants_are_estimated_from_the_held_out_errors(name):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (198, 5))
    eta = 1 + X[:, 0] - X[:, 1]
    if name == "gaussian":
        y, logpdf = eta + rng.uniform(-1, 1, 198), stats.norm.logpdf
    else:
        y = rng.poisson(rng.gamma(2, np.exp(eta) / 2))

        def logpdf(y, mean, r):
            return stats.nbinom.logpmf(y, r, r / (r + mean))

    cv = l20.cross_validate(X, y, getattr(families, name), folds=FOLDS, k_max=2)
    mean = out_of_fold(X, y, getattr(families, name), k=2)
    best = optimize.minimize_scalar(lambda c: -logpdf(y, mean, c).sum(), bounds=(0.1, 20))
    expected = -logpdf(y, mean, best.x).reshape(3, -1).mean(axis=1)
    np.testing.assert_allclose(cv.scores[:, 2], expected, rtol=1e-4)


@pytest.mark.parametrize("far", [5, 15, 300])
@pytest.mark.parametrize("name", ["gaussian", "poisson", "negative_binomial"])
def test_one_extrapolating_row_does_not_choose_the_size(name, far):
    problem = draw("gaussian" if name == "gaussian" else "poisson", n=300)
    X = problem.X.copy()
    X[0, problem.support] = far
    folds = [(a[a > 0], b) for a, b in KFold(5).split(X)]
    cv = l20.cross_validate(X, problem.Y, getattr(families, name), folds=folds, k_max=6)
    assert 3 <= cv.choice() <= 4


def test_only_the_automatic_ridge_counts_a_moderate_error_on_an_extreme_row_in_full():
    rng = np.random.default_rng(0)
    X = np.append(4, rng.uniform(-1, 1, 197))[:, None]
    y = 3 * X[:, 0] + np.append(2.5, rng.uniform(-1, 1, 197))
    tuned = l20.cross_validate(X, y, families.gaussian, folds=FOLDS, ridge="auto")
    errors = y - out_of_fold(X, y, families.gaussian, k=1, ridge=tuned.ridge)
    full = -stats.norm.logpdf(errors, scale=np.sqrt(np.mean(errors**2)))
    assert tuned.mean[1] == pytest.approx(full.mean())
    sd = np.sqrt(np.mean(errors[1:] ** 2))
    cut = -stats.norm.logpdf(errors.clip(max=3 * sd), scale=sd)
    given = l20.cross_validate(X, y, families.gaussian, folds=FOLDS, ridge=tuned.ridge)
    assert given.mean[1] == pytest.approx(cut.mean())


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")
def test_the_negative_binomial_on_spider_picks_a_useful_size():
    cv = l20.cross_validate(*tables.arrays("spider"), families.negative_binomial)
    assert cv.best().k >= 2
    assert cv.mean.max() < 2 * cv.mean[0]


def test_a_sequence_of_ridges_gives_each_ones_own_result():
    problem = draw("gaussian", n=40, p=12, k=8, norm=0.3)
    given = problem.X, problem.Y, least_squares
    cv = l20.cross_validate(*given, ridge=[30, 0, 3000])
    assert (list(cv.by_ridge), cv.ridge) == ([0, 30, 3000], 30)
    for ridge, each in cv.by_ridge.items():
        np.testing.assert_allclose(each.scores, l20.cross_validate(*given, ridge=ridge).scores)
    np.testing.assert_allclose(cv.best().coef, l20.fit(*given, k=cv.best().k, ridge=30).coef)


@pytest.mark.parametrize("solver", ["swap", "iiht"])
def test_the_automatic_ridge_ignores_the_units_and_suits_many_weak_rows(solver):
    problem = draw("gaussian", n=1060, p=25, k=20, norm=0.4)
    X, Y, new_X, new_Y = problem.X[:60], problem.Y[:60], problem.X[60:], problem.Y[60:]
    plain, tuned, scaled = (
        l20.cross_validate(X, unit * Y, families.gaussian, ridge=ridge, solver=solver)
        for unit, ridge in [(1, 0), (1, "auto"), (1000, "auto")]
    )
    np.testing.assert_allclose(scaled.best().coef, 1000 * tuned.best().coef, rtol=1e-5)
    fits = plain.best(), tuned.best()
    errors = [np.square(fit.predict(new_X) - new_Y).mean() for fit in fits]
    assert errors[1] < 0.95 * errors[0]


def test_the_automatic_ridge_adds_no_rows_to_the_default_fit_of_a_sparse_truth():
    problem = draw("poisson", n=400, p=1000)
    cv = l20.cross_validate(problem.X, problem.Y, families.poisson, ridge="auto")
    default = l20.fit(problem.X, problem.Y, families.poisson)
    assert set(problem.support) <= set(cv.best().support) <= set(default.support)


def test_stronger_automatic_ridges_get_larger_sizes():
    problem = draw("gaussian", n=100, p=60, k=5, norm=3.0)
    cv = l20.cross_validate(problem.X, problem.Y, families.gaussian, ridge="auto")
    assert [[fit.k for fit in each.path] for each in cv.by_ridge.values()] == [
        [0, 3, 5, 8, 12, 19],
        [0, 5, 8, 12, 19, 30],
        [0, 8, 12, 19, 30],
        [0, 12, 19, 30],
    ]


@pytest.mark.parametrize("effort", [0, 1])
def test_the_automatic_ridge_costs_at_most_three_times_the_refits_of_one(effort, monkeypatch):
    problem, refit, calls = draw("poisson", n=200, p=300), Refitter.fit, []
    monkeypatch.setattr(Refitter, "fit", lambda *a, **k: calls.append(0) or refit(*a, **k))
    given = problem.X, problem.Y, families.poisson
    ridge = l20.cross_validate(*given, ridge="auto", effort=effort).ridge
    tuning = len(calls)
    l20.cross_validate(*given, ridge=ridge, effort=effort)
    assert 0 < tuning <= 3 * (len(calls) - tuning)


def test_the_average_is_the_mean_of_the_folds_fits_at_greedily_picked_sizes(tmp_path):
    problem = draw("poisson", n=198, k=5, norm=0.2)
    X, Y, options = problem.X * 3 + 5, problem.Y, {"keep": [0]}
    average = l20.cross_validate(X, Y, families.poisson, folds=FOLDS, k_max=4, **options).average()
    fits = (
        l20.fit(X[a], Y[a], families.poisson, k=k, **options) for k in range(5) for a, _ in FOLDS
    )
    etas = np.reshape([fit.predict(X, kind="eta") for fit in fits], (5, 3, *Y.shape))
    unseen = np.hstack([etas[:, f, b] for f, (_, b) in enumerate(FOLDS)])
    picks = []
    for _ in range(5):
        means = [np.exp(unseen[[*picks, k]].mean(axis=0)) for k in range(5)]
        picks.append(np.argmax([stats.poisson.logpmf(Y, mean).sum() for mean in means]))
    assert len(set(picks)) > 1
    eta = etas[picks].mean(axis=(0, 1))
    np.testing.assert_allclose(average.predict(X, kind="eta"), eta, atol=1e-6)
    assert average.loglik == pytest.approx(stats.poisson.logpmf(Y, np.exp(eta)).sum())
    assert np.isnan(average.stderr).all()
    average.save(tmp_path / "fit.json")
    np.testing.assert_allclose(l20.load(tmp_path / "fit.json").predict(X), np.exp(eta), rtol=1e-5)


@pytest.mark.parametrize("name", ["multivariate_gaussian", "ordinal", "cox", "multinomial"])
def test_other_kinds_of_likelihood_are_scored_and_averaged(name):
    problem = draw("gaussian", n=300, q=2 if name == "multivariate_gaussian" else 1)
    Y = {"cox": np.exp(problem.Y), "multivariate_gaussian": problem.Y}
    Y = Y.get(name, np.digitize(problem.Y[:, 0], [-1, 1]))
    cv = l20.cross_validate(problem.X, Y, getattr(families, name), k_max=5)
    np.testing.assert_array_equal(cv.best("1se").support, problem.support)
    assert cv.average().loglik == pytest.approx(300 * cv.average().score(problem.X, Y))
    assert cv.average().loglik == pytest.approx(cv.best().loglik, rel=0.05)


@pytest.mark.parametrize("ridge", ["best", [], [1, -1], [np.nan], range(1000)])
def test_a_bad_ridge_is_named(ridge):
    with pytest.raises(ValueError, match="ridge"):
        l20.cross_validate(np.eye(6), np.arange(6), least_squares, ridge=ridge)
