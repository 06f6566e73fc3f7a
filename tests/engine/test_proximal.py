"""pg, iiht and l21, against their optimality conditions written in plain numpy."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import tables
import workloads
from problems import FAMILIES, assert_same_fit, draw, family_of, least_squares
from scipy import sparse, special, stats
from sklearn.linear_model import MultiTaskLasso

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.designs.dense import Dense
from l20dsl.engine.proximal import descent, step
from l20dsl.engine.proximal.hard import HardDescent
from l20dsl.engine.proximal.rules import GroupLasso, HardThreshold, KeepLargest, MaxNorm
from l20dsl.engine.proximal.shrinking import ShrinkingDescent
from l20dsl.selection.options import Options
from l20dsl.selection.regression import Observed, regression
from l20dsl.selection.runs import solve

SIZES = {"pg": {"penalty": 10.0}, "iiht": {"k": 3}, "l21": {"penalty": 25.0}}
each_solver = pytest.mark.parametrize("solver", SIZES)
hard_solvers = pytest.mark.parametrize("solver", ["pg", "iiht"])

# The log-density from Y, η and the constants. The tests differentiate it numerically.
LOGPDF = {
    "gaussian": lambda y, e, variance: stats.norm.logpdf(y, e, np.sqrt(variance)),
    "poisson": lambda y, e: stats.poisson.logpmf(y, np.exp(e)),
    "bernoulli": lambda y, e: y * e - np.logaddexp(0, e),
    "probit": lambda y, e: special.log_ndtr((2 * y - 1) * e),
    "binomial": lambda y, e, trials: stats.binom.logpmf(y, trials[:, None], special.expit(e)),
    "multinomial": lambda y, e: np.eye(e.shape[1])[y] * special.log_softmax(e, axis=1),
    "gamma": lambda y, e, shape: stats.gamma.logpdf(y, shape, scale=np.exp(e) / shape),
    "negative_binomial": lambda y, e, r: stats.nbinom.logpmf(y, r, r / (r + np.exp(e))),
    "restricted": lambda y, e: stats.expon.logpdf(y, scale=-1 / e),
    "von_mises": lambda y, e: stats.vonmises.logpdf(y, np.hypot(*e.T), np.arctan2(*e.T[::-1])),
}


@dataclass(frozen=True)
class Case:
    """Data and options, with the objective and its gradient on standardised columns."""

    name: str
    family: l20.Family
    X: np.ndarray
    Y: np.ndarray
    options: dict = field(default_factory=dict)

    def fit(self, solver, **options):
        options = self.options | SIZES[solver] | options
        return l20.fit(self.X, self.Y, self.family, solver=solver, **options)

    def given(self, **options):
        return replace(self, options=self.options | options)

    def gradient(self, fit, constants):
        """Return the log-likelihood, B, and the smooth part's gradient in B and the intercept."""
        w, centred = self.options.get("repeats", np.ones(len(self.X))), self.centred
        X = self.X - centred * np.average(self.X, axis=0, weights=w)
        scale = np.sqrt(np.average(X**2, axis=0, weights=w))
        eta = self.X @ fit.coef + fit.intercept + np.reshape(self.options.get("offset", 0), (-1, 1))
        constants = constants | self.options.get("constants", {})

        def rows(eta):
            return w * LOGPDF[self.name](self.Y, eta, **constants).reshape(len(X), -1).sum(axis=1)

        score = np.array([rows(eta - h) - rows(eta + h) for h in 1e-5 * np.eye(eta.shape[1])])
        score, B = score.T / 2e-5, fit.coef * scale[:, None]
        slope = (X / scale).T @ score + self.options.get("ridge", 0) * B
        return rows(eta).sum(), B, slope, centred * score.sum(axis=0)

    @property
    def centred(self):
        return self.options.get("intercept", True)

    def assert_fixed_point(self, fit, solver, k=None, penalty=None):
        """One more step of length `fit.step` moves nothing, and the objective never rose."""
        loglik, B, slope, level = self.gradient(fit, fit.constants)
        labels = np.array(self.options.get("groups", range(len(B))))
        labels[list(self.options.get("keep", ()))] = -1
        member = labels == np.unique(labels[labels >= 0])[:, None]
        norms, units = np.sqrt(member @ (B**2).sum(axis=1)), 1.0
        if estimated := [name for name in fit.constants if name not in self.family.fixed]:
            if solver == "l21":
                held = l20.fit(self.X, self.Y, self.family, k=0, **self.options).constants
                _, _, slope, level = self.gradient(fit, held)
            elif estimated == ["variance"]:
                units = 1 / fit.constants["variance"]
        Z, t = B - fit.step * slope / units, fit.step
        squares = member @ (units * Z**2).sum(axis=1)
        if solver == "iiht":
            factors, charge = squares >= np.sort([np.inf, *squares])[-k - 1], 0
        elif solver == "pg":
            factors, charge = squares > 2 * penalty * t, penalty * np.count_nonzero(norms)
        else:
            factors = np.maximum(1 - penalty * t / np.sqrt(squares), 0)
            charge = penalty * norms.sum()
        stepped = Z * np.where(labels < 0, 1, (1.0 * factors) @ member)[:, None]
        np.testing.assert_allclose((stepped - B) / t, 0, atol=1e-3)
        np.testing.assert_allclose(level, 0, atol=1e-3)
        objective = charge - loglik + self.options.get("ridge", 0) / 2 * (B**2).sum()
        assert [fit.objective, fit.history[-1]] == pytest.approx([objective] * 2, rel=1e-8)
        assert (np.diff(fit.history) <= 0).all()
        assert fit.converged
        # At a short enough step anything is fixed, so the step must not have collapsed.
        assert t * self.options.get("repeats", np.ones(len(self.X))).sum() > 1e-4


def case(name="poisson", p=30, seed=0):
    if name in FAMILIES:
        problem = draw(name, p=p, seed=seed)
        return Case(name, FAMILIES[name], problem.X, problem.Y)
    rng, options = np.random.default_rng(seed), {}
    X = rng.uniform(-1.7, 1.7, (200, p))
    eta = X[:, [3, 11, 20]] @ rng.choice([-0.6, 0.6], (3, 2))
    if name == "probit":
        family, Y = families.bernoulli.with_link("probit"), 1 * (eta > rng.normal(size=eta.shape))
    elif name == "binomial":
        options = {"constants": {"trials": (trials := rng.integers(1, 6, 200))}}
        family, Y = families.binomial, rng.binomial(trials[:, None], special.expit(eta))
    elif name == "restricted":
        family, Y = families.exponential.with_link("canonical"), rng.exponential(1 / (3.2 + eta))
    elif name == "von_mises":
        family, Y = families.von_mises, families.von_mises.sample(1.5 * eta, rng)
    else:
        Y = rng.gamma(3, np.exp(eta + 1) / 3)
        family, Y = getattr(families, name), Y if name == "gamma" else rng.poisson(Y)
    return Case(name, family, X, Y, options)


# A narrow X is searched whole, and a wide one through a window.
each_width = pytest.mark.parametrize("p", [30, 300])


@each_solver
@each_width
@pytest.mark.parametrize("name", LOGPDF)
def test_results_are_fixed_points_reached_by_descent(name, p, solver):
    data = case(name, p)
    size = {"penalty": 8.0} if (name, solver) == ("restricted", "l21") else SIZES[solver]
    fit = data.fit(solver, **size)
    data.assert_fixed_point(fit, solver, **size)
    assert fit.k >= 1
    assert fit.history[-1] < fit.history[0]


def option(name, p):
    rng = np.random.default_rng(1)
    every = {
        "repeats": rng.integers(0, 4, 200),
        "offset": rng.normal(0, 0.3, 200),
        "keep": [0, 7],
        "groups": np.arange(p) // 3 + 1000 * np.isin(np.arange(p), [0, 7]),
        "ridge": 20.0,
        "intercept": False,
    }
    return every if name == "all" else {name: every[name]}


@each_solver
@each_width
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    "name", ["repeats", "offset", "keep", "groups", "ridge", "intercept", "all"]
)
def test_options(name, family, p, solver):
    data = case(family, p).given(**option(name, p))
    size = SIZES[solver] | {"pg": {"penalty": 25}, "l21": {"penalty": 60}}.get(solver, {})
    fit = data.fit(solver, **size)
    data.assert_fixed_point(fit, solver, **size)
    assert 2 <= fit.k < 100
    assert set(data.options.get("keep", ())) <= set(fit.support)
    assert data.centred or not fit.intercept.any()


def sizes_along(path):
    if path.penalties is None:
        return [{"k": k} for k in range(len(path))]
    return [{"penalty": penalty} for penalty in path.penalties]


@each_solver
@pytest.mark.parametrize(
    ("name", "p", "options"),
    [
        ("gaussian", 300, option("all", 300)),
        ("poisson", 30, option("all", 30)),
        ("multinomial", 300, {}),
        *((name, 30, {}) for name in ("binomial", "probit", "restricted", "negative_binomial")),
    ],
)
def test_every_fit_on_a_path_is_a_fixed_point(name, p, options, solver):
    data = case(name, p).given(**options)
    path = l20.path(data.X, data.Y, data.family, solver=solver, k_max=5, **data.options)
    for fit, size in zip(path, sizes_along(path), strict=True):
        data.assert_fixed_point(fit, solver, **size)
    assert path[0].k == 0
    assert 3 <= path[-1].k <= 5


@each_solver
@pytest.mark.parametrize("name", ["poisson", "binomial"])
def test_a_fold_scores_the_fit_on_its_training_rows(name, solver):
    data = case(name).given(**option("all", 30))
    train, test, given = np.arange(140), np.arange(140, 200), data.options
    cv = l20.cross_validate(
        data.X, data.Y, data.family, solver=solver, k_max=3, folds=[(train, test)], **given
    )

    def per_row(rows):
        constants = {key: values[rows] for key, values in given.get("constants", {}).items()}
        return {
            "repeats": given["repeats"][rows],
            "offset": given["offset"][rows],
            "constants": constants,
        }

    training = replace(data, X=data.X[train], Y=data.Y[train]).given(**per_row(train))
    fits = [training.fit(solver, **size) for size in sizes_along(cv.path)]
    held_out = per_row(test)
    held_out["weights"] = held_out.pop("repeats")
    expected = [-fit.score(data.X[test], data.Y[test], **held_out) for fit in fits]
    np.testing.assert_allclose(cv.scores[0], expected, rtol=1e-6)


@each_solver
@each_width
def test_sparse_x_gives_the_dense_answer(p, solver):
    data = case("poisson", p)
    data = replace(data, X=data.X * (np.abs(data.X) > 1))
    assert_same_fit(replace(data, X=sparse.csr_array(data.X)).fit(solver), data.fit(solver))


@each_solver
@each_width
def test_constant_and_repeated_columns_change_nothing(p, solver):
    data = case("poisson", p)
    fit = data.fit(solver)
    padded = np.column_stack((data.X, np.zeros(200), np.full(200, 7.0), data.X[:, fit.support]))
    other = replace(data, X=padded).fit(solver)
    assert other.k == fit.k
    assert other.objective == pytest.approx(fit.objective)


@hard_solvers
def test_units_change_nothing(solver):
    data, units = case("gaussian"), np.array([1e-6, 1, 1e6])
    other = replace(data, X=data.X * np.logspace(-8, 8, 30), Y=data.Y * units).fit(solver)
    np.testing.assert_allclose(
        other.predict(data.X * np.logspace(-8, 8, 30)) / units,
        data.fit(solver).predict(data.X),
        atol=1e-8,
    )


@each_solver
@pytest.mark.parametrize(("n", "p"), [(2, 1), (2, 5), (6, 200)])
def test_tiny_problems(n, p, solver):
    rng = np.random.default_rng(0)
    size = {"k": 9} if solver == "iiht" else {"penalty": 1e-3}
    fit = l20.fit(rng.normal(size=(n, p)), rng.normal(size=n), least_squares, solver=solver, **size)
    assert 1 <= fit.k <= min(p, n - 1)
    assert fit.converged


@hard_solvers
def test_separation_is_reported(solver):
    data = case("bernoulli")
    with pytest.warns(l20.SeparationWarning):
        fit = replace(data, Y=data.X[:, 4] > 0).fit(solver)
    assert fit.separated
    assert 4 in fit.support
    assert np.isfinite(fit.coef).all()
    assert (np.diff(fit.history) <= 0).all()


def test_shrinkage_holds_separated_data_until_a_refit():
    data = case("bernoulli")
    data = replace(data, Y=1.0 * (data.X[:, [4]] > 0))
    data.assert_fixed_point(data.fit("l21"), "l21", **SIZES["l21"])
    with pytest.warns(l20.SeparationWarning):
        assert data.fit("l21", refit=True).separated


@each_solver
@pytest.mark.parametrize("run", [l20.fit, l20.path, l20.cross_validate])
def test_the_time_limit_is_reported(run, solver):
    data, size = case(p=300), SIZES[solver] if run is l20.fit else {"k_max": 3}
    with pytest.warns(l20.ConvergenceWarning, match="time_limit"):
        result = run(data.X, data.Y, data.family, solver=solver, time_limit=1e-9, **size)
    assert not (result if run is l20.fit else result.best()).converged


@each_solver
def test_the_iteration_limit_is_reported(solver, monkeypatch):
    monkeypatch.setattr(descent, "ITERATIONS", 1)
    with pytest.warns(l20.ConvergenceWarning, match="no fixed point"):
        assert not case().fit(solver).converged


@pytest.mark.parametrize(
    ("solver", "size", "needed"),
    [("iiht", "penalty", "k"), ("pg", "k", "penalty"), ("l21", "k", "penalty")],
)
def test_the_wrong_kind_of_size_is_named(solver, size, needed):
    with pytest.raises(ValueError, match=f"needs {needed}"):
        l20.fit(np.eye(4), np.arange(4), least_squares, solver=solver, **{size: 2})


@pytest.mark.parametrize(
    "rule", [HardThreshold(3.0), KeepLargest(4), GroupLasso(5.0, 1), MaxNorm(5.0, 1)]
)
@pytest.mark.parametrize(
    ("name", "bound"), [("gaussian", 1), ("bernoulli", 1 / 4), ("multinomial", 1 / 2)]
)
def test_the_bounds_step_never_needs_backtracking(name, bound, rule):
    problem, rng = draw(name, p=12, rho=0.95), np.random.default_rng(0)
    family, weights = family_of(problem), rng.integers(1, 4, 200)
    data = regression(problem.X, [Observed(family, problem.Y)], repeats=weights, ridge=2.0)
    _, search = solve(data, Options(), lambda reporter, _: reporter.search)
    loop = ShrinkingDescent if isinstance(rule, GroupLasso) else HardDescent
    smooth = loop(search.refitter, bound, search.clock).point.smooth
    covariance = np.cov(problem.X.T, fweights=weights)
    largest = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2)))[-1]
    t = step.safe_step(smooth, bound)
    assert t == pytest.approx(0.99 / (bound * largest * weights.sum() + 2))
    too_long = []
    for scale in 0.01, 0.3, 5:
        point = smooth.at(scale * rng.normal(size=(3, 13)) * (np.arange(13) < 5))
        for _ in range(20):
            too_long.append(step.advance(point, point.gradient, rule, 50 * t, bound)[1])
            point, taken = step.advance(point, point.gradient, rule, t, bound)
            assert taken == t
    assert t <= min(too_long) < 50 * t


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("bernoulli", "bound is 0.25"),
        ("multinomial", "bound is 0.5"),
        ("poisson", "no bound"),
        ("probit", "no bound"),
    ],
)
def test_the_bound_is_the_derived_one(name, note):
    assert note in case(name).fit("iiht").summary()


@pytest.mark.parametrize(("p", "rho"), [(30, 0.3), (300, 0.9)])
@pytest.mark.parametrize("penalty", [100.0, 15.0])
def test_l21_is_the_multi_task_lasso(penalty, p, rho):
    problem = draw("gaussian", p=p, rho=rho)
    X = stats.zscore(problem.X)
    peer = MultiTaskLasso(alpha=penalty / 200, tol=1e-13, max_iter=10**5).fit(X, problem.Y)
    fit = l20.fit(X, problem.Y, least_squares, solver="l21", penalty=penalty)
    np.testing.assert_allclose(fit.coef, peer.coef_.T, rtol=0, atol=1e-6)
    np.testing.assert_allclose(fit.intercept, peer.intercept_, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(fit.support, np.flatnonzero(peer.coef_.any(axis=0)))
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("penalty", [10.0, 0.1])
def test_l21_converges_on_spectra(penalty):
    X, Y = tables.arrays("tecator")
    data = Case("gaussian", least_squares, X.to_numpy(), stats.zscore(Y))
    data.assert_fixed_point(data.fit("l21", penalty=penalty), "l21", penalty=penalty)


def test_the_l21_path_starts_at_the_largest_useful_penalty():
    problem = draw("gaussian")
    path = l20.path(problem.X, problem.Y, least_squares, solver="l21")
    largest = np.linalg.norm(stats.zscore(problem.X).T @ problem.Y, axis=1).max()
    assert path.penalties[0] == pytest.approx(largest)
    assert path[0].k == 0 < path[1].k


def test_a_refit_undoes_the_shrinkage():
    data = case()
    shrunken, refitted = data.fit("l21"), data.fit("l21", refit=True)
    assert_same_fit(refitted, l20.fit(data.X, data.Y, data.family, k=0, keep=shrunken.support))
    assert refitted.loglik > shrunken.loglik


@each_solver
def test_a_model_of_two_families(solver):
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=300) for j in range(150)}
    data["count"] = rng.poisson(np.exp(0.6 * data["x1"] - 0.5 * data["x2"] + 0.3 * data["x0"]))
    data["level"] = rng.normal(data["x2"] + data["x3"])
    rows = l20.sparse([f"x{j}" for j in range(1, 150)])
    model = l20.Model(
        families.poisson(rows + l20.dense("x0")).observe("count"),
        families.gaussian(rows).observe("level"),
    )
    fit = model.fit(data, solver=solver, **({"penalty": 70} if solver == "l21" else SIZES[solver]))
    assert fit.selected == ["x1", "x2", "x3"]
    assert ("x0" in fit["count"].selected, "x0" in fit["level"].selected) == (True, False)


@pytest.mark.parametrize("shape", [name for name in workloads.SHAPES if "correlated" not in name])
def test_the_true_rows_are_found_in_few_passes(shape, monkeypatch):
    passes, scan = [], Dense.scan
    monkeypatch.setattr(Dense, "scan", lambda *arguments: passes.append(1) or scan(*arguments))
    problem = workloads.make(shape, seed=1234)
    free = problem.Y.max() if problem.family == "multinomial" else problem.Y.shape[1]
    penalty = stats.chi2.isf(0.05 / problem.X.shape[1], free) / 2
    data = regression(problem.X, [Observed(FAMILIES[problem.family], problem.Y)])
    for rule in HardThreshold(penalty), KeepLargest(problem.k):
        _, search = solve(data, Options(), lambda reporter, _: reporter.search)
        answer = HardDescent(search.refitter, np.inf, search.clock).run(rule)
        assert np.isin(problem.support, answer.solution.support).mean() >= 0.9
        assert len(answer.solution.support) <= problem.k + 1
        assert len(passes) <= 8
        passes.clear()


@pytest.mark.parametrize("rule", [{"solver": "iiht", "k": 2}, {"solver": "pg", "penalty": 25}])
def test_a_neighbour_that_stands_in_for_a_row_is_displaced(rule):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.5 * X[:, 2]
    y = X[:, 0] + X[:, 1] + 0.3 * rng.normal(size=400)
    assert l20.fit(X, y, least_squares, k=1).support == [2]
    assert list(l20.fit(X, y, least_squares, **rule).support) == [0, 1]


def at_the_edge():
    """Counts whose best linear mean touches zero."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 20))
    y = rng.poisson(np.maximum(1 + X[:, 0] + X[:, 1], 0))
    return X, y, families.poisson.with_link("identity")


@pytest.mark.parametrize("rule", [{"solver": "iiht", "k": 2}, {"solver": "pg", "penalty": 5}])
def test_the_hard_rules_move_along_the_edge_of_the_domain(rule):
    fit = l20.fit(*at_the_edge(), **rule)
    assert (list(fit.support), fit.at_boundary, fit.converged) == ([0, 1], True, True)


@pytest.mark.parametrize("penalty", [60, 20, 5])
def test_l21_says_when_the_edge_of_the_domain_halts_it(penalty):
    with pytest.warns(l20.ConvergenceWarning, match="edge of the family's domain"):
        assert not l20.fit(*at_the_edge(), solver="l21", penalty=penalty).converged


@each_solver
def test_a_domain_that_the_empty_fit_cannot_reach(solver):
    X, y, _ = at_the_edge()
    given = np.abs(X), y + 0.5, families.exponential.with_link("canonical")
    fit = l20.fit(*given, solver=solver, intercept=False, **SIZES[solver])
    assert fit.converged
    assert (np.abs(X) @ fit.coef < 0).all()
    with pytest.raises(l20.DataError, match="add an intercept"):
        l20.path(*given, solver=solver, intercept=False, k_max=3)


def test_the_pg_path_on_collinear_columns_does_not_end_early():
    X, Y = tables.arrays("tecator")
    assert l20.path(X, Y, families.gaussian, solver="pg", k_max=12)[-1].k >= 6
