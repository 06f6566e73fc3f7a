import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import assert_same_fit, draw
from scipy import stats

import l20dsl as l20
from l20dsl import families

NAMES = ["T", "beta", "E", "lambda", "fat (%)", "z"]
problem = draw("poisson", p=6)
X, Y = pd.DataFrame(problem.X * 3 + 1, columns=NAMES), pd.DataFrame(problem.Y, columns=list("abc"))


@pytest.fixture(scope="module")
def fit():
    return l20.fit(X, Y, families.poisson)


def test_predictions_and_score(fit):
    eta = fit.intercept + X.to_numpy() @ fit.coef
    assert fit.selected == [NAMES[j] for j in problem.support]
    np.testing.assert_allclose(fit.predict(X, kind="eta"), eta)
    np.testing.assert_allclose(fit.predict(X.to_numpy()), np.exp(eta))
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(Y, np.exp(eta)).sum())
    assert fit.score(X, Y) == pytest.approx(fit.loglik / 200)
    assert fit.sample(X, seed=0).mean() == pytest.approx(np.exp(eta).mean(), rel=0.1)


def test_new_data_is_matched_by_name(fit):
    expected, used = fit.predict(X), X[fit.selected[::-1]].assign(note="text")
    for new in used, pl.DataFrame(used.to_dict("list")), used.to_dict("list"):
        np.testing.assert_allclose(fit.predict(new), expected)
    assert fit.score(used, Y[["c", "a", "b"]]) == pytest.approx(fit.score(X, Y))
    with pytest.raises(l20.DataError, match="no column called"):
        fit.predict(X.drop(columns=fit.selected[0]))
    with pytest.raises(l20.DataError, match="6 columns, but X has 5"):
        fit.predict(problem.X[:, :5])
    with pytest.raises(l20.DataError, match=r"X\[0, .* is missing"):
        fit.predict(X * np.nan)


def test_an_offset_must_come_with_new_data():
    offset = np.linspace(0, 1, 200)
    fit = l20.fit(X, Y["a"], families.poisson, k=0, offset=offset)
    np.testing.assert_allclose(
        fit.predict(X, offset=offset), np.exp(offset) * Y["a"].sum() / np.exp(offset).sum()
    )
    with pytest.raises(l20.DataError, match="offset"):
        fit.predict(X)


@pytest.mark.parametrize("family", [families.poisson, families.gaussian])
def test_summary_says_what_is_lost_without_each_term(family):
    fit = l20.fit(X, Y, family)
    without = l20.fit(X[fit.selected[1:]], Y, family, k=2)
    text = fit.summary()
    assert f"{fit.loglik - without.loglik:.5g}" in text
    for phrase in (
        family.name,
        fit.selection.rule,
        "conditional on the selection",
        "dispersion",
        *fit.constants,
    ):
        assert phrase in text


def test_a_fit_pickles_whole_and_without_its_data(fit):
    stored = pickle.dumps(fit)
    assert len(stored) < X.to_numpy().nbytes
    assert pickle.loads(stored).summary() == fit.summary()


def test_threads_share_a_family():
    wide = draw("poisson", n=500, p=3000)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: l20.fit(wide.X, wide.Y, families.poisson), range(4)))
    for other in fits[1:]:
        np.testing.assert_array_equal(other.coef, fits[0].coef)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_process_gives_the_same_answer(method, monkeypatch):
    wide = draw("poisson", n=500, p=3000)
    here = l20.fit(wide.X, wide.Y, families.poisson)
    if method == "spawn":
        monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        there = pool.submit(l20.fit, wide.X, wide.Y, families.poisson).result()
    assert_same_fit(here, there)
    np.testing.assert_array_equal(here.coef, there.coef)
