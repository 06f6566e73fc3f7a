"""Changes to the data that must change nothing but order and units, in every solver."""

import numpy as np
import pandas as pd
import pytest
from problems import FAMILIES, assert_same_fit, draw, least_squares

import l20dsl as l20

SOLVERS = {
    "default": {},
    "swap": {"k": 3},
    "exact": {"solver": "exact", "k": 3},
    "iiht": {"solver": "iiht", "k": 3},
    "pg": {"solver": "pg", "penalty": 12.0},
    "l21": {"solver": "l21", "penalty": 30.0},
}


@pytest.fixture(params=FAMILIES)
def case(request):
    problem = draw(request.param, p=16)
    return problem.X, problem.Y, FAMILIES[request.param]


@pytest.fixture(params=SOLVERS)
def options(request):
    return SOLVERS[request.param]


def test_weights_are_repetition(case, options):
    X, Y, family = case
    counts = np.random.default_rng(1).integers(3, size=len(X))
    repeated = l20.fit(X.repeat(counts, axis=0), Y.repeat(counts, axis=0), family, **options)
    assert repeated.k > 0
    assert_same_fit(l20.fit(X, Y, family, repeats=counts, **options), repeated, rtol=1e-6)


def test_permuting_rows_columns_and_responses(case, options):
    (X, Y, family), rng = case, np.random.default_rng(2)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    flipped = Y[rows, ::-1] if Y.ndim == 2 else -Y[rows]
    fit, moved = (
        l20.fit(X, Y, family, **options),
        l20.fit(X[rows][:, columns], flipped, family, **options),
    )
    np.testing.assert_allclose(moved.coef, fit.coef[columns, ::-1], atol=1e-5)


def test_rescaling_and_shifting_columns(case, options):
    X, Y, family = case
    moved = X * np.resize([1e-8, 1, 1e8], 16) + np.resize([0, 1e9, 0], 16)
    fit, other = l20.fit(X, Y, family, **options), l20.fit(moved, Y, family, **options)
    np.testing.assert_array_equal(other.support, fit.support)
    assert other.loglik == pytest.approx(fit.loglik, rel=1e-6)
    np.testing.assert_allclose(other.predict(moved), fit.predict(X), rtol=1e-4, atol=1e-5)


def test_constant_columns_are_never_selected(case, options):
    X, Y, family = case
    padded = np.column_stack(
        (X, np.zeros(200), np.full(200, 0.1), np.resize([0.3, 0.1 + 0.2], 200))
    )
    fit = l20.fit(padded, Y, family, **options)
    assert fit.support.max() < 16
    assert np.isfinite(fit.coef).all()


def test_keep_is_always_in_and_never_counted(case, options):
    X, Y, family = case
    plain = l20.fit(X, Y, family, **options)
    idle = min(set(range(16)) - set(plain.support))
    fit = l20.fit(X, Y, family, keep=[idle], **options)
    assert fit.support.tolist() == sorted([idle, *plain.support])
    assert fit.k == plain.k
    assert fit.coef[idle].any()


def test_an_offset_is_a_known_part_of_eta(options):
    problem = draw("gaussian", p=16)
    offset = np.random.default_rng(3).normal(size=200) * 5
    moved = l20.fit(problem.X, problem.Y + offset[:, None], least_squares, offset=offset, **options)
    assert_same_fit(moved, l20.fit(problem.X, problem.Y, least_squares, **options), rtol=1e-6)


@pytest.mark.parametrize("p", [16, 800])
@pytest.mark.parametrize("family", FAMILIES)
def test_dependent_columns_give_a_full_rank_selection(family, p):
    problem = draw(family, p=p)
    X, (a, b, _) = problem.X, problem.support
    padded = np.column_stack((X, X[:, a], X[:, a] + X[:, b]))
    for k in (3, 6):
        fit = l20.fit(padded, problem.Y, FAMILIES[family], k=k)
        assert np.linalg.matrix_rank(padded[:, fit.support]) == k
        plain = l20.fit(X, problem.Y, FAMILIES[family], k=k)
        assert l20.fit(padded[:, :-1], problem.Y, FAMILIES[family], k=k).loglik == pytest.approx(
            plain.loglik
        )


@pytest.mark.parametrize("size", [{}, {"k": 3}])
def test_gaussian_units_do_not_matter(size):
    problem = draw("gaussian", p=800)
    fit = l20.fit(problem.X, problem.Y, FAMILIES["gaussian"], **size)
    moved = l20.fit(
        problem.X, problem.Y * [1e-8, 1, 1e8] + [0, 1e8, 0], FAMILIES["gaussian"], **size
    )
    np.testing.assert_array_equal(moved.support, problem.support)
    assert moved.converged
    assert moved.loglik == pytest.approx(fit.loglik, abs=1e-4)


def test_counts_near_a_million():
    problem = draw("gaussian", p=800)
    Y = np.random.default_rng(0).poisson(1e6 * np.exp(problem.X[:, [5, 6]] / 1000))
    fit = l20.fit(problem.X, Y, FAMILIES["poisson"])
    assert fit.support.tolist() == [5, 6]
    assert fit.converged


def test_labels_of_any_type():
    problem = draw("multinomial")
    fit = l20.fit(problem.X, problem.Y, FAMILIES["multinomial"])
    words = np.array(["ant", "bee", "cat"])[problem.Y]
    unused = pd.Categorical(words, ["cat", "dog", "bee", "ant"])
    for labels in problem.Y + 1, words, list(words), pd.Series(unused), np.eye(3)[problem.Y]:
        other = l20.fit(problem.X, labels, FAMILIES["multinomial"])
        assert_same_fit(other, fit)
        assert list(other.classes) == sorted(other.classes)
