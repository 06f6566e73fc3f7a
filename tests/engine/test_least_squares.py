"""The plain descents on a tiny X against the full search, which they stand in for."""

import numpy as np
import pytest
from problems import assert_same_fit, draw, least_squares

import l20dsl as l20
from l20dsl import families
from l20dsl.selection import solvers

OPTIONS = [
    {},
    {"intercept": False},
    {"keep": [3, 1]},
    {"weights": np.arange(100) % 3},
    {"offset": np.linspace(0, 1, 100)},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "".join(options))
@pytest.mark.parametrize("family", [least_squares, families.gaussian, families.lognormal])
def test_they_give_the_full_searchs_answer(family, options, monkeypatch):
    settled, plainly = [], solvers.plainly

    def results(X, Y):
        single = l20.fit(X, Y, family, k=3, **options)
        return [single, *l20.path(X, Y, family, k_max=5, **options)]

    for seed, rho in enumerate([0.0, 0.3, 0.5, 0.95]):
        problem = draw("gaussian", n=100, rho=rho, seed=seed)
        Y = np.exp(problem.Y / 1e3) if family is families.lognormal else problem.Y
        monkeypatch.setattr(
            solvers, "plainly", lambda *a: settled.append(plainly(*a)) or settled[-1]
        )
        quick = results(problem.X, Y)
        monkeypatch.setattr(solvers, "plainly", lambda *a: None)
        for a, b in zip(quick, results(problem.X, Y), strict=True):
            assert_same_fit(a, b, rtol=1e-10)
            np.testing.assert_allclose(a.stderr, b.stderr, rtol=1e-8)
            np.testing.assert_allclose(a.selection.worth.get(), b.selection.worth.get(), rtol=1e-7)
    assert any(settled)
    assert not all(settled)


def test_later_results_do_not_read_x_again():
    problem = draw("gaussian", n=100)
    X = problem.X.copy()
    fit = l20.fit(X, problem.Y, families.gaussian, k=3)
    X[:] = np.nan
    assert fit.summary() == l20.fit(problem.X, problem.Y, families.gaussian, k=3).summary()
