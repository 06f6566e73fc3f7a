import re

import numpy as np
import pandas as pd
import pytest
from tables import arrays

import l20dsl as l20
from l20dsl import families
from l20dsl.data.responses import Observed, read_responses
from l20dsl.selection.regression import regression


def read(name, Y, weights=None, **parts):
    observed = Observed(getattr(families, name), Y, **parts)
    return regression(np.ones(len(Y) or 1), [observed], weights=weights).observed[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, bool, object])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_table_becomes_a_float_copy(dtype, order):
    Y = np.array([[0, 1], [1, 1], [0, 0]], dtype=dtype, order=order)
    found = read("poisson", Y)
    assert found.y.tolist() == [[[0, 1, 0]], [[1, 1, 0]]]
    assert found.y.dtype == np.float64
    assert found.y.flags.c_contiguous
    assert not np.shares_memory(found.y, Y)
    assert (found.layout.names, found.layout.width, found.layout.classes) == (("y1", "y2"), 1, None)


def test_columns_are_grouped_by_response():
    Y = np.eye(4)[:3]
    pairs = read("bivariate_bernoulli", pd.DataFrame(Y, columns=list("abcd"))).at(np.array([2, 0]))
    assert (pairs.y.shape, pairs.layout.names, pairs.layout.width) == (
        (2, 2, 2),
        ("a, b", "c, d"),
        3,
    )
    assert pairs.y[1, 0].tolist() == [1, 0]
    assert read("negative_multinomial", Y).y.shape == (1, 4, 3)
    assert read("von_mises", Y).y.shape == (4, 1, 3)


@pytest.mark.parametrize(
    ("name", "Y", "options", "message"),
    [
        (
            "poisson",
            pd.DataFrame({"a": [1, 3], "visits": [2, -1]}),
            {},
            'Y[1, "visits"] = -1 is outside counts (0, 1, 2, …)',
        ),
        ("poisson", [1, 2.5], {}, "Y[1] = 2.5 is outside counts"),
        ("poisson", [1, -1], {"weights": [1, 0]}, "Y[1] = -1"),
        ("gaussian", [[1, 2], [np.nan, 4]], {}, "Y[1, 0] is missing"),
        ("gaussian", [1, np.inf], {}, "Y[1] = inf is not finite"),
        ("gaussian", [1, None], {}, "Y[1] is missing"),
        ("gaussian", [1, pd.NA], {}, "Y[1] is missing"),
        ("gaussian", np.ma.array([1, 2], mask=[0, 1]), {}, "Y[1] is missing"),
        ("gaussian", ["1", "two"], {}, "Y[1] = 'two' is not a number"),
        ("gaussian", [1j], {}, "real numbers"),
        ("gaussian", [], {}, "nonempty"),
        ("gaussian", [[1], [1, 2]], {}, "differ in length"),
        ("gamma", [1, 0], {}, "Y[1] = 0 is outside positive"),
        ("beta", [0.5, 1], {}, "Y[1] = 1 is outside interval(0, 1)"),
        ("von_mises", [3, 270], {}, "numpy.radians"),
        (
            "binomial",
            [1, 3],
            {"constants": {"trials": [3, 2]}},
            "Y[1] = 3 is outside integers(0, 'trials'), where trials = 2",
        ),
        ("binomial", [[1, 3]], {"constants": {"trials": [[3, 2]]}}, "Y[0, 1] = 3"),
        ("binomial", [1], {}, ".given(trials=number)"),
        ("bivariate_bernoulli", [[0, 1], [1, 2]], {}, "Y[1, 1] = 2 is outside binary"),
        ("bivariate_bernoulli", [0, 1], {}, "takes 2 columns"),
        ("dirichlet", [[40, 60]], {}, "divide by 100"),
        ("dirichlet", [[0.4, 0.6], [0.4, 0.5]], {}, "row 1 of Y sums to 0.9"),
        ("dirichlet", [[0, 1]], {}, "replace zeros"),
        ("multinomial", ["a", np.nan, "b"], {}, "Y[1] is missing"),
        ("multinomial", [0, 1, np.nan], {}, "Y[2] is missing"),
        ("multinomial", ["a", 1], {}, "mix int and str"),
        ("multinomial", ["a", "a"], {}, "at least two classes"),
        ("multinomial", ["a", " ", "b"], {}, "Y[1] is missing"),
        ("multinomial", [[1, 0], [1, 1]], {}, "row 1 of Y has 2 ones"),
    ],
)
def test_bad_responses_are_named(name, Y, options, message):
    with pytest.raises(l20.DataError, match=re.escape(message)):
        read(name, Y, **options)


@pytest.mark.parametrize(
    ("Y", "classes"),
    [
        (["b", "a", "b"], ["a", "b"]),
        (np.array(["b", "a", "b"]), ["a", "b"]),
        ([True, False, True], [False, True]),
        ([10, 2, 10], [2, 10]),
        (pd.Categorical(["b", "a", "b"], categories=["z", "b", "a"]), ["a", "b"]),
        ([[0, 0, 1], [1, 0, 0], [0, 0, 1]], [0, 2]),
    ],
)
def test_labels_of_any_type_are_sorted(Y, classes):
    found = read("multinomial", Y)
    assert found.layout.classes.tolist() == classes
    assert found.y.tolist() == [[[0, 1, 0], [1, 0, 1]]]


def test_classes_are_those_of_the_kept_rows_unless_they_are_fixed():
    def fixed(Y, classes):
        observed = Observed(families.multinomial, Y).tabulated(len(Y))
        return (
            read_responses(observed, {}, like=read("multinomial", classes).layout)
            .y.ravel()
            .tolist()
        )

    assert read("multinomial", ["a", "b", "c"], [1, 0, 1]).layout.classes.tolist() == ["a", "c"]
    assert fixed(["c"], ["a", "b", "c"]) == [0, 0, 1]
    with pytest.raises(l20.DataError, match=r"Y\[1\] = 'c' is not among the classes"):
        fixed(["a", "c"], ["a", "b"])


def test_rounded_compositions_are_closed():
    Y = arrays("arctic_lake")[1]
    before = Y.copy()
    np.testing.assert_allclose(read("dirichlet", Y).y[0], Y.T / Y.sum(axis=1), rtol=1e-15)
    np.testing.assert_array_equal(Y, before)


def test_cuts_cannot_be_passed_as_constants():
    with pytest.raises(l20.DataError, match="estimates the cuts"):
        l20.fit(np.eye(6), np.arange(6) % 3, families.ordinal, constants={"cut2": 1.0})
