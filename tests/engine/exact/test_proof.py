"""Branch and bound against brute force, which shares no code with the engine.

Most searches start from the null fit, so that the tree has to find the best subset by itself.
"""

import _thread
import contextlib
import functools
import itertools
import math
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import messy
import numpy as np
import pytest
import tables
from brute_force import FAMILIES, LEAST_SQUARES, draw, every_subset, least, seeds, with_options
from scipy import optimize, sparse

import l20dsl as l20
from l20dsl import families
from l20dsl.engine import threads
from l20dsl.engine.clock import Clock
from l20dsl.engine.designs.sparse import Sparse
from l20dsl.engine.exact import choice, proof, prove
from l20dsl.engine.exact.perspective import eigenvalue, ridge
from l20dsl.engine.exact.qr import root
from l20dsl.engine.exact.qr import search as depth_first
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import ConvergenceWarning, SeparationWarning
from l20dsl.selection.regression import Observed, regression


def assert_proves(search, values, sizes, penalties=()):
    for k, penalty in [*((k, 0.0) for k in sizes), *((None, penalty) for penalty in penalties)]:
        answer = prove(search, search.origin, k, penalty)
        support, best = answer.solution.support, least(values, k, penalty)
        assert answer.solution.objective + answer.charge == pytest.approx(best, abs=1e-6)
        assert values[support] + answer.charge == pytest.approx(best, abs=1e-6)
        assert k is None or len(support) <= k
        assert (answer.gap, answer.stopped) == (0, None)


def fits(notes):
    return int(notes["visited"].split()[0].replace(",", ""))


class Countdown(Clock):
    """A clock that runs out after it has been consulted so many times."""

    def __init__(self, looks):
        super().__init__(math.inf)
        self.looks = looks

    def expired(self):
        self.looks -= 1
        self.ran_out = self.looks < 0
        return self.ran_out


@pytest.fixture(params=["qr", "perspective", "priced"])
def bound(request, monkeypatch):
    """Use one kind of bound wherever it can be. "priced" holds as little of X as it can."""
    monkeypatch.setattr(choice, "_ENUMERATION", 0)
    monkeypatch.setattr(choice, "_STRONG", math.inf if request.param == "qr" else 0)
    if request.param == "priced":
        monkeypatch.setattr(ridge, "_SMALL", 0)
        monkeypatch.setattr(ridge, "_ENTERING", 1)
        monkeypatch.setattr(eigenvalue, "MOST_CELLS", 0)
        monkeypatch.setattr(choice, "_has_few_columns", lambda *_: False)
    return request.param


@functools.cache
def enumerated(seed):
    """Return a random problem, a third of them with limits, and all of its subsets' objectives."""
    kind = list(FAMILIES)[seed % len(FAMILIES)]
    case = with_options(draw(kind, seed, p=6, q=1 + seed % 5 // 2), seed)
    if seed % 3 == 0 and kind != "multinomial":
        case = case._replace(bounds=[(0, math.inf), (-0.1, 0.2), (-0.15, 0)][seed // 3 % 3])
    return case, every_subset(case.count, case.objective)


@pytest.mark.parametrize("seed", seeds(32))
def test_every_bound_agrees_with_brute_force(seed, bound):
    case, values = enumerated(seed)
    assert_proves(case.search(), values, (1, 2, 3, case.count), (0.0, 0.3, 2.0))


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
    ("kind", "weight"),
    [("least squares", 0), ("least squares", 2), ("gaussian", 0), ("poisson", 2)],
)
def test_more_columns_than_rows(kind, weight, bound):
    case = draw(kind, 13, n=9, p=12)._replace(ridge=weight)
    assert_proves(case.search(), every_subset(12, case.objective, 3), (1, 2, 3))


def test_an_exact_fit_takes_no_more_columns_than_it_needs(bound):
    case = draw("gaussian", 14, p=12)
    search = case._replace(Y=case.X[:, [2, 9]] @ [[1, 2], [-3, 1]]).search()
    answer = prove(search, search.origin, 4, 0.0)
    assert (answer.solution.support, answer.gap) == ((2, 9), 0)


@pytest.mark.parametrize(
    ("kinds", "weight"),
    [
        (("gaussian", "least squares"), 0),
        (("gaussian", "poisson"), 0),
        (("least squares", "poisson"), 5),
    ],
)
def test_blocks_with_their_own_fixed_columns(kinds, weight, bound):
    first, second = (draw(kind, 15)._replace(keep=(6,), ridge=weight) for kind in kinds)
    apart = draw("bernoulli", 15)._replace(ridge=weight)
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


def test_small_subsets_of_columns_that_together_separate():
    case = draw("bernoulli", 18, n=24, p=14)
    search = case.search()
    assert search.refitter.fit(tuple(range(14))).saturated
    assert_proves(search, every_subset(14, case.objective, 2), (1, 2))


@pytest.mark.parametrize(("k", "penalty"), [(4, 0.0), (None, 0.7)])
@pytest.mark.parametrize(
    ("kind", "weight"), [("gaussian", 0), ("least squares", 5), ("poisson", 5)]
)
def test_the_gap_covers_the_optimum_wherever_the_search_stops(
    kind, weight, k, penalty, bound, monkeypatch
):
    monkeypatch.setattr(depth_first, "_BATCH_WORK", 1.0)
    case = draw(kind, 19)._replace(ridge=weight)
    best, floors = least(every_subset(7, case.objective), k, penalty), []
    for looks in itertools.count():
        search = case.search(Countdown(looks))
        answer = prove(search, search.origin, k, penalty)
        floors.append(answer.solution.objective + answer.charge - answer.gap)
        if answer.stopped is None:
            break
    assert any(-math.inf < floor < best - 1e-3 for floor in floors)
    assert max(floors) <= best + 1e-6
    assert floors[-1] == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("name", ["cox", "canonical gamma"])
def test_losses_that_couple_rows_or_have_a_domain(name, bound):
    case = draw("gamma", 27, p=6, q=1, signal=0.8)._replace(ridge=2.0)
    family = families.cox if name == "cox" else FAMILIES["gamma"].with_link("inverse")
    search = case.search(observed=[Observed(family, case.Y)])
    values = every_subset(6, lambda support: search.refitter.fit(support).objective)
    assert_proves(search, values, (1, 2, 4), (0.5,))


def test_signs_on_collinear_columns_spare_nearly_all_subsets():
    """Three overlapping peaks, among 40."""
    X = np.exp(-(((np.linspace(0, 1, 70)[:, None] - np.linspace(0, 1, 40)) / 0.1) ** 2))
    case = draw("least squares", 28, p=40, q=1, signal=0.0)
    case = case._replace(X=X, Y=case.Y + 5 * X[:, [8, 14, 30]].sum(axis=1, keepdims=True))
    centred, y = X - X.mean(axis=0), case.Y[:, 0] - case.Y.mean()
    best = min(
        itertools.combinations(range(40), 3), key=lambda s: optimize.nnls(centred[:, s], y)[1]
    )
    search = case._replace(bounds=(0, math.inf)).search()
    answer = prove(search, search.origin, 3, 0.0)
    assert (answer.solution.support, answer.gap) == (best, 0)
    assert fits(answer.notes) < 0.1 * math.comb(40, 3)


@pytest.mark.parametrize(
    "name", [name for name in messy.PROOFS if not re.search("100,000|^10,", name)]
)
def test_wide_and_weak_problems_take_few_nodes(name):
    case = messy.PROOFS[name](np.random.default_rng(1))
    family = LEAST_SQUARES if case.family == "gaussian" else families.bernoulli
    fit = l20.fit(case.X, case.Y, family, solver="exact", **case.options)
    assert fit.optimal
    assert fits(fit.selection.notes) < (50_000 if "weak" in name else 2000)


@pytest.mark.parametrize(("p", "weight"), [(200, 0.0), (5000, 100.0)])
def test_sparse_x_is_proven_without_being_made_dense(p, weight, monkeypatch):
    rng, widths, gather = np.random.default_rng(29), [], Sparse.gather
    X = sparse.random_array((1500, p), density=0.05, rng=rng, format="csc")
    y = X[:, :5] @ np.full(5, 4.0) + rng.standard_normal(1500)
    dense = l20.fit(X.toarray(), y, LEAST_SQUARES, k=5, ridge=weight, solver="exact")
    monkeypatch.setattr(eigenvalue, "_BLOCK", 20_000)
    monkeypatch.setattr(
        Sparse, "gather", lambda *given: (widths.append(len(given[1])), gather(*given))
    )
    fit = l20.fit(X, y, LEAST_SQUARES, k=5, ridge=weight, solver="exact")
    assert (fit.optimal, dense.optimal, fit.objective) == (
        True,
        True,
        pytest.approx(dense.objective),
    )
    assert max(widths) < p / 2


@pytest.mark.parametrize("name", ["weak 500 x 60", "ridge 1,000 x 1,000"])
def test_the_search_does_not_depend_on_threads(name, monkeypatch):
    case, notes = messy.PROOFS[name](np.random.default_rng(2)), []
    for count in 1, 3:
        with ThreadPoolExecutor(count) as pool:
            monkeypatch.setattr(threads, "_pool", lambda pool=pool: pool)
            fit = l20.fit(case.X, case.Y, LEAST_SQUARES, solver="exact", **case.options)
        notes.append((fit.objective, fit.selection.notes["visited"]))
    assert notes[0] == notes[1]


def test_subsets_too_deep_to_hold_stay_in_the_gap(monkeypatch):
    monkeypatch.setattr(depth_first, "MOST_CELLS", 600)
    monkeypatch.setattr(choice, "_STRONG", math.inf)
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
    monkeypatch.setattr(choice, "compress", None)
    y = rng.standard_normal(n)
    fit = l20.fit(X, y, LEAST_SQUARES, k=2, solver="exact")
    assert (fit.gap, fit.k) == (math.inf, 2)
    assert reason in fit.selection.notes["proof"]


def test_tall_data_is_reduced_in_chunks(monkeypatch):
    monkeypatch.setattr(root, "_CHUNK_WORK", 1000)
    monkeypatch.setattr(choice, "_STRONG", math.inf)
    case = draw("least squares", 25)._replace(ridge=3.0)
    assert_proves(case.search(), every_subset(7, case.objective), (2, 4), (1.0,))


def test_time_limit_warns_and_leaves_a_finite_gap(monkeypatch):
    reports = []  # each takes a second, and nothing else takes any time
    monkeypatch.setattr(proof, "progress", lambda label: contextlib.nullcontext(reports.append))
    monkeypatch.setattr("l20dsl.engine.clock.perf_counter", reports.__len__)
    case = draw("gaussian", 26, n=200, p=120, signal=0.0)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        fit = l20.fit(case.X, case.Y, families.gaussian, k=20, solver="exact", time_limit=2.5)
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
