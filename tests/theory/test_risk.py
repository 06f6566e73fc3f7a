import numpy as np
import pandas as pd
import pytest
from problems import least_squares
from scipy import integrate, stats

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


def test_the_truth_has_its_own_constants_or_else_the_fitted_ones():
    draw = theory.simulate(families.gaussian, n=50, p=8, k=2, constants={"variance": 2.0})
    fit = l20.fit(draw.X, draw.Y, families.gaussian, k=2)
    squares = (fit.predict(draw.X) - draw.eta) ** 2
    fitted = fit.constants["variance"]
    for family, true in (draw.family, 2), (None, fitted):
        affinity = np.sqrt(2 * np.sqrt(true * fitted) / (true + fitted))
        expected = 1 - (affinity * np.exp(-squares / (true + fitted) / 4)).prod(axis=1).mean()
        assert theory.hellinger_risk(fit, draw.X, draw.eta, family=family) == pytest.approx(
            expected
        )
    with pytest.raises(l20.DataError, match="shape"):
        theory.hellinger_risk(fit, draw.X, draw.eta[:, 0])


def test_risk_of_the_wrong_family_for_counts():
    truth, y = families.negative_binomial.given(r=0.3), np.arange(400)[:, None]
    draw = theory.simulate(truth, n=300, p=5, k=2, q=1, seed=(0, 0))
    f = stats.nbinom.pmf(y, 0.3, 0.3 / (0.3 + np.exp(draw.eta[:, 0])))
    fit = l20.fit(draw.X, draw.Y, families.poisson, k=2)
    expected = 1 - np.sqrt(f * stats.poisson.pmf(y, fit.predict(draw.X).ravel())).sum(0).mean()
    methods = {"poisson": lambda draw, _: l20.fit(draw.X, draw.Y, families.poisson, k=2)}
    table = theory.study(truth, n=300, p=5, k=2, q=1, reps=1, methods=methods)
    assert table.hellinger_risk[0] == pytest.approx(expected, rel=1e-9)
    assert expected > 0.1


def test_risk_between_different_supports_and_atoms():
    tobit = families.gaussian.given(variance=1).censored(lo=0)
    draw = theory.simulate(tobit, n=80, p=4, k=1, q=1)
    mu, y = draw.eta[:, 0], np.linspace(0, 15, 30_001)[:, None]
    fit = l20.fit(draw.X, draw.Y, families.gaussian, k=1)
    g = stats.norm.pdf(y, fit.predict(draw.X).ravel(), np.sqrt(fit.constants["variance"]))
    affinity = integrate.simpson(np.sqrt(stats.norm.pdf(y, mu) * g), x=y[:, 0], axis=0)
    assert theory.hellinger_risk(fit, draw.X, mu, family=tobit) == pytest.approx(
        1 - affinity.mean()
    )
    assert theory.hellinger_risk(fit, draw.X, mu, family=families.poisson) == 1


@pytest.mark.parametrize(("columns", "tolerance"), [(2, 1e-6), (5, 0.03)])
def test_risk_counts_the_constant_of_a_multivariate_family(columns, tolerance):
    truth = families.negative_multinomial.given(r=8)
    draw = theory.simulate(truth, n=60, p=3, k=1, q=columns, signal=0.3, intercept=-3)
    fit = l20.fit(draw.X, draw.Y, truth.given(r=2), k=1)
    # Given the total both are multinomial, and the total is negative binomial.
    a, b, total = np.exp(draw.eta), np.exp(fit.predict(draw.X, kind="eta")), np.arange(300)[:, None]
    f, g = (stats.nbinom.pmf(total, r, 1 - x.sum(1)) for r, x in ((8, a), (2, b)))
    each = np.sqrt(a * b).sum(1) / np.sqrt(a.sum(1) * b.sum(1))
    expected = 1 - (np.sqrt(f * g) * each**total).sum(0).mean()
    found = theory.hellinger_risk(fit, draw.X, draw.eta, family=truth)
    assert found == pytest.approx(expected, rel=tolerance)


def test_risk_counts_an_estimated_correlation():
    family = families.multivariate_gaussian
    draw = theory.simulate(family, n=12, p=3, k=1, q=2)
    fit = l20.fit(draw.X, draw.Y, family, k=1)
    grid = np.stack(np.meshgrid(*[np.arange(-12, 12, 0.1)] * 2), axis=-1)
    f, g = (
        np.array([stats.multivariate_normal.pdf(grid, mean, cov) for mean in means])
        for means, cov in (
            (draw.eta, np.eye(2)),
            (fit.predict(draw.X), fit.constants["covariance"]),
        )
    )
    found = theory.hellinger_risk(fit, draw.X, draw.eta, family=draw.family)
    assert found == pytest.approx(1 - 0.01 * np.sqrt(f * g).sum() / 12)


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
