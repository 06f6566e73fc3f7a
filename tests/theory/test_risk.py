import numpy as np
import pandas as pd
import pytest
from problems import least_squares
from scipy import stats

import l20dsl as l20
from l20dsl import families, theory


def test_the_oracle_is_least_squares_on_the_true_rows():
    draw = theory.simulate(least_squares, n=40, p=9, k=2)
    frame = pd.DataFrame(draw.X, columns=list("abcdefghi"))
    fit = theory.oracle(frame, draw.Y, least_squares, frame.columns[draw.support])
    expected = np.linalg.lstsq(np.column_stack((np.ones(40), draw.X[:, draw.support])), draw.Y)[0]
    np.testing.assert_array_equal(fit.support, draw.support)
    np.testing.assert_allclose(np.vstack((fit.intercept, fit.rows)), expected)
    assert "oracle" in fit.summary()


def test_the_oracle_adds_its_rows_to_the_kept_ones():
    draw = theory.simulate(least_squares, n=40, p=9, k=2)
    assert list(theory.oracle(draw.X, draw.Y, least_squares, [5, 1], keep=[1, 3]).support) == [
        1,
        3,
        5,
    ]


def test_risk_takes_the_given_constants_or_else_the_fitted_ones():
    draw = theory.simulate(families.gaussian, n=50, p=8, k=2, constants={"variance": 2.0})
    fit = l20.fit(draw.X, draw.Y, families.gaussian, k=2)
    squares = (fit.predict(draw.X) - draw.eta) ** 2
    for family, variance in (draw.family, 2), (None, fit.constants["variance"]):
        expected = np.mean(1 - np.exp(-(squares / variance).sum(axis=1) / 8))
        assert theory.hellinger_risk(fit, draw.X, draw.eta, family=family) == pytest.approx(
            expected
        )
    with pytest.raises(l20.DataError, match="shape"):
        theory.hellinger_risk(fit, draw.X, draw.eta[:, 0])


def test_risk_with_an_offset_and_constants_for_each_row():
    rng = np.random.default_rng(0)
    X, offset, trials = rng.normal(size=(60, 4)), rng.normal(size=60), rng.integers(1, 6, 60)
    eta, data = X[:, 0] + offset, {"offset": offset, "constants": {"trials": trials}}
    truth = 1 / (1 + np.exp(-eta))
    fit = l20.fit(X, rng.binomial(trials, truth), families.binomial, k=1, **data)
    f, g = (
        stats.binom.pmf(np.arange(6)[:, None], trials, chance)
        for chance in (truth, fit.predict(X, **data) / trials)
    )
    expected = 1 - np.sqrt(f * g).sum(axis=0).mean()
    assert theory.hellinger_risk(fit, X, eta, **data) == pytest.approx(expected)
