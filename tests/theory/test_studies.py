from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import l20dsl as l20
from l20dsl import families, theory
from l20dsl.selection import parallel
from l20dsl.selection.options import SHRINKING
from l20dsl.theory.methods import METHODS

SMALL = {"n": 60, "p": 12, "k": 2}


def test_a_draw_has_the_stated_design():
    draw = theory.simulate(families.gaussian, n=20_000, p=4, k=2, correlation=0.6, signal=2.0)
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    np.testing.assert_allclose(np.cov(draw.X.T), 0.6**lags, atol=0.04)
    np.testing.assert_allclose(np.cov((draw.Y - draw.eta).T), np.eye(3), atol=0.04)
    np.testing.assert_allclose(
        np.linalg.norm(draw.coef, axis=1), 2 * np.isin(range(4), draw.support)
    )
    smaller = theory.simulate(families.gaussian, n=5, p=4, k=2, correlation=0.6, signal=2.0)
    np.testing.assert_array_equal(smaller.coef, draw.coef)


@pytest.mark.parametrize(
    "name", [n for n in families.__all__ if getattr(families, n).declaration.has_density]
)
def test_any_family_can_be_studied(name):
    # Well inside its domain, a negative multinomial with r = 1 draws almost only zeros.
    given = {"negative_multinomial": {"r": 300}}.get(name, {})
    given |= dict.fromkeys(getattr(families, name).declaration.required, 4)
    family = getattr(families, name).given(**given)
    table = theory.study(family, n=400, p=6, k=1, reps=1, q=2, methods=["swap"])
    assert list(table.missed_rows) == [0]
    assert list(table.converged) == [1]
    assert table.hellinger_risk.between(0, 0.02, inclusive="neither").all()


@pytest.mark.parametrize("family", [families.gaussian, families.multinomial], ids=lambda f: f.name)
def test_recovery_rises_to_one_and_then_the_fit_is_the_oracles(family):
    table = theory.study(family, n=[15, 80, 800], p=40, k=3, reps=8, replicates=True)
    recovery = table.pivot_table("exact_recovery", "n", "method").drop(columns="oracle")
    assert (recovery.loc[15] < 0.5).all()
    assert (recovery.diff().dropna() >= 0).all(axis=None)
    assert (recovery.loc[800] == 1).all()
    oracle = table[table.method == "oracle"]
    both = table[table.exact_recovery == 1].merge(oracle, on=["n", "rep"])
    for measure in "estimation_error", "hellinger_risk":
        np.testing.assert_allclose(both[f"{measure}_x"], both[f"{measure}_y"], rtol=1e-5)


def test_every_named_method_finds_a_clear_signal():
    table = theory.study(families.gaussian, n=300, p=12, k=2, reps=1, methods=METHODS)
    table = table.set_index("method")
    assert (table.missed_rows == 0).all()
    assert (table.false_rows.drop(list(SHRINKING)) == 0).all()
    assert table.hellinger_risk["l21"] > table.hellinger_risk["oracle"]


def test_a_linear_model_of_scikit_learn_is_a_method():
    methods = {"least squares": LinearRegression(), "all": lambda d, f: l20.fit(d.X, d.Y, f, k=12)}
    table = theory.study(families.gaussian, **SMALL, reps=2, methods=methods)
    theirs, ours = table[["false_rows", "estimation_error", "hellinger_risk"]].to_numpy()
    np.testing.assert_allclose(theirs, ours, rtol=1e-6)
    for family, q in (families.multinomial, 2), (families.multinomial, 3), (families.bernoulli, 2):
        table = theory.study(
            family, n=900, p=2, k=1, q=q, reps=1, methods={"": LogisticRegression()}
        )
        assert table.hellinger_risk[0] < 0.005


def test_the_measures_of_a_custom_method():
    fits = []

    def wrong(draw, family):
        others = np.setdiff1d(range(12), draw.support)
        fits.append((draw, theory.oracle(draw.X, draw.Y, family, [draw.support[0], *others[:3]])))
        return fits[-1][1]

    row = theory.study(families.poisson, **SMALL, reps=3, methods={"wrong": wrong}).iloc[0]
    errors = [np.linalg.norm(fit.coef - draw.coef) for draw, fit in fits]
    assert (row.method, row.exact_recovery, row.false_rows, row.missed_rows) == ("wrong", 0, 3, 1)
    assert row.estimation_error == pytest.approx(np.mean(errors))
    assert row.estimation_error_se == pytest.approx(np.std(errors, ddof=1) / np.sqrt(3))


def test_the_table_depends_on_the_seed_and_not_on_the_workers():
    def run(**options):
        grid = {"n": 40, "p": 10, "k": [1, 2], "signal": [0.3, 1], "reps": 2, "methods": "iiht"}
        return theory.study(families.poisson, **grid, **options).filter(regex="^(?!seconds)")

    serial = run()
    assert len(serial) == 4
    with joblib.parallel_config("threading"):
        pd.testing.assert_frame_equal(run(n_jobs=2), serial)
    assert not run(seed=1).equals(serial)


def test_separation_is_counted_and_not_warned_of():
    table = theory.study(families.bernoulli, n=12, p=30, k=4, q=1, reps=3, methods="swap")
    assert table.separated[0] == 1


def test_progress_counts_the_draws(monkeypatch):
    states = []
    monkeypatch.setattr(parallel, "progress", contextmanager(lambda _: iter([states.append])))
    theory.study(families.poisson, n=[30, 40], p=5, k=1, reps=2, methods="oracle")
    assert states == [f"{done} of 4" for done in (1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "lasso"}, "among swap"),
        ({"n": []}, "needs a method"),
        ({"reps": 0}, "reps"),
        ({"k": 13}, "do not fit"),
        ({"correlation": 1}, "correlation"),
        ({"signal": 0}, "signal"),
        ({"intercept": [1, 2]}, "intercept"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        theory.study(families.poisson, **SMALL | options)


def test_a_quasi_likelihood_cannot_be_drawn_from():
    with pytest.raises(l20.DeclarationError, match="quasi-likelihood"):
        theory.simulate(l20.Family("quasi", support=l20.reals, T="y", phi="theta**2"), **SMALL)
