"""Paths, cross-validation and stability selection."""

import math

import numpy as np
import pytest
from problems import FAMILIES, assert_same_fit, draw
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import l20dsl as l20
from l20dsl import families
from l20dsl.data.sampling import Sampling
from l20dsl.selection.folds import shuffled

problem = draw("poisson")
X, Y = problem.X, problem.Y


@pytest.mark.parametrize("p", [30, 2000])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_path_rises_and_ebic_finds_the_true_rows(name, p):
    problem = draw(name, n=400, p=p)
    path = l20.path(problem.X, problem.Y, FAMILIES[name])
    assert [fit.k for fit in path] == list(range(11))
    assert (np.diff([fit.loglik for fit in path]) > 0).all()
    np.testing.assert_array_equal(path.best("ebic").support, problem.support)
    assert "EBIC" in path.best().summary()


@pytest.mark.parametrize(
    ("name", "parameters"), [("poisson", 9), ("gaussian", 12), ("multinomial", 6)]
)
def test_criteria_count_free_parameters(name, parameters):
    problem = draw(name)
    path = l20.path(problem.X, problem.Y, FAMILIES[name], k_max=2)
    row, deviance = path.to_frame().iloc[2], -2 * path[2].loglik
    assert row["aic"] == pytest.approx(deviance + 2 * parameters)
    assert row["bic"] == pytest.approx(deviance + math.log(200) * parameters)
    assert row["ebic"] == pytest.approx(row["bic"] + 2 * math.log(30 * 29 / 2))


def test_weights_are_repetition_on_a_path():
    counts = np.arange(200) % 3
    weighted = l20.path(X, Y, families.poisson, repeats=counts)
    repeated = l20.path(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), families.poisson)
    np.testing.assert_allclose(weighted.criterion("ebic"), repeated.criterion("ebic"))


@pytest.mark.parametrize("family", [families.poisson, families.gaussian.given(variance=9)])
def test_fold_scores_are_those_of_fits_on_the_training_rows(family):
    rng = np.random.default_rng(0)
    weights, offset = rng.integers(3, size=200), rng.normal(size=200) / 3
    options = {"keep": [0], "ridge": 0.5}
    cv = l20.cross_validate(
        X, Y, family, folds=KFold(3), k_max=3, repeats=weights, offset=offset, **options
    )
    assert all(0 in fit.support for fit in cv.path)
    for scores, (a, b) in zip(cv.scores, KFold(3).split(X), strict=True):
        for k in (0, 3):
            fit = l20.fit(X[a], Y[a], family, k=k, repeats=weights[a], offset=offset[a], **options)
            held_out = fit.score(X[b], Y[b], weights=weights[b], offset=offset[b])
            assert scores[k] == pytest.approx(-held_out, rel=1e-6)


def test_the_rules_pick_the_true_rows_or_few_more():
    cv = l20.cross_validate(X, Y, families.poisson, k_max=8)
    assert set(problem.support) <= set(cv.best().support)
    assert_same_fit(cv.best("1se"), l20.fit(X, Y, families.poisson, k=3))
    np.testing.assert_allclose(cv.stderr, cv.scores.std(axis=0, ddof=1) / math.sqrt(5))
    assert cv.to_frame()["fold4"].tolist() == cv.scores[4].tolist()


def test_selection_inside_folds_does_not_flatter_noise():
    noise = draw("gaussian", n=60, p=2000, k=0)
    assert l20.cross_validate(noise.X, noise.Y, families.gaussian, k_max=4).best().k == 0


def test_parallel_folds_give_the_same_scores():
    serial, parallel = (
        l20.cross_validate(X, Y, families.poisson, k_max=4, n_jobs=j) for j in (1, 2)
    )
    np.testing.assert_array_equal(serial.scores, parallel.scores)


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning", "ignore:The least populated")
@pytest.mark.parametrize("folds", [5, StratifiedKFold(5)])
def test_a_class_of_two_is_in_every_training_set(folds):
    labels = draw("multinomial").Y.copy()
    labels[[10, 11]] = 3
    cv = l20.cross_validate(X, labels, families.multinomial, folds=folds, k_max=0)
    assert cv.scores.max() < 1.3


def test_a_held_out_row_outside_the_domain_scores_infinity():
    x = np.append(np.linspace(0, 1, 99), -5)
    y = np.random.default_rng(0).exponential(1 / (0.1 + 5 * np.abs(x)))
    family, split = families.exponential.with_link("canonical"), (np.arange(99), [99])
    cv = l20.cross_validate(x, y, family, folds=[split])
    assert np.isinf(cv.scores).tolist() == [[False, True]]
    assert cv.best("1se").k == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must"),
        ({"folds": 201}, "folds=201"),
        ({"folds": []}, "no splits"),
        ({"folds": [([0, 1, 2], [2, 3])]}, "row 2"),
        ({"folds": [([0, 1, 2], [200])]}, "fold 0"),
        ({"k": 3}, "k_max"),
        ({"k_max": -1}, "k_max must"),
    ],
)
def test_bad_folds_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        l20.cross_validate(X, Y, families.poisson, **options)


def test_stability_sets_the_true_rows_apart():
    result = l20.stability(X, Y, families.poisson, k=5, subsamples=20)
    assert result.frequencies.sum() == pytest.approx(5)
    assert result.frequencies[problem.support].tolist() == [1, 1, 1]
    assert np.delete(result.frequencies, problem.support).max() < 0.8
    assert set(result.to_frame()["term"][:3]) == {f"x{j}" for j in problem.support}


def copied(times):
    """Noise whose rows each come several times, so that a split cluster gives its answer away."""
    noise, rows = draw("gaussian", n=30, p=300, k=0), np.arange(30).repeat(times)
    return noise.X[rows], noise.Y[rows], rows


@pytest.mark.parametrize("folds", [5, GroupKFold(5)])
def test_folds_keep_clusters_whole(folds):
    X, Y, rows = copied(5)
    assert l20.cross_validate(X, Y, families.gaussian, k_max=4).best().k == 4
    cv = l20.cross_validate(X, Y, families.gaussian, k_max=4, folds=folds, clusters=rows)
    assert cv.best().k == 0
    assert cv.sizes.tolist() == [30] * 5


def test_subsamples_keep_clusters_whole():
    X, Y, rows = copied(5)
    whole = l20.stability(X, Y, families.gaussian, k=1, subsamples=20, clusters=rows)
    once = l20.stability(X[::5], Y[::5], families.gaussian, k=1, subsamples=20)
    np.testing.assert_array_equal(whole.frequencies, once.frequencies)


def test_clusters_that_hold_a_rare_class_are_dealt_to_different_folds():
    clusters, labels = np.arange(120) // 4, np.ones(120, int)
    labels[[5, 50, 100]] = 0
    for seed in range(10):
        place = shuffled(labels, Sampling.read(120, clusters=clusters), np.random.default_rng(seed))
        assert sorted(place[labels == 0] % 3) == [0, 1, 2]


@pytest.mark.parametrize(
    ("folds", "message"),
    [([(range(7), range(7, 150))], "row 7 and trains on its cluster"), (31, "the 30 clusters")],
)
def test_folds_that_would_split_a_cluster_are_refused(folds, message):
    X, Y, rows = copied(5)
    with pytest.raises(ValueError, match=message):
        l20.cross_validate(X, Y, families.gaussian, folds=folds, clusters=rows)
