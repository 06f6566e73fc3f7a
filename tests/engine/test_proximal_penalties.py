"""linf1, scad, mcp and bounds in the proximal solvers, against closed forms and scipy."""

import numpy as np
import pytest
import tables
import workloads
from problems import FAMILIES, assert_same_fit, draw, least_squares
from scipy import optimize, special, stats

import l20dsl as l20
from l20dsl import families

SHRINKING = ["l21", "linf1", "scad", "mcp"]
SIZES = {"pg": {"penalty": 10.0}, "iiht": {"k": 3}} | {s: {"penalty": 40.0} for s in SHRINKING}


def standardised(name, **shape):
    problem = draw(name, **shape)
    return (
        stats.zscore(problem.X),
        problem.Y,
        FAMILIES[name] if name != "gaussian" else least_squares,
    )


def loss(name, X, Y, coef):
    """−loglik without its constant, and its gradient, at coefficients with the intercept first."""
    A = np.column_stack((np.ones(len(X)), X))
    eta = A @ coef
    if name == "multinomial":
        Y, phi, mean = np.eye(3)[Y], special.logsumexp(eta, axis=1), special.softmax(eta, axis=1)
    else:
        phi, mean = (eta**2 / 2, eta) if name == "gaussian" else (np.exp(eta),) * 2
    return phi.sum() - (Y * eta).sum(), A.T @ (mean - Y)


@pytest.mark.parametrize("solver", ["l21", "linf1"])
@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        *((name, (-np.inf, np.inf)) for name in ("gaussian", "poisson", "multinomial")),
        ("gaussian", (0, np.inf)),
        ("gaussian", (-0.15, 0.3)),
        ("poisson", (-0.15, 0.3)),
    ],
)
def test_the_convex_penalties_reach_scipys_minimum(name, solver, bounds):
    X, Y, family = standardised(name, p=6, rho=0.8)

    def objective(x):  # the coefficients, and then a cap on each row's norm
        value, gradient = loss(name, X, Y, x[:21].reshape(7, 3))
        return (value + 12 * x[21:].sum()) / 200, np.append(gradient, np.full(6, 12)) / 200

    def slack(x):
        B, caps = x[3:21].reshape(6, 3), x[21:, None]
        if solver == "linf1":
            return np.append(caps - B, caps + B)
        return caps[:, 0] - np.sqrt((B**2).sum(axis=1) + 1e-14)

    peer = optimize.minimize(
        objective,
        np.full(27, 0.1),
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * 3 + [bounds] * 18 + [(0, None)] * 6,
        constraints={"type": "ineq", "fun": slack},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    fit = l20.fit(X, Y, family, solver=solver, penalty=12, bounds=bounds)
    norms = np.linalg.norm(fit.coef, 2 if solver == "l21" else np.inf, axis=1)
    ours = loss(name, X, Y, np.vstack((fit.intercept, fit.coef)))[0] + 12 * norms.sum()
    assert ours == pytest.approx(200 * peer.fun, abs=1e-3)
    assert fit.objective == pytest.approx(12 * norms.sum() - fit.loglik)
    assert bounds[0] - 1e-12 <= fit.coef.min() <= fit.coef.max() <= bounds[1] + 1e-12
    assert fit.converged
    assert (np.diff(fit.history) <= 0).all()


@pytest.mark.parametrize("solver", ["scad", "mcp"])
def test_the_concave_penalties_threshold_orthogonal_columns_as_published(solver):
    rng = np.random.default_rng(0)
    X = 10 * np.linalg.qr(stats.zscore(rng.normal(size=(100, 12))))[0]
    Z = rng.normal(size=(12, 2))
    z = np.linspace(0.1, 4.5, 12)
    Z *= (z / np.linalg.norm(Z, axis=1))[:, None]
    soft = np.maximum(z - 1, 0)
    firm = np.minimum(soft * 3 / 2, z)
    clipped = np.select([z <= 2, z <= 3.7], [soft, (2.7 * z - 3.7) / 1.7], z)
    fit = l20.fit(X, X @ Z, least_squares, solver=solver, penalty=100)
    norms = clipped if solver == "scad" else firm
    np.testing.assert_allclose(fit.coef, Z * (norms / z)[:, None], atol=1e-7)


@pytest.mark.parametrize("p", [30, 300])
@pytest.mark.parametrize(("solver", "knots"), [("scad", (1, 3.7)), ("mcp", (0, 3))])
@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_every_concave_fit_on_a_path_is_stationary(name, solver, knots, p):
    X, Y, family = standardised(name, p=p, rho=0.7)
    path = l20.path(X, Y, family, solver=solver, k_max=8)
    curvature = 200 * (1 if name == "gaussian" else Y.mean())
    for fit, penalty in zip(path, path.penalties, strict=True):
        gradient = loss(name, X, Y, np.vstack((fit.intercept, fit.coef)))[1]
        norms = np.linalg.norm(fit.coef, axis=1)
        slopes = np.interp(norms * curvature / penalty, knots, (penalty, 0))
        pull = fit.coef * (slopes / np.maximum(norms, 1e-300))[:, None]
        np.testing.assert_allclose((gradient[1:] + pull)[norms > 0], 0, atol=1e-4)
        assert np.linalg.norm(gradient[1:][norms == 0], axis=1).max() <= penalty * (1 + 1e-6)
        assert (np.diff(fit.history) <= 0).all()
    assert path[0].k == 0
    assert path[-1].k > 3


@pytest.mark.parametrize("solver", ["linf1", "scad", "mcp"])
def test_folds_and_a_refit_find_the_true_rows(solver):
    problem = draw("poisson", p=200, norm=0.7)
    cv = l20.cross_validate(
        problem.X, problem.Y, families.poisson, solver=solver, refit=True, k_max=8
    )
    assert_same_fit(cv.best("1se"), l20.fit(problem.X, problem.Y, families.poisson, k=3))


@pytest.mark.parametrize("bounds", [None, (0, None)])
@pytest.mark.parametrize("solver", ["linf1", "scad", "mcp"])
def test_they_converge_on_spectra(solver, bounds):
    X, Y = tables.arrays("tecator")
    fit = l20.fit(X, stats.zscore(Y), least_squares, solver=solver, penalty=0.1, bounds=bounds)
    assert fit.converged
    assert len(fit.history) < 2000


@pytest.mark.parametrize("solver", ["scad", "mcp"])
def test_a_concave_penalty_reports_the_separation_that_it_cannot_hold(solver):
    X = draw("bernoulli").X
    with pytest.warns(l20.SeparationWarning):
        fit = l20.fit(X, X[:, 4] > 0, families.bernoulli, solver=solver, penalty=15)
    assert list(fit.support) == [4]
    assert fit.coef.max() < 20


@pytest.mark.parametrize("p", [30, 400])
@pytest.mark.parametrize("solver", ["pg", "iiht"])
def test_a_bounded_hard_fit_is_the_bounded_least_squares_on_rows_that_help(solver, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, p)) * rng.uniform(0.5, 2, p)
    Y = X[:, :5] @ [[1, -1], [-3, -3], [0.6, 2], [0.7, 0.9], [-1, 1]] + rng.normal(size=(200, 2))
    size = {"k": 3} if solver == "iiht" else {"penalty": 60}
    fit = l20.fit(X, Y, least_squares, solver=solver, bounds=(0, 0.8), keep=[4], **size)
    assert 2 in fit.support
    assert 1 not in fit.support
    A = X[:, fit.support] - X[:, fit.support].mean(axis=0)
    expected = [optimize.lsq_linear(A, y - y.mean(), (0, 0.8), "bvls").x for y in Y.T]
    np.testing.assert_allclose(fit.coef[fit.support].T, expected, atol=1e-7)


@pytest.mark.parametrize("solver", SIZES)
def test_a_missing_response_is_left_out_of_the_gradient(solver):
    X, Y, family = standardised("poisson", p=300)
    gaps = np.random.default_rng(0).random(Y.shape) < [0, 0.2, 0.4]
    fit = l20.fit(
        X, np.where(gaps, np.nan, Y), family, solver=solver, missing="drop", **SIZES[solver]
    )
    errors = np.where(gaps, 0, fit.predict(X) - Y)
    np.testing.assert_allclose(errors.sum(axis=0), 0, atol=1e-4)
    pulls = np.linalg.norm(X.T @ errors, 1 if solver == "linf1" else 2, axis=1)[fit.support]
    least, most = {"l21": (40, 40), "linf1": (40, 40), "pg": (0, 0), "iiht": (0, 0)}.get(
        solver, (0, 40)
    )
    assert least - 1e-4 <= pulls.min() <= pulls.max() <= most + 1e-4
    assert set(draw("poisson", p=300).support) <= set(fit.support)


@pytest.mark.parametrize("solver", SIZES)
@pytest.mark.parametrize("name", ["student_t", "censored"])
def test_a_log_density_or_a_combinator_descends_without_a_bound(name, solver):
    problem = draw("gaussian", q=2)
    Y, family = np.maximum(problem.Y, 0), families.gaussian.censored(lo=0)
    if name == "student_t":
        Y = problem.Y + np.random.default_rng(0).standard_cauchy(problem.Y.shape)
        family = families.student_t.given(df=2, scale=1)
    size = {"penalty": 15.0} if solver in SHRINKING else SIZES[solver]
    fit = l20.fit(problem.X, Y, family, solver=solver, **size)
    assert set(problem.support) <= set(fit.support)
    assert fit.converged
    assert (np.diff(fit.history) <= 0).all()
    assert "no bound" in fit.selection.notes["step"]


def test_an_estimated_covariance_is_refused():
    problem = draw("gaussian")
    with pytest.raises(ValueError, match='solver="swap"'):
        l20.fit(problem.X, problem.Y, families.multivariate_gaussian, solver="iiht", k=2)


def test_substitutes_outside_the_steepest_rows_are_found():
    problems = [workloads.make("gaussian-correlated", seed) for seed in range(3)]
    fits = [l20.fit(p.X, p.Y, families.gaussian, solver="iiht", k=p.k) for p in problems]
    assert (
        np.mean([np.isin(p.support, f.support) for p, f in zip(problems, fits, strict=True)]) > 0.7
    )
