"""Awkward data, and changes to the data that must change nothing, for each kind of likelihood."""

import pickle
import warnings

import numpy as np
import pytest
from features import DATA, LIKELIHOODS, NAMES, OPTIONS, Case, facts
from numpy.testing import assert_allclose

import l20dsl as l20

N, X = len(DATA), DATA[NAMES].to_numpy()
SEARCHES = {name: Case(OPTIONS[name]) for name in ("bounds", "fdr", "linf1", "scad", "mcp")}
CASES = LIKELIHOODS | SEARCHES


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.support, expected.support)
    # The upper limit of a constant that the data hardly fix is huge, and has few digits.
    assert_allclose(*(facts(fit).clip(max=1e6) for fit in (found, expected)), rtol=1e-4, atol=1e-5)


def test_units_order_and_useless_columns_change_nothing(case):
    size = {} if case.options else {"k": 2}
    fit, rows = case.on_arrays(**size), np.random.default_rng(0).permutation(N)

    def spoilt(X):
        moved = X * np.resize([1e-8, 1, 1e8], 8) + np.resize([0, 1e9, 0], 8)
        return np.column_stack((moved, np.zeros(N), np.full(N, 0.1)))

    other = case.on_arrays(spoilt, DATA.iloc[rows], **size)
    np.testing.assert_array_equal(other.support, fit.support)
    assert other.loglik == pytest.approx(fit.loglik, rel=1e-6)
    assert_allclose(other.predict(spoilt(X)[:9]), fit.predict(X[:9]), rtol=1e-4, atol=1e-5)


def test_repeats_are_repetition(case):
    repeated = DATA.loc[DATA.index.repeat(DATA.copies)]
    assert_same(case.on_arrays(repeats=DATA.copies.to_numpy()), case.on_arrays(data=repeated))


def test_the_scale_of_weights_is_nothing_and_zero_deletes_a_row(case):
    weights, kept = DATA.w.to_numpy(), DATA.copies.to_numpy() > 0
    found = case.on_arrays(weights=1000 * weights * kept)
    assert_same(found, case.on_arrays(data=DATA[kept], weights=weights[kept]))


def test_dropping_missing_cells_is_deleting_their_rows(case):
    gaps = DATA.assign(a=DATA.a.mask(DATA.index % 11 == 0)).astype(float)
    gaps.loc[5, case.y] = np.nan
    with pytest.raises(l20.DataError, match="is missing"):
        case.on_arrays(data=gaps)
    assert_same(case.on_arrays(data=gaps, missing="drop"), case.on_arrays(data=gaps.dropna()))


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_an_offset_along_a_kept_column_changes_no_prediction(name):
    case, known = LIKELIHOODS[name], 0.3 * X[:, 0]
    fit, moved = (case.on_arrays(k=0, keep=[0, 1], offset=offset) for offset in (None, known))
    assert moved.loglik == pytest.approx(fit.loglik)
    assert_allclose(moved.predict(X[:5], offset=known[:5]), fit.predict(X[:5]), atol=1e-4)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_no_size_is_too_small_or_too_large(name):
    case = LIKELIHOODS[name]
    empty = case.on_arrays(k=0, keep=[7])
    assert empty.support.tolist() == [7]
    full = case.on_arrays(lambda X: np.column_stack((X[:, :2], X[:, 0], X[:, :2].sum(1))), k=9)
    assert full.k == 2
    assert full.loglik == pytest.approx(case.on_arrays(lambda X: X[:, :2], k=2).loglik, rel=1e-6)
    assert pickle.loads(pickle.dumps(full)).summary() == full.summary()


@pytest.mark.parametrize("flaw", ["two rows", "k above n", "constant response"])
@pytest.mark.parametrize("name", LIKELIHOODS)
def test_too_little_data_gives_a_finite_fit_or_says_what_is_wrong(name, flaw):
    case = LIKELIHOODS[name]
    constant = DATA.assign(**DATA.loc[0, np.atleast_1d(case.y)].to_dict())
    data = {"two rows": DATA[:2], "k above n": DATA[:7], "constant response": constant}[flaw]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = case.on_arrays(data=data, k=8)
        except l20.DataError as error:
            assert "Y" in str(error)  # noqa: PT017
            return
    assert {w.category for w in caught} <= {l20.ConvergenceWarning, l20.SeparationWarning}
    assert bool(caught) == (fit.separated or not fit.converged)
    assert fit.k < len(data)
    assert np.isfinite([fit.loglik, *fit.coef.ravel()]).all()
