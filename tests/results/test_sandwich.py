"""Standard errors and covariances, against R and against their definitions."""

import numpy as np
import pandas as pd
import pytest
import tables
from numpy.testing import assert_allclose
from scipy import differentiate, stats
from tables import MORE

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.glm import information
from l20dsl.results import leverage, sandwich, uncertainty

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 2)) * [1, 30] + [0, 100]
A = np.c_[np.ones(60), X]
COUNTS = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 0] / 2)))
WEIGHTS = rng.lognormal(size=60)


def jackknife(scores, hessians, units):
    """Σ δδᵀ, where δ is one Newton step from the fit to the fit without a unit."""
    parts = ((hessians[units == g].sum(0), scores[units == g].sum(0)) for g in np.unique(units))
    steps = np.array([np.linalg.lstsq(hessians.sum(0) - H, u, 1e-13)[0] for H, u in parts])
    return steps.T @ steps


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("clusters", [None, np.arange(60) // 2, np.sqrt(np.arange(60)) // 1])
def test_the_sandwich_is_the_one_step_jackknife_on_the_observed_hessian(weights, clusters):
    y, w = COUNTS + 0.5, np.ones(60) if weights is None else weights
    fit = l20.fit(X, y, families.gamma.given(shape=1), k=2, weights=weights, clusters=clusters)
    ratio, units = y / fit.predict(X), np.arange(60) if clusters is None else clusters
    hessians = np.einsum("n,ni,nj->nij", w * ratio, A, A)
    expected = jackknife((w * (1 - ratio))[:, None] * A, hessians, units)
    assert_allclose(fit.covariance[0], expected, rtol=1e-4)
    assert_allclose(fit.to_frame()["stderr"] ** 2, expected.diagonal(), rtol=1e-4)


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 2, np.arange(60) // 6])
def test_classes_too(clusters):
    y = np.digitize(X[:, 0] + np.random.default_rng(1).logistic(size=60), [-1, 1])
    fit = l20.fit(X, y, families.multinomial, k=2, clusters=clusters)
    p = fit.predict(X)
    W = p[:, :, None] * (np.eye(3) - p[:, None])
    scores = np.einsum("ni,na->nia", A, p - np.eye(3)[y]).reshape(60, 9)
    hessians = np.einsum("ni,nab,nj->niajb", A, W, A).reshape(60, 9, 9)
    expected = jackknife(scores, hessians, np.arange(60) if clusters is None else clusters)
    assert_allclose(fit.covariance[0], expected, rtol=1e-3, atol=1e-9)


def test_many_classes_need_the_whole_hat_matrix_only_at_rows_of_high_leverage(monkeypatch):
    rng = np.random.default_rng(6)
    X = np.c_[rng.normal(size=1500), rng.lognormal(0, 1.5, 1500)]
    y = np.argmax(X[:, :1] * rng.normal(size=20) / 2 + rng.gumbel(size=(1500, 20)), axis=1)
    exact, solved, solve = l20.fit(X, y, families.multinomial, k=2).intervals(), [], leverage._solve
    monkeypatch.setattr(leverage, "_AFFORDABLE", 0)
    monkeypatch.setattr(leverage, "_solve", lambda *given: solved.extend(given[4]) or solve(*given))
    found = l20.fit(X, y, families.multinomial, k=2).intervals()
    assert 0 < len(solved) < 100
    assert_allclose(found["stderr"], exact["stderr"], rtol=3e-3)
    assert_allclose(found["upper"] - found["lower"], exact["upper"] - exact["lower"], rtol=3e-3)


@pytest.mark.parametrize("family", [families.negative_binomial, families.ordinal])
def test_the_pieces_in_which_rows_are_summed_change_nothing(monkeypatch, family):
    columns, y = (
        np.c_[X, np.isin(np.arange(60), [COUNTS.argmin(), COUNTS.argmax()])],
        COUNTS.clip(0, 6),
    )
    whole = l20.fit(columns, y, family, k=3, weights=WEIGHTS).intervals()
    for module in information, uncertainty:
        monkeypatch.setattr(module, "_CELLS", 50)
    pieces = l20.fit(columns, y, family, k=3, weights=WEIGHTS).intervals()
    pd.testing.assert_frame_equal(pieces, whole)


def test_a_gaussian_has_the_textbook_hc3_and_dispersion_is_pearsons():
    fit, hat = l20.fit(X, COUNTS, families.gaussian, k=2), np.linalg.pinv(A)
    errors = (COUNTS - fit.predict(X)) / (1 - (A @ hat).diagonal())
    assert_allclose(fit.stderr[:, 0], np.linalg.norm(hat * errors, axis=1)[1:], rtol=1e-5)
    counts = l20.fit(X, COUNTS, families.poisson, k=2)
    assert_allclose(
        counts.dispersion, ((COUNTS / counts.predict(X) - 1) ** 2) @ counts.predict(X) / 57
    )


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 3])
def test_repeats_are_repeated_rows_and_the_scale_of_weights_is_nothing(clusters):
    repeats = np.arange(60) % 4
    rows, family = np.repeat(np.arange(60), repeats), families.negative_binomial
    short = l20.fit(X, COUNTS, family, k=2, repeats=repeats, weights=WEIGHTS, clusters=clusters)
    labels = None if clusters is None else clusters[rows]
    long = l20.fit(X[rows], COUNTS[rows], family, k=2, weights=1e3 * WEIGHTS[rows], clusters=labels)
    pd.testing.assert_frame_equal(short.intervals(), long.intervals(), rtol=1e-4)


def test_a_missing_response_has_the_errors_of_its_own_rows():
    Y = np.c_[COUNTS, np.where(np.arange(60) % 3, COUNTS[::-1], np.nan)]
    both, seen = l20.fit(X, Y, families.gaussian, k=2, missing="drop"), np.arange(60) % 3 > 0
    alone = l20.fit(X[seen], Y[seen, 1], families.gaussian, k=2)
    assert_allclose(both.covariance[1], alone.covariance[0], rtol=1e-4, atol=1e-6)
    assert_allclose(
        both.intervals().query("output == 'y2'")["p"], alone.intervals()["p"], rtol=1e-3
    )
    assert both.summary().split()[-1] == "40"


def test_a_shared_constant_is_that_of_the_stacked_responses():
    Y, family = np.c_[COUNTS, COUNTS[::-1]], families.gamma
    shared = l20.fit(X, Y + 0.5, family.sharing("shape"), k=2)
    stacked = l20.fit(
        np.kron(np.eye(2), A),
        Y.T.ravel() + 0.5,
        family,
        k=6,
        intercept=False,
        clusters=np.tile(np.arange(60), 2),
    )
    assert shared.parameters == stacked.parameters == 7
    expected = stacked.covariance[0][np.ix_(*[[4, 5, 6, 7]] * 2)]
    assert_allclose(shared.covariance[1], expected, rtol=1e-3, atol=1e-8)
    assert shared.intervals()["term"].tolist().count("shape") == 1


def test_model_errors_allow_for_estimated_constants():
    y = X[:, 0] + np.random.default_rng(2).standard_t(3, 60)
    fit = l20.fit(X[:, :1], y, families.student_t, k=1).intervals().set_index("term")

    def loss(v):
        eta = v[0][..., None] + v[1][..., None] * X[:, 0]
        named = dict(zip(fit.index[2:], v[2:, ..., None], strict=True))
        return -stats.t.logpdf(y, loc=eta, **named).sum(axis=-1)

    H = differentiate.hessian(loss, fit["coef"].to_numpy(), initial_step=0.05).ddf
    assert_allclose(fit["model_stderr"], np.sqrt(np.linalg.inv(H).diagonal()), rtol=1e-3)


@pytest.mark.parametrize("clusters", [None, np.arange(60) // 2, np.arange(60) // 10])
def test_a_level_seen_once_has_the_error_of_one_observation(clusters):
    y = np.random.default_rng(3).normal(size=60)
    fit = l20.fit(np.c_[X, np.arange(60) == 7], y, families.gaussian, k=3, clusters=clusters)
    assert fit.stderr[2, 0] == pytest.approx(y.std(), rel=0.15)


def test_a_column_far_from_zero_changes_nothing():
    near, far = (l20.fit(X + shift, COUNTS, families.gaussian, k=2) for shift in (0, 1e9))
    assert_allclose(near.stderr, far.stderr, rtol=1e-5)
    assert_allclose(near.predict_interval(X), far.predict_interval(X + 1e9), rtol=1e-4)


def test_only_what_diverges_loses_its_error():
    table = tables.frame("epil")
    model = l20.Model(families.poisson(l20.dense("C(subject) + V4")).observe("y"))
    with pytest.warns(l20.SeparationWarning):
        found = model.fit(table).intervals()
    lost = found["term"].str.contains("58")
    assert found[lost][["lower", "upper"]].to_numpy().tolist() == [[-np.inf, np.inf]]
    limit = model.fit(table[table["subject"] != 58]).intervals()
    for column in "coef", "stderr", "model_stderr":
        assert_allclose(found[~lost][column], limit[column], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_classes_keep_their_intercepts_errors_when_rare_columns_diverge(seed):
    rng, rows = np.random.default_rng(seed), np.arange(120)
    columns, y = np.c_[rng.normal(5, 3, (120, 6)), rows < 2, rows == 9], rng.integers(4, size=120)
    with pytest.warns(l20.SeparationWarning):
        errors = l20.fit(columns, y, families.multinomial, k=8).to_frame()["stderr"]
    assert errors.isna().tolist() == [False] * 28 + [True] * 8


def test_multinomial_errors_match_r_on_contrasts():
    record, table = tables.REFERENCE["wine_multinomial"], tables.frame("wine")
    X, y = table[record["predictors"]], table["class"]
    fit = l20.fit(X, y, families.multinomial, k=3)
    p, A = fit.predict(X), np.c_[np.ones(len(X)), X]
    H = np.einsum("ni,nab,nj->iajb", A, p[:, :, None] * (np.eye(3) - p[:, None]), A)
    V, contrasts = (
        np.linalg.pinv(H.reshape(12, 12), 1e-12),
        np.kron(np.eye(4), [[-1, 1, 0], [-1, 0, 1]]),
    )
    assert_allclose(
        np.sqrt(np.diag(contrasts @ V @ contrasts.T)), np.ravel(record["se"]), rtol=1e-4
    )
    assert_allclose(fit.to_frame()["model_stderr"], np.sqrt(V.diagonal()), rtol=1e-4)


def test_clustered_errors_match_r():
    table, terms = tables.frame("epil"), "C(trt, baseline='placebo') + log(base) + log(age) + V4"
    fit = l20.Model(families.poisson(l20.dense(terms)).observe("y")).fit(table, clusters="subject")
    # R corrects the residuals by the transpose of a cluster's hat matrix, which is not symmetric.
    assert_allclose(fit.to_frame()["stderr"], MORE["epil_clusters"]["se_hc3"], rtol=0.021)


PBC, NMES = "age + edema + log(bili) + log(albumin)", "chronic + age + school"


@pytest.mark.parametrize(
    ("name", "family", "terms", "observed"),
    [
        ("pbc_weibull", families.weibull, PBC, {"responses": "time", "event": "dead"}),
        ("pbc_lognormal", families.lognormal, PBC, {"responses": "time", "event": "dead"}),
        ("nmes_tobit", families.gaussian.censored(lo=0), NMES, {"responses": "visits"}),
        ("nmes_inflated", families.poisson.inflated(0), NMES, {"responses": "visits"}),
    ],
)
def test_model_errors_match_r(name, family, terms, observed):
    model = l20.Model(family(l20.dense(terms)).observe(**observed))
    errors = model.fit(tables.frame_of(name)).to_frame()["model_stderr"]
    assert_allclose(errors, MORE[name]["se"][: len(errors)], rtol=1e-3)


def test_after_infer_a_few_small_residuals_do_not_make_a_small_error():
    rare = np.arange(400) < 8
    y = np.where(rare, 9.0, np.random.default_rng(4).normal(size=400))
    fit = l20.infer(rare[:, None], y, families.gaussian, k=1)
    assert fit.stderr[0, 0] ** 2 > fit.model_stderr[0, 0] ** 2 / 2 > 0.08
    assert_allclose(fit.covariance[0].diagonal(), fit.intervals()["stderr"] ** 2)


@pytest.mark.parametrize("family", [families.poisson, families.gaussian])
def test_a_level_seen_twice_with_one_value_has_no_tiny_error(family):
    twice = np.arange(60) < 2
    fit = l20.fit(twice[:, None], np.where(twice, 3, COUNTS), family, k=1)
    assert fit.stderr[0, 0] >= fit.model_stderr[0, 0] > 0.3


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_model_errors_match_r(link):
    table, record = tables.frame("wvs"), MORE[f"wvs_ordinal_{link.replace('logit', 'logistic')}"]
    table["poverty"] = table["poverty"].map({"Too Little": 0, "About Right": 1, "Too Much": 2})
    terms = l20.dense("religion + degree + country + age + gender")
    fit = l20.Model(families.ordinal.with_link(link)(terms).observe("poverty")).fit(table)
    assert_allclose(fit.to_frame()["model_stderr"], record["se"], rtol=1e-3)


def test_hurdle_model_errors_match_r():
    family = families.negative_binomial.hurdle()
    model = l20.Model(
        family(l20.dense(NMES), inflation=l20.dense("chronic + school")).observe("visits")
    )
    table = model.fit(tables.frame("nmes1988")).to_frame().query("coef != 0")
    errors = np.concatenate([own["model_stderr"] for _, own in table.groupby("output", sort=False)])
    assert_allclose(errors, MORE["nmes_hurdle"]["se"], rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "family", "terms", "y", "sampled"),
    [
        (
            "nhanes_weights",
            families.bernoulli,
            "diabetes + zinc",
            "highbp",
            {"weights": "finalwgt"},
        ),
        (
            "nhanes_clusters",
            families.bernoulli,
            "diabetes + zinc",
            "highbp",
            {"weights": "finalwgt", "clusters": "psu"},
        ),
        (
            "epil_clusters",
            families.poisson,
            "C(trt, baseline='placebo') + log(base) + log(age) + V4",
            "y",
            {"clusters": "subject"},
        ),
    ],
)
def test_the_sandwich_matches_r_but_for_leverage(monkeypatch, name, family, terms, y, sampled):
    def uncorrected(A, inverse, *rest):
        return leverage.corrected_scores(A, 0 * inverse, *rest)

    monkeypatch.setattr(sandwich, "corrected_scores", uncorrected)
    model = l20.Model(family(l20.dense(terms)).observe(y))
    fit = model.fit(tables.frame_of(name), missing="drop", **sampled)
    units = fit.selection.clusters or fit.selection.n
    errors = fit.to_frame()["stderr"] * np.sqrt(units / (units - 1))
    assert_allclose(errors, MORE[name]["se"], rtol=1e-4)


@pytest.mark.parametrize("family", [families.gaussian, families.negative_binomial])
def test_responses_in_batches_have_the_errors_that_they_have_alone(monkeypatch, family):
    monkeypatch.setattr(sandwich, "_CELLS", 2 * 5 * 60)
    Y = np.c_[COUNTS, 3 * COUNTS[::-1], np.roll(COUNTS, 7) ** 2]
    together = l20.fit(X, Y, family, k=2, weights=WEIGHTS).intervals()
    for r, y in enumerate(Y.T, 1):
        alone = l20.fit(X, y, family, k=2, weights=WEIGHTS).intervals().iloc[:, 2:]
        assert_allclose(together.query(f"output == 'y{r}'").iloc[:, 2:], alone, rtol=1e-3)


def test_a_coefficient_on_its_bound_is_an_offset_to_the_others():
    held = l20.fit(X + 2, COUNTS, families.poisson, k=2, bounds={0: (None, 0.1)}).to_frame()
    offset = l20.fit(X[:, 1:] + 2, COUNTS, families.poisson, k=1, offset=0.1 * (X[:, 0] + 2))
    assert np.isnan(held["stderr"][1])
    assert_allclose(held.iloc[[0, 2], 2:], offset.to_frame().iloc[:, 2:], rtol=1e-4)


def test_the_interval_of_a_variance_is_about_its_unbiased_estimate():
    levels, y = np.arange(120) // 4, np.random.default_rng(5).normal(size=120)
    fit = l20.fit(np.eye(30)[levels, 1:], y, families.gaussian, k=29)
    line = fit.intervals().iloc[-1]
    assert np.sqrt(line["lower"] * line["upper"]) == pytest.approx(
        line["coef"] * 120 / 90, rel=5e-3
    )
