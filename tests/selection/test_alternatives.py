"""What stands in for refits on a large problem, against refits on a small one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl import families
from l20dsl.engine.glm.refit import Refitter
from l20dsl.selection import alternatives

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 12)) + rng.normal(size=(600, 1)) / 2
X[:, 2] = np.exp(X[:, 2] / 2)
ETA = X[:, :4] @ [0.5, -0.4, 0.3, 0.2]
NORMAL = ETA[:, None] + rng.normal(size=(600, 3))
COUNTS = rng.poisson(np.exp(ETA))
CLASSES = np.argmax(np.outer(ETA, [-1, 0, 1]) + rng.gumbel(size=(600, 3)), axis=1)


def without_refits(monkeypatch, *given, **options):
    with monkeypatch.context() as patch:
        patch.setattr(alternatives, "_BUDGET", 0)
        patch.setattr(alternatives, "_BUDGET_IF_EXACT", 0)
        return l20.fit(*given, **options)


@pytest.mark.parametrize(
    ("family", "Y", "options", "error"),
    [
        (families.gaussian, NORMAL, {}, 0),
        (families.gaussian, NORMAL, {"groups": np.arange(12) // 2, "keep": [10, 11]}, 0),
        (families.gaussian.given(variance=2), NORMAL, {"ridge": 50.0}, 0),
        (families.poisson, COUNTS, {"weights": X[:, 2]}, 0.1),
        (families.multinomial, CLASSES, {}, 0.1),
        (families.cox, np.exp(NORMAL[:, 0]), {}, 0.1),
    ],
)
def test_neighbours_without_refits_are_near_those_with(monkeypatch, family, Y, options, error):
    exact = l20.fit(X, Y, family, k=3, **options)
    lost, second = np.array(exact.selection.drop_one.get()), exact.runners_up[0]
    rough = without_refits(monkeypatch, X, Y, family, k=3, **options)
    assert rough.runners_up[0].support == second.support
    assert rough.runners_up[0].behind == pytest.approx(second.behind, rel=3 * error + 1e-6)
    monkeypatch.delattr(Refitter, "fit")
    ratios = rough.selection.drop_one.get() / lost
    assert (ratios > 1 - 1e-6).all()
    assert (ratios < 1 + error + 1e-6).all()
    assert ("lost without it, about" in rough.summary()) == bool(error)
    assert "about" not in exact.summary()


def test_a_fit_without_near_ties_is_saved_without_a_refit_and_says_so(monkeypatch, tmp_path):
    fit = without_refits(monkeypatch, X, COUNTS, families.poisson, k=2, keep=[2, 3])
    monkeypatch.delattr(Refitter, "fit")
    fit.save(tmp_path / "fit.json")
    summary = l20.load(tmp_path / "fit.json").summary()
    assert summary == fit.summary()
    assert "one Newton step" in summary
    assert "quadratic model" in summary


@pytest.mark.filterwarnings("ignore::l20dsl.SeparationWarning")
@pytest.mark.parametrize(
    ("family", "Y", "columns", "options"),
    [
        (families.poisson, COUNTS, np.c_[X[:, :2], (COUNTS == 0) & (X[:, 5] > 0)], {}),
        (families.poisson, COUNTS, X[:, :3], {"bounds": (-0.3, 0.4)}),
        (families.gamma, np.exp(ETA + NORMAL[:, 0] / 9), X[:, :3], {}),
        (families.multivariate_gaussian, NORMAL, X[:, :3], {}),
    ],
)
def test_terms_that_one_step_would_misjudge_are_refitted(monkeypatch, family, Y, columns, options):
    exact = l20.fit(columns, Y, family, k=3, **options)
    rough = without_refits(monkeypatch, columns, Y, family, k=3, **options)
    assert_allclose(rough.selection.drop_one.get(), exact.selection.drop_one.get(), rtol=0.1)
