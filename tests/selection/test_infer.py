"""Intervals after selection, and the false discovery rate."""

import infer
import numpy as np
import pytest
from problems import draw

import l20dsl as l20
from l20dsl import families


def test_intervals_cover_noise_that_naive_ones_miss():
    honest, naive = [], []
    for seed in range(60):
        noise = draw("gaussian", n=60, p=200, k=0, seed=seed)
        given = noise.X, noise.Y[:, 0], families.gaussian
        tables = (
            l20.infer(*given, k=2, seed=seed).intervals(),
            l20.fit(*given, k=2).intervals(naive=True),
        )
        for p_values, table in zip((honest, naive), tables, strict=True):
            p_values += table.loc[table["term"].str.startswith("x"), "p"].tolist()
    assert np.mean(np.array(honest) < 0.05) < 0.1
    assert 0.4 < np.mean(honest) < 0.6
    assert np.mean(np.array(naive) < 0.05) > 0.7


@pytest.mark.parametrize(
    "options", [{}, {"k": 3}, {"fdr": 0.01}, {"k": 3, "ridge": 50.0}, {"k": 3, "solver": "iiht"}]
)
def test_every_way_to_the_same_rows_gives_the_same_unshrunken_fit(options):
    problem = draw("poisson", n=600)
    fit = l20.infer(problem.X, problem.Y, families.poisson, share=0.7, **options)
    alone = l20.infer(problem.X[:, problem.support], problem.Y, families.poisson, share=0.7, k=3)
    np.testing.assert_array_equal(fit.support, problem.support)
    np.testing.assert_allclose(fit.coef[problem.support], alone.coef, rtol=1e-5)
    assert fit.selection.n == 180
    assert "on 70% of the observations" in fit.summary()


def test_rare_columns_are_covered():
    assert infer.coverage(infer.SELECTED["rare columns, skewed y, noise"], range(50))[0] >= 0.93


@pytest.mark.parametrize("rare", [False, True])
def test_intervals_are_no_wider_than_a_plain_fit_of_the_second_part(rare, monkeypatch):
    second = np.arange(400) % 2
    monkeypatch.setattr("l20dsl.selection.infer._selecting", lambda *_: 1.0 - second)
    widths = []
    for rng in map(np.random.default_rng, range(20)):
        X = (rng.random((400, 3)) < 0.04) * 1.0 if rare else rng.normal(size=(400, 3))
        given = X, rng.normal(size=400), families.gaussian
        fits = l20.infer(*given, k=3), l20.fit(*given, k=3, repeats=second)
        tables = (fit.intervals(naive=True)[1:4] for fit in fits)
        widths.append([table["upper"] - table["lower"] for table in tables])
    ours, plain = np.median(widths, axis=(0, 2))
    assert ours <= plain * (1 + 1e-9)


def test_clusters_stay_whole():
    problem, rows = draw("gaussian", n=40, p=100, k=0), np.arange(40).repeat(5)
    once = l20.infer(problem.X, problem.Y, families.gaussian, k=2)
    copied = l20.infer(problem.X[rows], problem.Y[rows], families.gaussian, k=2, clusters=rows)
    np.testing.assert_allclose(copied.coef, once.coef, atol=1e-9)


def test_the_repeats_of_a_row_are_divided():
    X, y = np.array([[0.0], [0], [1], [1]]), np.array([0, 1, 0, 1])
    fit = l20.infer(X, y, families.bernoulli, repeats=[4000, 1000, 1000, 4000], k=1)
    assert fit.coef.item() == pytest.approx(np.log(16), abs=0.2)
    assert fit.selection.n == pytest.approx(5000, abs=200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": 1}, "share must"),
        ({"share": 1e-6}, "leaves one part empty"),
        ({"share": 0.98, "k": 5}, "4 observations are left"),
        ({"fdr": 0.1, "k": 2}, "k and fdr both set the size"),
        ({"fdr": 10}, "fdr must"),
    ],
)
def test_bad_options_are_named(options, message):
    problem = draw("gaussian")
    with pytest.raises(ValueError, match=message):
        l20.infer(problem.X, problem.Y, families.gaussian, **options)


@pytest.mark.parametrize(("name", "gain"), [("independent", 2.5), ("correlated 0.7", 1.2)])
def test_fdr_finds_more_weak_rows_and_few_false_ones(name, gain):
    false, found, default = infer.discoveries(infer.WEAK[name], range(100, 115))
    assert false < 0.14
    assert found > gain * default


def test_fdr_holds_among_near_copies():
    assert infer.discoveries(infer.WEAK["correlated 0.9"], range(100, 115))[0] < 0.12


def test_fdr_keeps_a_column_that_has_an_exact_copy():
    problem = draw("gaussian")
    X = np.hstack((problem.X, problem.X[:, problem.support]))
    assert l20.fit(X, problem.Y, families.gaussian, fdr=0.01).k == 3
