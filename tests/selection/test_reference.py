"""Fits on all of a record's columns, against R."""

import numpy as np
import pandas as pd
import pytest
import tables

import l20dsl as l20
from l20dsl import families

CONSTANTS = {"theta": "r", "shape": "shape", "lambda": "shape", "sigma2": "variance"}


def family_of(record):
    family, link = getattr(families, record["family"]), record["link"]
    if link == "1/mu^2":
        return l20.Family(
            "inverse Gaussian",
            support=l20.positive,
            h="sqrt(shape/(2*pi*y**3)) * exp(-shape/(2*y))",
            T="shape*y",
            phi="-shape*sqrt(-2*theta)",
            domain="theta < 0",
            constants={"shape": l20.positive},
            theta="-eta/2",
        )
    return family.with_link(link) if link in ("probit", "inverse", "canonical") else family


def fit_record(record):
    table = tables.frame(record["file"])
    table = table.query(record["rows"]) if record["rows"] else table
    X = table[record["predictors"]].copy()
    for name, levels in record["coding"].items():
        X[name] = pd.Categorical(X[name], levels)
    X = pd.get_dummies(X, prefix_sep="", dtype=float)[record["terms"][1:]]
    Y = table[record["responses"]]
    if record["responses"] == ["insurance"]:
        Y = Y == "yes"
    return l20.fit(
        X,
        np.radians(Y) if record["family"] == "von_mises" else Y,
        family_of(record),
        k=X.shape[1],
        repeats=table[record["weights"]] if record["weights"] else None,
        offset=np.log(table[record["offset"]["column"]]) if record["offset"] else None,
    )


@pytest.mark.parametrize("name", tables.REFERENCE)
def test_matches_the_record(name):
    record = tables.REFERENCE[name]
    fit = fit_record(record)
    coef = np.vstack((fit.intercept, fit.coef))
    errors = fit.to_frame()["model_stderr"].to_numpy().reshape(coef.shape)
    assert fit.converged
    assert not fit.separated
    assert not fit.at_boundary
    assert fit.loglik == pytest.approx(record["loglik"], abs=1e-6)
    if record["family"] == "multinomial":
        np.testing.assert_allclose(coef.sum(axis=1), 0, atol=1e-9)
        coef = coef[:, 1:] - coef[:, :1]
    else:
        # lm divides the residual sum of squares by n − 5, and maximum likelihood by n.
        unbiased = np.sqrt(56 / 51) if record["family"] == "gaussian" else 1
        np.testing.assert_allclose(errors * unbiased, record["se"], rtol=1e-4)
    tolerance = 1e-6 if fit.family.declaration.canonical else 1e-5
    np.testing.assert_allclose(coef, record["coef"], rtol=tolerance, atol=1e-7)
    for theirs in CONSTANTS.keys() & record["nuisance"].keys():
        np.testing.assert_allclose(
            fit.constants[CONSTANTS[theirs]], record["nuisance"][theirs], rtol=1e-5
        )
