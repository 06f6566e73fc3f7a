import numpy as np
import pandas as pd
import pytest
from features import DATA, NAMES
from problems import draw
from scipy import sparse, stats
from sklearn import config_context
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import l20dsl as l20
from l20dsl import families
from l20dsl.sklearn import L20Classifier, L20ClassifierCV, L20Regressor, L20RegressorCV


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning", "ignore:No features were selected")
@parametrize_with_checks(
    [kind(k=k, weighting="repeats") for kind in (L20Regressor, L20Classifier) for k in (None, 2)]
    + [kind(cv=2, k_max=2, weighting="repeats") for kind in (L20RegressorCV, L20ClassifierCV)]
)
def test_follows_the_conventions(estimator, check):
    check(estimator)


def test_matches_the_linear_model_on_its_own_selection():
    problem = draw("gaussian")
    X, weights = pd.DataFrame(problem.X).add_prefix("c"), np.arange(200) % 3
    ours = L20Regressor(k=3, keep=["c0"]).fit(X, problem.Y, weights)
    theirs = LinearRegression().fit(ours.transform(X), problem.Y, weights)
    assert list(ours.get_feature_names_out()) == ours.fit_.selected
    np.testing.assert_allclose(ours.coef_[:, ours.get_support()], theirs.coef_)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(ours.transform(X)))


def test_takes_any_family_and_sparse_input():
    problem = draw("poisson", q=1, norm=0.6)
    ours = L20Regressor("negative_binomial").fit(sparse.csr_array(problem.X), problem.Y[:, 0])
    direct = l20.fit(problem.X, problem.Y[:, 0], families.negative_binomial)
    np.testing.assert_allclose(ours.predict(problem.X), direct.predict(problem.X))


def test_a_binary_family_classifies_any_two_labels():
    problem = draw("bernoulli", q=1)
    labels = np.where(problem.Y[:, 0], "yes", "no")
    ours = L20Classifier(families.bernoulli, 3).fit(problem.X, labels)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(ours.transform(problem.X), labels)
    expected = theirs.predict_proba(ours.transform(problem.X))
    np.testing.assert_allclose(ours.predict_proba(problem.X), expected, atol=1e-5)
    with pytest.raises(ValueError, match="cannot describe 3 classes"):
        ours.fit(problem.X, np.arange(200) % 3)


def test_k_is_tuned_in_a_parallel_pipeline():
    problem = draw("multinomial", n=400)
    pipeline = make_pipeline(StandardScaler(), L20Classifier())
    grid = {"l20classifier__k": [1, 2, 3, 12]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", n_jobs=2).fit(
        problem.X, problem.Y
    )
    np.testing.assert_array_equal(search.best_estimator_[-1].get_support(True), problem.support)


@pytest.mark.parametrize("weighting", ["weights", "repeats"])
def test_sample_weights_clusters_and_missing_cells_are_those_of_fit(weighting):
    problem, weights, clusters = draw("gaussian"), 1 + np.arange(200) % 3, np.arange(200) // 4
    X, Y = problem.X.copy(), problem.Y.copy()
    X[::7, problem.support[0]], Y[::5, 0] = np.nan, np.nan
    ours = L20Regressor(weighting=weighting, missing="fill").fit(X, Y, weights, clusters)
    options = {weighting: weights, "clusters": clusters, "missing": "fill"}
    direct = l20.fit(X, Y, families.gaussian, **options)
    np.testing.assert_array_equal(ours.fit_.stderr, direct.stderr)
    np.testing.assert_array_equal(ours.predict(X), direct.predict(X))


def test_two_classes_have_one_row_of_log_odds():
    problem = draw("bernoulli", q=1)
    labels = np.where(problem.Y[:, 0], "yes", "no").astype(object)
    labels[:9] = None
    ours = L20Classifier(k=3, missing="drop").fit(problem.X, labels)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(ours.transform(problem.X[9:]), labels[9:])
    np.testing.assert_allclose(ours.coef_[:, ours.get_support()], theirs.coef_, rtol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "multinomial"])
def test_the_cross_validated_estimators_are_cross_validate(name, average):
    problem, kind = draw(name), L20RegressorCV if name == "gaussian" else L20ClassifierCV
    ours = kind(average=average, k_max=6).fit(problem.X, problem.Y)
    cv = l20.cross_validate(problem.X, problem.Y, getattr(families, name), ridge="auto", k_max=6)
    direct = cv.average() if average else cv.best()
    np.testing.assert_array_equal(ours.coef_, direct.coef.T)
    assert (ours.k_, ours.ridge_) == (direct.k, cv.ridge)


def test_an_ordinal_family_classifies_and_a_baseline_refits():
    problem = draw("gaussian", q=1)
    levels = np.digitize(problem.Y[:, 0], [-1, 0, 1])
    ours = L20Classifier("ordinal", solver="l21", penalty=25, refit=True).fit(problem.X, levels)
    direct = l20.fit(problem.X, levels, families.ordinal, k=0, keep=ours.get_support(True))
    np.testing.assert_allclose(ours.predict_proba(problem.X), direct.predict(problem.X), atol=1e-5)
    assert ours.score(problem.X, levels) > 0.5


def test_censored_times_are_scored_by_their_likelihood():
    X, time, dead = DATA[NAMES], DATA.time.to_numpy(), DATA.dead.to_numpy()
    ours = L20Regressor("exponential", 2).fit(X, time, event=dead)
    lives = stats.expon(scale=ours.predict(X))
    expected = np.where(dead, lives.logpdf(time), lives.logsf(time)).mean()
    assert ours.score(X, time, event=dead) == pytest.approx(expected)
    with pytest.raises(l20.DataError, match="event"):
        ours.score(X, time)
    with config_context(enable_metadata_routing=True):
        cox = L20Regressor("cox").set_fit_request(event=True).set_score_request(event=True)
        assert (
            GridSearchCV(cox, {"k": [0, 2]}, cv=2).fit(X, time, event=dead).best_params_["k"] == 2
        )
