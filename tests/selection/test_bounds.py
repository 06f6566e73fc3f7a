"""The ways to write `bounds`, and the errors for those that cannot work."""

import numpy as np
import pandas as pd
import pytest
from problems import least_squares
from scipy.optimize import lsq_linear

import l20dsl as l20
from l20dsl import families
from l20dsl.sklearn import L20Regressor

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(80, 3)) * [1, 10, 0.1], columns=["a", "b", "c"])
y = X.to_numpy() @ [1, -0.1, 10] + rng.normal(size=80) / 5
LOWER, UPPER = [-np.inf, -0.04, -np.inf], [0.5, np.inf, np.inf]
EXPECTED = lsq_linear(X - X.mean(), y - y.mean(), (LOWER, UPPER), "bvls").x


@pytest.mark.parametrize(
    "bounds",
    [
        (LOWER, UPPER),
        np.array([LOWER, UPPER]),
        (-0.04, [0.5, None, None]),
        ({"b": -0.04}, {"a": 0.5}),
        (pd.Series({"c": -1, "b": -0.04, "a": 0}), {0: 0.5}),
        {"a": (None, 0.5), "b": (-0.04, 0)},
    ],
)
def test_every_form_gives_the_bounded_fit(bounds):
    fit = l20.fit(X, y, least_squares, k=2, keep=["a"], bounds=bounds)
    np.testing.assert_allclose(fit.coef[:, 0], EXPECTED)


def test_a_model_an_estimator_and_an_average_take_them():
    bounds = {"a": (None, 0.5), "b": (-0.04, None)}
    model = l20.Model(families.gaussian(l20.sparse("a + b + c")).observe("y"))
    np.testing.assert_allclose(
        model.fit(X.assign(y=y), k=3, bounds=bounds)["y"].coef[:, 0], EXPECTED
    )
    np.testing.assert_allclose(L20Regressor(k=3, bounds=bounds).fit(X, y).coef_, EXPECTED)
    average = l20.cross_validate(X, y, least_squares, ridge="auto", bounds=(0, 0.5)).average()
    assert 0.4 < average.coef[0, 0] <= 0.5 + 1e-12
    assert average.coef[1, 0] == 0


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, "must be a pair"),
        ((0, 1, 2), "must be a pair"),
        ({"a": 0}, r"bounds\['a'\] must be a pair"),
        ((0.1, None), "lower bound is 0.1, but must be at most 0"),
        ((None, [1, -1, 1]), "upper bound of b is -1, but must be at least 0"),
        (([0, 0], None), "has 2 entries, but X has 3"),
        (({"d": 0}, None), "'d' is neither a name nor an index"),
        ((None, [1, 1, np.nan]), "upper bound of c is nan"),
        (("0", None), "not a number"),
    ],
)
def test_an_error_names_the_place(bounds, message):
    with pytest.raises(l20.DataError, match=message):
        l20.fit(X, y, least_squares, bounds=bounds)
