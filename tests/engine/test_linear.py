import numpy as np
import pytest

from l20dsl.engine import cross_products, entries, linear

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("s", "n"), [(1, 5), (2, 9), (7, 100), (13, 2500), (205, 1100)])
def test_gram_is_the_weighted_product(s, n):
    A, weights = rng.normal(size=(s, n)), rng.random(n)
    np.testing.assert_allclose(cross_products.gram(A, weights), (A * weights) @ A.T, atol=1e-10)
    np.testing.assert_allclose(linear.products(A, weights, A[:2]), (A * weights) @ A[:2].T)
    np.testing.assert_allclose(linear.product(A[:, :s], A), A[:, :s] @ A, atol=1e-10)


@pytest.mark.parametrize("n", [45, 2001])
def test_gram_of_standardised_dummies_and_a_few_dense_rows(n):
    A = (rng.integers(300, size=n) == np.arange(300)[:, None]) * 5.0 - rng.random((300, 1))
    A[[0, 77]], weights = rng.normal(size=(2, n)), rng.random(n)
    assert len(entries.entries(A).level)
    np.testing.assert_allclose(cross_products.gram(A, weights), (A * weights) @ A.T, atol=1e-9)


def test_combine_adds_the_product():
    C, A, out = rng.normal(size=(2, 9)), rng.normal(size=(7, 30)), np.ones((2, 30))
    linear.combine(C, A, out)
    np.testing.assert_allclose(out, 1 + C[:, :7] @ A)


def test_cholesky_solves_and_skips_a_dependent_column():
    A = rng.normal(size=(4, 20))
    A[2] = A[0] - A[1]
    H, x = A @ A.T, A @ rng.normal(size=20)
    L, solution = H.copy(), x.copy()
    assert linear.cholesky(L, 4, 1e-11) == 1
    linear.solve_lower(L, solution)
    linear.solve_upper(L, solution)
    assert solution[2] == 0
    np.testing.assert_allclose(H @ solution, x)


def test_orthonormalise_zeroes_a_dependent_row():
    A, weights = rng.normal(size=(4, 50)), rng.random(50)
    A[3] = A[0] + A[2]
    sums = cross_products.orthonormal_sums(A, weights, 2, 1e-11)
    A = cross_products.orthonormal_sums(A, weights, 4, 1e-11)
    np.testing.assert_allclose(sums, A[:2] + A[2:], atol=1e-12)
    np.testing.assert_allclose((A * weights) @ A.T, np.diag([1, 1, 1, 0]), atol=1e-12)
