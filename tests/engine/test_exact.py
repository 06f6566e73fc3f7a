"""Branch and bound against brute force, which shares no code with the engine.

Most searches start from the null fit, so that the tree has to find the best subset by itself.
"""

import _thread
import contextlib
import itertools
import math
import signal
import threading
from typing import NamedTuple

import numpy as np
import pytest
import tables
from scipy import optimize, sparse, special

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.clock import Clock
from l20dsl.engine.exact import proof, prove
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import ConvergenceWarning, SeparationWarning
from l20dsl.selection.regression import Observed, regression

LEAST_SQUARES = families.gaussian.given(variance=1)
FAMILIES = {
    "least squares": LEAST_SQUARES,
    "gaussian": families.gaussian,
    "poisson": families.poisson,
    "bernoulli": families.bernoulli,
    "multinomial": families.multinomial,
    "gamma": families.gamma.given(shape=1),
}


class Case(NamedTuple):
    """One family's data, with `groups` labelling columns from 0 and `keep` the last of them."""

    kind: str
    X: np.ndarray
    Y: np.ndarray
    repeats: np.ndarray
    offset: np.ndarray
    groups: np.ndarray
    keep: tuple[int, ...] = ()
    intercept: bool = True
    ridge: float = 0.0

    @property
    def count(self):
        return self.groups.max() + 1 - len(self.keep)

    def search(self, clock=None, observed=None):
        observed = observed or [Observed(FAMILIES[self.kind], self.Y, self.offset)]
        options = ("repeats", "groups", "keep", "intercept", "ridge")
        data = regression(self.X, observed, **{name: getattr(self, name) for name in options})
        return Swap(WorkingSet(data.pose()[0]), clock or Clock(), 0)

    def design(self, support):
        X = self.X[:, np.isin(self.groups, [*support, *self.groups[list(self.keep)]])]
        X = X - self.intercept * np.average(X, axis=0, weights=self.repeats)
        spread = np.sqrt(np.average(X**2, axis=0, weights=self.repeats))
        X = X / np.where(spread > 1e-12, spread, np.inf)
        return np.column_stack((np.ones((len(X), int(self.intercept))), X))

    def objective(self, support):
        A = self.design(support)
        ridge = self.ridge * (np.arange(A.shape[1]) >= self.intercept)
        if self.kind not in ("least squares", "gaussian"):
            return glm(self.kind, A, self.Y, self.repeats, self.offset, ridge)
        targets = (self.Y - self.offset).T
        return sum(gaussian(A, y, self.repeats, ridge, self.kind == "gaussian") for y in targets)


def gaussian(A, y, weights, ridge, estimated):
    root = np.sqrt(weights)

    def at(log_variance):
        sd = math.exp(log_variance / 2)
        stacked = np.vstack((A * root[:, None] / sd, np.diag(np.sqrt(ridge))))
        target = np.append(y * root / sd, 0 * ridge)
        residual = target - stacked @ np.linalg.lstsq(stacked, target, rcond=1e-10)[0]
        return residual @ residual / 2 + weights.sum() * math.log(2 * math.pi * sd**2) / 2

    if not estimated:
        return at(0.0)
    if ridge.any():
        return optimize.minimize_scalar(at, bounds=(-5, 5), options={"xatol": 1e-6}).fun
    rss = 2 * at(0.0) - weights.sum() * math.log(2 * math.pi)
    return at(math.log(rss / weights.sum()))


def glm(kind, A, Y, weights, offset, ridge):
    def objective(flat):
        B = flat.reshape(A.shape[1], -1)
        eta = offset + A @ B
        if kind == "poisson":
            loss, slope = np.exp(eta) - Y * eta + special.gammaln(Y + 1), np.exp(eta) - Y
        elif kind == "bernoulli":
            loss, slope = np.logaddexp(0, eta) - Y * eta, special.expit(eta) - Y
        elif kind == "gamma":
            loss, slope = eta + Y * np.exp(-eta), 1 - Y * np.exp(-eta)
        else:
            log_chance = eta - np.logaddexp.reduce(eta, axis=1, keepdims=True)
            loss, slope = -Y * log_chance, np.exp(log_chance) - Y
        pull = ridge[:, None] * B
        value = weights @ loss.sum(axis=1) + (pull * B).sum() / 2
        return value, (A.T @ (weights[:, None] * slope) + pull).ravel()

    if not A.size:
        A, ridge = np.zeros((len(A), 1)), np.zeros(1)
    start, options = np.zeros(A.shape[1] * Y.shape[1]), {"ftol": 1e-14, "gtol": 1e-7}
    return optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).fun


def draw(kind, seed, n=70, p=7, signal=0.3):
    """Return correlated columns and weak signals, which leave many subsets in contention."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 2)) @ rng.standard_normal((2, p))
    d = 3 if kind == "multinomial" else 2
    eta = X @ (rng.normal(0, signal, (p, d)) * (rng.random((p, 1)) < 0.6)) / math.sqrt(p / 3)
    if kind == "poisson":
        Y = rng.poisson(np.exp(eta))
    elif kind == "bernoulli":
        Y = rng.random(eta.shape) < special.expit(eta)
    elif kind == "gamma":
        Y = rng.exponential(np.exp(eta))
    elif kind == "multinomial":
        Y = np.eye(d)[(eta + rng.gumbel(size=eta.shape)).argmax(axis=1)]
    else:
        Y = eta + rng.standard_normal(eta.shape) * [0.5, 2]
    return Case(kind, X, Y.astype(float), np.ones(n), np.zeros((n, d)), np.arange(p))


def with_options(case, seed):
    """Switch options on by the seed, so that any eight seeds in a row show every pair of them."""
    rng, (n, p) = np.random.default_rng(seed), case.X.shape
    on = [(seed & mask).bit_count() % 2 for mask in range(1, 7)]
    if on[0]:
        case = case._replace(ridge=float(rng.choice([0.5, 20.0])))
    if on[1]:
        case = case._replace(groups=np.array([0, 1, 0, 2, 3, 2, *range(4, p - 2)]))
    if on[2]:
        case = case._replace(keep=(p - 1,))
    if on[3]:
        case = case._replace(repeats=rng.choice([0, 0.5, 1, 3], n, p=[0.1, 0.3, 0.3, 0.3]))
    if on[4]:
        case = case._replace(offset=rng.normal(0, 0.3, case.offset.shape))
    return case._replace(intercept=not on[5])


def every_subset(count, objective, most=None):
    sizes = range((count if most is None else most) + 1)
    subsets = (s for size in sizes for s in itertools.combinations(range(count), size))
    return {support: objective(support) for support in subsets}


def least(values, k, penalty=0.0):
    return min(v + penalty * len(s) for s, v in values.items() if k is None or len(s) <= k)


def assert_proves(search, values, sizes, penalties=()):
    for k, penalty in [*((k, 0.0) for k in sizes), *((None, penalty) for penalty in penalties)]:
        answer = prove(search, search.origin, k, penalty)
        support, best = answer.solution.support, least(values, k, penalty)
        assert answer.solution.objective + answer.charge == pytest.approx(best, abs=1e-6)
        assert values[support] + answer.charge == pytest.approx(best, abs=1e-6)
        assert k is None or len(support) <= k
        assert (answer.gap, answer.stopped) == (0, None)


class Countdown(Clock):
    """A clock that runs out after it has been consulted so many times."""

    def __init__(self, looks):
        super().__init__(math.inf)
        self.looks = looks

    def expired(self):
        self.looks -= 1
        self.ran_out = self.looks < 0
        return self.ran_out


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", FAMILIES)
def test_agrees_with_brute_force(kind, seed):
    case = with_options(draw(kind, seed), seed)
    values = every_subset(case.count, case.objective)
    assert_proves(case.search(), values, range(case.count + 1), (0.0, 0.3, 1.5, 6.0))


@pytest.mark.parametrize("kind", ["least squares", "gaussian", "poisson", "multinomial"])
@pytest.mark.parametrize("grouped", [False, True])
def test_dependent_columns(kind, grouped):
    case = draw(kind, 11)
    X = case.X
    X[:, 1], X[:, 2], X[:, 5] = -2 * X[:, 0], 7.0, X[:, 3] + X[:, 4]
    if grouped:
        case = case._replace(groups=np.array([0, 0, 1, 2, 3, 3, 4]))
    search, values = case.search(), every_subset(case.count, case.objective)
    assert_proves(search, values, range(1, case.count + 1), (0.2,))
    if not grouped:
        assert len(prove(search, search.origin, 6, 0.0).solution.support) == 4


@pytest.mark.parametrize("kind", ["least squares", "gaussian", "poisson"])
def test_a_signal_in_the_difference_of_two_nearly_equal_columns(kind):
    case, rng = draw(kind, 12, signal=0.0), np.random.default_rng(0)
    hidden = case.Y[:, 1] + rng.normal(0, 0.5, 70)
    X = case.X.copy()
    X[:, 4] = X[:, 1] + 2e-5 * hidden
    search = case._replace(X=X).search()
    case.X[:, 4] = hidden
    answer = prove(search, search.origin, 2, 0.0)
    assert answer.solution.support == (1, 4)
    assert answer.solution.objective == pytest.approx(case.objective((1, 4)), abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "ridge"), [("least squares", 0), ("least squares", 2), ("gaussian", 0), ("poisson", 2)]
)
def test_more_columns_than_rows(kind, ridge):
    case = draw(kind, 13, n=9, p=12)._replace(ridge=ridge)
    assert_proves(case.search(), every_subset(12, case.objective, 3), (1, 2, 3))


def test_an_exact_fit_takes_no_more_columns_than_it_needs():
    case = draw("gaussian", 14, p=12)
    search = case._replace(Y=case.X[:, [2, 9]] @ [[1, 2], [-3, 1]]).search()
    answer = prove(search, search.origin, 4, 0.0)
    assert (answer.solution.support, answer.gap) == ((2, 9), 0)


@pytest.mark.parametrize("kinds", [("gaussian", "least squares"), ("gaussian", "poisson")])
def test_blocks_with_their_own_fixed_columns(kinds):
    first = draw(kinds[0], 15)._replace(keep=(6,))
    second, apart = draw(kinds[1], 15)._replace(keep=(6,)), draw("bernoulli", 15)
    observed = [
        Observed(FAMILIES[first.kind], first.Y),
        Observed(FAMILIES[second.kind], second.Y, enters=np.array([[False, True]])),
        Observed(families.bernoulli, apart.Y, enters=np.array([[True, False]])),
    ]
    rest = apart.objective((6,))
    values = every_subset(
        6, lambda s: first.objective(s) + second._replace(keep=()).objective(s) + rest
    )
    assert_proves(first.search(observed=observed), values, range(7), (0.5, 3.0))


def test_groups_that_enter_one_component():
    case = draw("multinomial", 16)
    enters = np.array([[True], [False], [False]])
    search = case.search(observed=[Observed(families.multinomial, case.Y, enters=enters)])
    # The likelihood factors into the first class against the rest, and the split of the rest.
    others = case.Y[:, 1:].sum(axis=0)
    split = -others @ np.log(others / others.sum())
    versus = case._replace(kind="bernoulli", Y=case.Y[:, :1], offset=case.offset[:, :1])
    values = every_subset(7, lambda s: versus.objective(s) + split)
    assert_proves(search, values, range(8), (0.5,))


def test_a_variance_for_each_row():
    case, variance = draw("least squares", 17), np.random.default_rng(0).uniform(0.2, 5, 70)
    observed = [Observed(families.gaussian, case.Y, constants={"variance": variance})]
    shift = (np.log(2 * np.pi * variance) - np.log(2 * np.pi) / variance).sum()
    values = every_subset(7, lambda s: case._replace(repeats=1 / variance).objective(s) + shift)
    assert_proves(case.search(observed=observed), values, range(8), (0.5,))


def test_small_subsets_of_columns_that_together_separate():
    case = draw("bernoulli", 18, n=24, p=14)
    search = case.search()
    assert search.refitter.fit(tuple(range(14))).saturated
    assert_proves(search, every_subset(14, case.objective, 2), (1, 2))


@pytest.mark.parametrize(("k", "penalty"), [(4, 0.0), (None, 0.7)])
@pytest.mark.parametrize("kind", ["least squares", "gaussian", "poisson"])
def test_the_gap_covers_the_optimum_wherever_the_search_stops(kind, k, penalty, monkeypatch):
    monkeypatch.setattr(proof, "_BATCH", 1.0)
    case = draw(kind, 19, p=8)
    best, floors = least(every_subset(8, case.objective), k, penalty), []
    for looks in itertools.count():
        search = case.search(Countdown(looks))
        answer = prove(search, search.origin, k, penalty)
        floors.append(answer.solution.objective + answer.charge - answer.gap)
        if answer.stopped is None:
            break
    assert len(floors) > 5
    assert max(floors) <= best + 1e-6
    assert floors[-1] == pytest.approx(best, abs=1e-6)
    assert min(floors[2:]) >= case.objective(range(8)) - 1e-6


def test_subsets_too_deep_to_hold_stay_in_the_gap(monkeypatch):
    monkeypatch.setattr(proof, "MOST_CELLS", 600)
    case = draw("least squares", 20)
    search = case.search()
    answer = prove(search, search.origin, None, 0.01)
    best = least(every_subset(7, case.objective), None, 0.01)
    assert 0 < answer.solution.objective + answer.charge - best <= answer.gap < math.inf
    assert "too large" in answer.notes["proof"]


@pytest.mark.parametrize(
    ("name", "k"),
    [("ldpe", int(k)) for k in tables.BEST_SUBSETS.get("ldpe", ())]
    + [("tecator", k) for k in (1, 2, 3, 4)],
)
def test_real_tables(name, k):
    X, Y = tables.arrays(name)
    data = regression(X, [Observed(LEAST_SQUARES, (Y - Y.mean(axis=0)) / Y.std(axis=0))])
    search = Swap(WorkingSet(data.pose()[0]), Clock(), 0)
    answer = prove(search, search.origin, k, 0.0)
    expected = tables.BEST_SUBSETS[name][str(k)]["columns"]
    assert (set(data.group_names(answer.solution.support)), answer.gap) == (set(expected), 0)


@pytest.mark.parametrize("kind", ["gaussian", "poisson"])
def test_bounds_spare_nearly_all_subsets(kind):
    case = draw(kind, 21, n=300, p=24)
    fit = l20.fit(case.X, case.Y, FAMILIES[kind], k=6, solver="exact")
    fitted, _, _, total = fit.selection.notes["visited"].replace(",", "").split()[:4]
    assert fit.optimal
    assert int(total) == math.comb(24, 6)
    assert int(fitted) < 0.03 * int(total)
    assert "visited" in fit.summary()


@pytest.mark.parametrize(
    ("family", "kind", "reason"),
    [
        (families.inverse_gaussian.given(shape=1), "gamma", "not proven convex"),
        (families.gamma, "gamma", "estimated constants"),
    ],
)
def test_no_proof_is_claimed_without_global_bounds(family, kind, reason):
    case = draw(kind, 22)
    search = case.search(observed=[Observed(family, case.Y + 0.2)])
    answer = prove(search, search.origin, 2, 0.0)
    assert answer.gap == math.inf
    assert reason in answer.notes["proof"]
    assert answer.solution.support == search.best(2).support


def test_complete_separation_ends_the_search_without_a_proof():
    X = np.random.default_rng(23).standard_normal((30, 60))
    with pytest.warns(SeparationWarning):
        fit = l20.fit(X, X[:, 3] > 0, families.bernoulli, k=8, solver="exact")
    assert not fit.optimal
    assert "separates" in fit.selection.notes["proof"]


@pytest.mark.parametrize(("n", "p", "reason"), [(400, 100_000, "cells"), (1200, 1200, "too many")])
def test_a_large_design_is_not_gathered(n, p, reason, monkeypatch):
    rng = np.random.default_rng(24)
    X = sparse.random_array((n, p), density=0.002, rng=rng, format="csc")
    monkeypatch.setattr(proof.model, "compress", None)
    y = rng.standard_normal(n)
    fit = l20.fit(X, y, LEAST_SQUARES, k=2, solver="exact")
    assert (fit.gap, fit.k) == (math.inf, 2)
    assert reason in fit.selection.notes["proof"]


def test_tall_data_is_reduced_in_chunks(monkeypatch):
    monkeypatch.setattr(proof.model, "_CHUNK_WORK", 1000)
    case = draw("least squares", 25)._replace(ridge=3.0)
    assert_proves(case.search(), every_subset(7, case.objective), (2, 4), (1.0,))


def test_time_limit_warns_and_leaves_a_finite_gap():
    case = draw("gaussian", 26, n=200, p=120, signal=0.0)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        fit = l20.fit(case.X, case.Y, families.gaussian, k=20, solver="exact", time_limit=0.1)
    assert not fit.optimal
    assert not fit.converged
    assert 0 < fit.gap <= fit.objective - case.objective(range(120)) + 1e-6


def test_an_endless_search_shows_progress_and_stops_on_ctrl_c(monkeypatch):
    lines = []

    def report(line):
        lines.append(line)
        if len(lines) == 1:
            threading.Thread(target=_thread.interrupt_main).start()

    monkeypatch.setattr(proof, "progress", lambda label: contextlib.nullcontext(report))
    case = draw("gaussian", 26, n=200, p=120, signal=0.0)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    with pytest.raises(KeyboardInterrupt):
        l20.fit(case.X, case.Y, families.gaussian, k=20, solver="exact", time_limit=30)
    assert "gap" in lines[0]
