"""Every way to hold X gives the dense float64 answer, and leaves X as it was."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from problems import FAMILIES, assert_same_fit, draw
from scipy import sparse

import l20dsl as l20
from l20dsl.selection.regression import as_design


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


FORMS = {
    "c": np.copy,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "fortran float32": lambda X: np.asfortranarray(X, np.float32),
    "int": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": lambda X: sparse.coo_array(X.astype(np.int32)),
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 5 + 1, X.shape[1] // 2 + 1)),
}


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


@pytest.mark.parametrize("shape", [(13, 7), (203, 5500), (4001, 300)])
@pytest.mark.parametrize("form", FORMS)
def test_design_matches_numpy(form, shape):
    rng, n = np.random.default_rng(0), shape[0]
    X = rng.integers(-2, 3, shape).astype(float)
    X[:, 1] += 1000
    R, shift, weights = rng.normal(size=(3, n)), X[2].copy(), rng.random(n)
    R[-1], design, out = weights, as_design(FORMS[form](X)), np.empty((2, 3))
    expected = np.vstack((R @ (X - shift), weights @ (X - shift) ** 2))
    np.testing.assert_allclose(design.scan(R, shift, True), expected, atol=1e-8)
    np.testing.assert_allclose(design.scan(R[:2], shift, False), expected[:2], atol=1e-8)
    design.gather(np.array([5, 1]), np.array([0, 4, 9]), out)
    np.testing.assert_array_equal(out, X[[0, 4, 9]][:, [5, 1]].T)
    np.testing.assert_array_equal(design.row(3), X[3])


@pytest.mark.parametrize("p", [30, 900])
@pytest.mark.parametrize("form", FORMS)
def test_fit_is_the_dense_one(form, p):
    problem = draw("poisson", p=p)
    X, weights = np.round(2 * problem.X), np.arange(200) % 3
    held = FORMS[form](X)
    fit = l20.fit(held, problem.Y, FAMILIES["poisson"], k=3, repeats=weights)
    plain = l20.fit(X, problem.Y, FAMILIES["poisson"], k=3, repeats=weights)
    np.testing.assert_array_equal(fit.support, problem.support)
    assert_same_fit(fit, plain)
    np.testing.assert_allclose(fit.predict(held), plain.predict(X))
    np.testing.assert_array_equal(dense(held), X)


def test_booleans_and_memmaps(tmp_path):
    problem = draw("gaussian", p=500)
    np.save(tmp_path / "X.npy", problem.X > 0)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    fits = (l20.fit(X, problem.Y, FAMILIES["gaussian"], k=3) for X in (mapped, mapped * 1.0))
    assert_same_fit(*fits)


@pytest.mark.parametrize("p", [30, 900])
@pytest.mark.parametrize("form", ["c", "fortran float32", "strided", "csr", "dask"])
@pytest.mark.parametrize(("row", "value"), [(0, np.nan), (17, np.inf), (18, np.nan)])
def test_a_missing_cell_is_named(form, p, row, value):
    problem = draw("gaussian", p=p)
    problem.X[row, 21] = value
    with pytest.raises(l20.DataError, match=rf"X\[{row}, 21\] (= inf|is missing)"):
        l20.fit(
            FORMS[form](problem.X),
            problem.Y,
            FAMILIES["gaussian"],
            k=0,
            repeats=np.arange(200) != 18,
        )


def peak_allocation(X, Y):
    l20.fit(
        X[:400, :400].copy() if sparse.issparse(X) else X,
        Y[:400] if sparse.issparse(X) else Y,
        FAMILIES["gaussian"],
        k=2,
    )
    tracemalloc.start()
    fit = l20.fit(X, Y, FAMILIES["gaussian"], k=Y.shape[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return fit, peak


@pytest.mark.parametrize("order", "CF")
def test_a_large_dense_fit_allocates_under_a_quarter_of_x(order):
    rng = np.random.default_rng(0)
    X = rng.random((26_000, 2_000) if order == "C" else (2_000, 26_000), np.float32)
    X = X if order == "C" else X.T
    fit, peak = peak_allocation(X, X[:, :20] + rng.normal(size=(len(X), 20)))
    assert fit.support.tolist() == list(range(20))
    assert peak < X.nbytes / 4


def test_a_sparse_x_is_never_made_dense():
    rng, n, p = np.random.default_rng(0), 20_000, 100_000
    places = rng.integers(n, size=2_000_000), rng.integers(p, size=2_000_000)
    X = sparse.csr_array((np.ones(2_000_000), places), shape=(n, p))
    fit, peak = peak_allocation(X, 5 * X[:, :3].toarray() + rng.normal(size=(n, 3)))
    assert fit.support.tolist() == [0, 1, 2]
    assert peak < 100e6
