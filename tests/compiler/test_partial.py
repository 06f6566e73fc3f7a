"""Cox's partial likelihood, against its definition and R's fit."""

import numpy as np
import pytest
import tables
from problems import assert_same_fit
from scipy import optimize

import l20dsl as l20
from l20dsl import families
from l20dsl.compiler import partial


def efron(time, event, weights, eta):
    total = 0.0
    for t in np.unique(time[event > 0]):
        shifted = np.minimum(eta - eta[time >= t].max(), 0)
        dying, risk = (time == t) & (event > 0), weights * np.exp(shifted)
        left = risk[time >= t].sum() - np.arange(dying.sum()) / dying.sum() * risk[dying].sum()
        total += weights[dying].sum() * np.log(left).mean() - weights[dying] @ shifted[dying]
    return total


@pytest.mark.parametrize("ties", [False, True])
def test_the_kernel_is_efrons_loss_and_its_gradient(ties):
    rng, kernel = np.random.default_rng(0), partial.PartialLikelihood()
    time = rng.integers(6, size=40) * 1.0 if ties else rng.random(40)
    event, weights, eta = rng.integers(2, size=40), rng.uniform(0.5, 2, 40), rng.normal(size=40)
    terms, _ = kernel.prepare(time[None, None], partial.constants(event, weights, np.ones(40), 1))
    loss, gradient, _ = kernel.evaluate(eta[None] + 500, terms[0])
    steps = 1e-6 * np.eye(40)
    rises = [
        efron(time, event, weights, eta + h) - efron(time, event, weights, eta - h) for h in steps
    ]
    assert weights @ loss == pytest.approx(efron(time, event, weights, eta))
    np.testing.assert_allclose(weights * gradient[0], np.array(rises) / 2e-6, atol=1e-6)


def test_the_fit_to_pbc_is_rs():
    record, pbc = tables.MORE["pbc_cox"], tables.frame("pbc")
    X = np.column_stack((pbc.age, pbc.edema, np.log(pbc.bili), np.log(pbc.albumin)))
    fit = l20.fit(X, pbc.time, families.cox, event=pbc.dead, k=4)
    assert fit.loglik == pytest.approx(record["loglik"], abs=1e-6)
    np.testing.assert_allclose(fit.coef[:, 0], record["coef"], atol=1e-5)


def test_repeats_are_ties():
    rng = np.random.default_rng(1)
    X, repeats = rng.normal(size=(80, 200)), rng.integers(3, size=80)
    time, event = np.ceil(rng.exponential(5 * np.exp(X[:, 9] - X[:, 5]))), rng.random(80) < 0.8
    rows = np.repeat(np.arange(80), repeats)
    fit = l20.fit(X, time, families.cox, event=event, repeats=repeats, k=2)
    assert list(fit.support) == [5, 9]
    assert_same_fit(fit, l20.fit(X[rows], time[rows], families.cox, event=event[rows], k=2), 1e-6)


@pytest.mark.parametrize(("slope", "outlier"), [(1, 999), (200, 3)])
def test_hazards_may_differ_by_more_than_a_float_holds(slope, outlier):
    rng, ones = np.random.default_rng(0), np.ones(150)
    x = np.append(outlier, rng.normal(size=149))
    time = 1.0 + (np.log(rng.exponential(size=150)) - slope * x).argsort().argsort()
    best = optimize.minimize_scalar(lambda b: efron(time, ones, ones, b * x), (slope, 1.1 * slope))
    fit = l20.fit(x, time, families.cox, k=1)
    assert not fit.separated
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
