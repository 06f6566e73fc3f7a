"""The degree of separation, against a search over every support by scipy."""

from contextlib import contextmanager
from itertools import combinations

import numpy as np
import pytest
from problems import least_squares, residual_squares
from scipy import optimize, sparse, special

import l20dsl as l20
from l20dsl import families, theory

# −log ∫√(f·g) for each response, from two linear predictors.
CASES = {
    "gaussian": (families.gaussian.given(variance=(1, 4)), lambda a, b: (a - b) ** 2 / [8, 32]),
    "poisson": (families.poisson, lambda a, b: (np.exp(a / 2) - np.exp(b / 2)) ** 2 / 2),
    "gamma": (families.gamma.given(shape=2), lambda a, b: 2 * np.log(np.cosh((a - b) / 2))),
    "multinomial": (
        families.multinomial,
        lambda a, b: -np.log(np.sqrt(special.softmax(a, 1) * special.softmax(b, 1)).sum(axis=1)),
    ),
}


def brute_force(X, B, distance, intercept):
    true, eta = set(np.flatnonzero(B.any(axis=1))), X @ B + (intercept or 0)

    def nearest(support):
        A = np.column_stack((np.full(len(X), intercept is not None), X[:, list(support)]))
        start = np.zeros(A.shape[1] * B.shape[1])
        found = optimize.minimize(lambda v: distance(A @ v.reshape(len(A.T), -1), eta).sum(), start)
        return found.fun / len(X) / len(true - set(support))

    supports = (s for k in range(len(true) + 1) for s in combinations(range(len(B)), k))
    return min((nearest(support), support) for support in supports if set(support) != true)


@pytest.mark.parametrize("intercept", [0.5, None])
@pytest.mark.parametrize("name", CASES)
def test_the_exact_value_is_the_least_over_all_supports(name, intercept):
    family, distance = CASES[name]
    draw = theory.simulate(family, n=30, p=5, k=2, q=2, correlation=0.7)
    value, rival = brute_force(draw.X, draw.coef, distance, intercept)
    found = theory.degree_of_separation(draw.X, draw.coef, family, intercept=intercept)
    assert (float(found), found.rival, found.exact) == (pytest.approx(value), rival, True)
    assert found.ratio == pytest.approx(value / (np.log(5) / 30))


def test_swaps_give_a_labelled_upper_bound():
    """Columns 2 and 3 together imitate the truth, though neither resembles a true column."""
    X = np.random.default_rng(0).normal(size=(50, 8))
    X[:, 3] = X[:, 0] + X[:, 1] - 9 * X[:, 2] + 0.1 * X[:, 3]
    coef = 1.0 * (np.arange(8) < 2)
    exact = theory.degree_of_separation(X, coef, least_squares)
    bound = theory.degree_of_separation(X, coef, least_squares, exact=False)
    swaps = [residual_squares(X, X @ coef, (j, other)) for j in (0, 1) for other in range(2, 8)]
    assert bound.value == pytest.approx(np.min(swaps) / 8 / 50)
    assert exact.rival == (2, 3)
    assert exact.value < bound.value / 10
    assert "upper bound" in repr(bound)
    assert "upper bound" not in repr(exact)


def test_a_large_problem_gets_the_bound():
    draw = theory.simulate(families.poisson, n=100, p=2000, k=5)
    found = theory.degree_of_separation(sparse.csc_array(draw.X), draw.coef, draw.family)
    assert not found.exact
    assert len(np.setdiff1d(draw.support, found.rival)) == 1
    assert found.scale == pytest.approx(np.log(2000) / 100)


@pytest.mark.parametrize("exact", [True, False])
def test_a_copy_of_a_true_column_leaves_no_separation(exact):
    X = np.random.default_rng(0).normal(size=(40, 4))[:, [0, 1, 2, 3, 0]]
    found = theory.degree_of_separation(X, [1, 1, 0, 0, 0], families.bernoulli, exact=exact)
    assert (found.value, found.rival) == (pytest.approx(0, abs=1e-15), (1, 4))


@pytest.mark.parametrize("exact", [True, False])
def test_with_no_other_column_the_rival_drops_one(exact):
    X, coef = np.random.default_rng(0).normal(size=(40, 2)), np.array([2, 0.5])
    found = theory.degree_of_separation(X, coef, least_squares, exact=exact)
    assert found.value == pytest.approx(residual_squares(X, X @ coef, [0])[0] / 8 / 40)


def test_progress_counts_the_supports(monkeypatch):
    states = []
    monkeypatch.setattr(
        theory.separation, "progress", contextmanager(lambda _: iter([states.append]))
    )
    theory.degree_of_separation(np.eye(6), [1, 1, 0, 0, 0, 0], least_squares)
    assert states[-1] == "14 of 14 supports"


@pytest.mark.parametrize(
    ("coef", "intercept", "message"),
    [
        ([0, 0, 0], 0, "no nonzero row"),
        ([1, 0], 0, "X's 3 columns"),
        ([1, np.nan, 0], 0, "finite"),
        ([1, 0, 0], [1, 2], "intercept"),
    ],
)
def test_a_bad_truth_is_named(coef, intercept, message):
    with pytest.raises(l20.DataError, match=message):
        theory.degree_of_separation(np.eye(3), coef, families.poisson, intercept=intercept)
