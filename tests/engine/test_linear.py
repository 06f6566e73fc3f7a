import numpy as np
import pytest

from l20dsl.engine import linear

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("s", "n"), [(1, 5), (2, 9), (7, 100), (13, 2500)])
def test_gram_is_the_weighted_product(s, n):
    A, weights, out = rng.normal(size=(s, n)), rng.random(n), np.empty((s, s))
    linear.gram(A, weights, out)
    np.testing.assert_allclose(np.tril(out), np.tril((A * weights) @ A.T), atol=1e-10)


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
    linear.orthonormalise(A, weights, np.empty((4, 4)), 1e-11)
    np.testing.assert_allclose((A * weights) @ A.T, np.diag([1, 1, 1, 0]), atol=1e-12)
