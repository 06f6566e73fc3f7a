"""Wide groups and factors, which the quadratic model sees in a few directions only."""

import numpy as np
import pandas as pd
import pytest
import workloads
from problems import family_of, ranked_subsets

import l20dsl as l20
from l20dsl import families


@pytest.mark.parametrize(("family", "q"), [("gaussian", 2), ("poisson", 1)])
@pytest.mark.parametrize("seed", range(2))
def test_wide_groups_that_resemble_each_other_are_chosen_as_by_enumeration(family, q, seed):
    rng, n, u = np.random.default_rng(seed), 900, 100
    shared = rng.normal(size=(n, u)) @ (np.eye(u) + rng.normal(size=(u, u)) / 8)
    X = np.hstack([shared + s * rng.normal(size=(n, u)) for s in (0.5, 0.6, 0.7, 2, 2)])
    eta = X[:, [*range(100, 200), *range(300, 400)]] @ rng.normal(size=(2 * u, q)) / 40
    Y = eta + rng.normal(size=(n, q)) if family == "gaussian" else rng.poisson(np.exp(eta))
    problem, groups = workloads.Problem(family, X, Y, None), np.arange(5 * u) // u

    def loss(chosen):
        return workloads.mean_loss(problem, np.flatnonzero(np.isin(groups, chosen)))

    fit = l20.fit(X, Y, family_of(problem), k=2, groups=groups, effort=0)
    assert tuple(np.unique(groups[fit.support])) == ranked_subsets(loss, 5, 2)[0][1]


@pytest.mark.parametrize("terms", [l20.dense("g") + l20.sparse(l20.rest), l20.sparse(l20.rest)])
def test_a_column_that_varies_little_within_the_levels_of_a_wide_factor_is_found(terms):
    rng, n, levels = np.random.default_rng(0), 3000, 150
    g, within = rng.integers(levels, size=n), rng.normal(size=(n, 3))
    table = pd.DataFrame(within, columns=["a", "b", "c"]).assign(g=[f"l{i}" for i in g])
    table["a"] += 30 * rng.normal(size=levels)[g]
    table["y"] = rng.normal(size=levels)[g] + within @ [0.3, 0.2, 0] + rng.normal(size=n)
    model = l20.Model(families.gaussian(terms).observe("y"))
    fit = model.fit(table, k=1 if terms.dense.named else 2, effort=0)
    assert set(fit.selected) - {"g"} == {"a"}
    A = np.column_stack((np.eye(levels)[g], table.a))
    assert fit.predict(table)["y"] == pytest.approx(A @ np.linalg.lstsq(A, table.y)[0])
