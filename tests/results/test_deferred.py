"""What a fit works out later needs neither X nor a lock."""

import gc
import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from problems import draw

import l20dsl as l20
from l20dsl import families
from l20dsl.results.deferred import Deferred

PROBLEM = draw("poisson", n=200, p=2000, q=1)
MODEL = l20.Model(families.poisson(l20.sparse(l20.rest)).observe("y"))


def of_solver(solver, **size):
    return lambda X, y: l20.fit(X, y, families.poisson, solver=solver, **size)


MAKERS = {
    "swap": of_solver("swap"),
    "exact": of_solver("exact", k=1),
    "iiht": of_solver("iiht", k=3),
    "pg": of_solver("pg", penalty=15.0),
    "l21": of_solver("l21", penalty=60.0, refit=True),
    "path": lambda X, y: l20.path(X, y, families.poisson, k_max=4, solver="iiht")[2],
    "model": lambda X, y: MODEL.fit({"y": y, **{f"x{j}": x for j, x in enumerate(X.T)}}, k=3),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_a_fit_neither_holds_x_nor_reads_it_again(make):
    X, y = PROBLEM.X.copy(), PROBLEM.Y.ravel().astype(float)
    expected, fit, alive = make(X.copy(), y.copy()), make(X, y), weakref.ref(X)
    X[:], y[:] = np.nan, np.nan
    del X
    gc.collect()
    assert alive() is None
    assert fit.summary() == expected.summary()
    assert fit.runners_up == expected.runners_up


def test_the_fits_of_a_path_can_be_read_from_many_threads():
    alone, together = (l20.path(PROBLEM.X, PROBLEM.Y, families.poisson, k_max=4) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda fit: (fit.summary(), fit.runners_up), [*together][::-1] * 2))
    assert found == [(fit.summary(), fit.runners_up) for fit in alone][::-1] * 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
def test_work_in_one_thread_blocks_neither_another_fit_nor_a_forked_child():
    started, finish = threading.Event(), threading.Event()

    def slow():
        if not started.is_set():
            started.set()
            finish.wait(60)
        return 7

    pending, fit = Deferred(slow), MAKERS["swap"](PROBLEM.X, PROBLEM.Y)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(pending.get)
        started.wait(60)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: (pending.get(), fit.stderr), daemon=True
        )
        child.start()
        try:
            assert pool.submit(fit.summary).result(30)
            child.join(30)
            assert child.exitcode == 0
        finally:
            finish.set()
            child.kill()
