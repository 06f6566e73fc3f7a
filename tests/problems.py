"""Small seeded problems, and answers to them that share no code with l20dsl."""

from itertools import combinations

import numpy as np
import workloads

from l20dsl import families

least_squares = families.gaussian.given(variance=1)

FAMILIES = {
    "gaussian": families.gaussian,
    "poisson": families.poisson,
    "bernoulli": families.bernoulli,
    "multinomial": families.multinomial,
}


def draw(family, n=200, p=30, q=3, k=3, rho=0.3, norm=None, seed=0):
    norm = norm or {"gaussian": 1.0, "poisson": 0.5}.get(family, 1.8)
    return workloads.draw(family, n, p, q, k, rho, norm, seed)


def family_of(problem):
    """The family whose loss `workloads.mean_loss` computes."""
    return least_squares if problem.family == "gaussian" else FAMILIES[problem.family]


def residual_squares(X, Y, columns):
    """Each response's residual sum of squares on an intercept and these columns."""
    A = X[:, list(columns)] - X[:, list(columns)].mean(axis=0)
    centred = (Y - Y.mean(axis=0)).reshape(len(X), -1)
    return ((centred - A @ np.linalg.lstsq(A, centred)[0]) ** 2).sum(axis=0)


def ranked_subsets(loss, p, k):
    """Every subset of k columns with its loss, best first."""
    return sorted((loss(subset), subset) for subset in combinations(range(p), k))


def assert_same_fit(a, b, rtol=1e-7):
    np.testing.assert_array_equal(a.support, b.support)
    np.testing.assert_allclose(a.loglik, b.loglik, rtol=rtol)
    np.testing.assert_allclose(a.coef, b.coef, rtol=100 * rtol, atol=10 * rtol)
    np.testing.assert_allclose(a.intercept, b.intercept, rtol=100 * rtol, atol=10 * rtol)
