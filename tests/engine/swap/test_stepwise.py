"""The search by the real loss, on draws that each need one of its parts."""

import messy
import numpy as np
import pytest
import tables

import l20dsl as l20
from l20dsl import families

pytestmark = pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")


def fits(name, seed):
    """Return the default solver's fit to a draw, and the fit on its planted rows."""
    case = messy.SEARCH[name](np.random.default_rng(seed))
    options = {"family": getattr(families, case.family), "k": 3, **case.options}
    return l20.fit(case.X, case.Y, **options), l20.fit(case.X[:, :3], case.Y, **options)


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param("zero_inflated_poisson, words", 2000, id="columns with outliers"),
        pytest.param("inverse_gaussian, rare", 5008, id="rows on the flat side of the loss"),
        pytest.param("inverse_gaussian, rare", 5013, id="columns that hide each other"),
        pytest.param("inverse_gaussian, rare", 6019, id="a plateau beside the empty fit"),
        pytest.param("steep Poisson", 6007, id="an accurate model on too few columns"),
    ],
)
def test_the_planted_rows_are_found(name, seed):
    fit, planted = fits(name, seed)
    assert list(fit.support) == [0, 1, 2]
    assert fit.loglik == pytest.approx(planted.loglik)


def test_a_column_of_zero_counts_is_separated_from_any_start():
    fit, planted = fits("negative_binomial, rare", 5015)
    assert fit.separated
    assert planted.separated
    assert fit.loglik == pytest.approx(planted.loglik)


def test_a_pair_that_only_works_together_is_found():
    X, Y, family = tables.regression("emotions", True)
    rows = np.random.default_rng(3002).permutation(len(X))[:444]
    assert list(l20.fit(X.iloc[rows], Y[rows], family, k=2).support) == [1, 3]  # as "exact" proves
