"""Columns that single out a few rows must not win by making the likelihood unbounded."""

import messy
import numpy as np
import pytest
from scipy import stats

import l20dsl as l20
from l20dsl import families

LOCATION_SCALE = families.gaussian_location_scale


@pytest.fixture
def marked():
    """Four normal columns, then five that each mark one row, of which one is an outlier."""
    rng = np.random.default_rng(0)
    X = np.column_stack((rng.normal(size=(60, 4)), np.eye(60)[:, :5]))
    return X, X[:, 0] + rng.normal(size=60) + 3 * X[:, 5]


@pytest.mark.parametrize("options", [{}, {"solver": "iiht"}])
@pytest.mark.parametrize("seed", [2002, 2014, 2021])
def test_a_beta_fit_on_rare_columns_has_its_true_likelihood(seed, options):
    case = messy.SEARCH["beta, rare"](np.random.default_rng(seed))
    fit = l20.fit(case.X, case.Y, families.beta, k=3, **options)
    shapes = np.exp(fit.intercept + case.X @ fit.coef)
    assert fit.converged
    assert len(fit.support) == 3
    assert shapes.max() < 1e6
    assert fit.loglik == pytest.approx(stats.beta.logpdf(case.Y.ravel(), *shapes.T).sum())
    assert "no bound" in fit.summary()


@pytest.mark.parametrize(
    "options",
    [
        {"k": 3},
        {"k": 9},
        {},
        {"penalty": 2.0},
        {"k": 3, "solver": "iiht"},
        {"penalty": 2.0, "solver": "pg"},
        {"penalty": 3.0, "solver": "l21"},
        {"penalty": 3.0, "solver": "mcp"},
    ],
    ids=str,
)
def test_every_solver_gives_the_fit_without_the_markers(marked, options):
    X, y = marked
    fit, alone = (l20.fit(Z, y, LOCATION_SCALE, **options) for Z in (X, X[:, :4]))
    assert fit.converged
    assert fit.loglik == pytest.approx(alone.loglik)


@pytest.mark.parametrize("unit", [1, 1e6])
def test_a_path_leaves_markers_out_in_any_units(marked, unit):
    X, y = marked
    path, alone = (l20.path(Z, unit * y, LOCATION_SCALE, k_max=3) for Z in (X, X[:, :4]))
    assert [fit.loglik for fit in path] == pytest.approx([fit.loglik for fit in alone])


@pytest.mark.parametrize("options", [{"keep": [5]}, {"groups": [0, 1, 2, 3, 0, 0, 1, 2, 3]}])
def test_a_marker_that_cannot_leave_is_held_at_zero(marked, options):
    X, y = marked
    fit = l20.fit(X, y, LOCATION_SCALE, k=2, **options)
    assert not fit.coef[4:].any()
    assert fit.loglik == pytest.approx(l20.fit(X[:, :4], y, LOCATION_SCALE, k=2).loglik)


def test_a_column_that_marks_equal_values_is_left_out(marked):
    X, y = marked
    X[:6, 4], y[:6] = 1, 2.5
    fit = l20.fit(X[:, 4:5], y, LOCATION_SCALE, k=1)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum())


def test_a_precise_instrument_is_no_spike():
    rng = np.random.default_rng(1)
    precise = np.arange(80) < 20
    y = rng.normal(size=80) * np.where(precise, 1e-5, 1)
    fit = l20.fit(np.column_stack((precise, rng.normal(size=80))), y, LOCATION_SCALE, k=1)
    parts = y[precise], y[~precise]
    assert fit.loglik == pytest.approx(
        sum(stats.norm.logpdf(v, v.mean(), v.std()).sum() for v in parts)
    )
