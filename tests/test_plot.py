"""Each plot holds the numbers of the result that it shows."""

import importlib
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from problems import draw
from scipy import sparse, special, stats

import l20dsl as l20
from l20dsl import families, plot, theory

PROBLEM = draw("gaussian", n=80, p=12, q=2)
DATA = PROBLEM.X, PROBLEM.Y, families.gaussian
TABLE = pd.DataFrame(PROBLEM.X).add_prefix("x").assign(y=PROBLEM.Y[:, 0], up=PROBLEM.Y[:, 1] > 0)
ROWS = l20.sparse([f"x{j}" for j in range(1, 12)])
MODEL = l20.Model(
    families.gaussian(ROWS).observe("y"), families.bernoulli(ROWS + l20.dense("x0")).observe("up")
)


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def legend(ax):
    return texts(ax.get_legend().get_texts())


def error_bars(container):
    """Return the x, y and half-length of each bar."""
    ends = np.array(container.lines[2][0].get_segments())
    return (*container.lines[0].get_data(), np.ptp(ends[:, :, 1], axis=1) / 2)


def test_coefficients():
    fit, (_, ax) = l20.fit(*DATA, k=3), pyplot.subplots()
    assert plot.coefficients(fit, ax) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), (fit.coef / fit.stderr)[fit.support])
    assert ax.images[0].norm(0) == 0.5
    assert texts(ax.get_yticklabels()) == fit.selected
    assert texts(plot.coefficients(l20.fit(*DATA, k=0)).texts) == ["no row is selected"]


def test_coefficients_of_a_model_and_of_its_parts():
    fit = MODEL.fit(TABLE, k=2)
    ax = plot.coefficients(fit)
    assert texts(ax.get_xticklabels()) == ["y", "up"]
    assert texts(ax.get_yticklabels()) == [*fit.selected, "x0"]
    rows = [fit["y"].columns.index(name) for name in (*fit.selected, "x0")]
    expected = np.nan_to_num(np.hstack([fit[y].coef / fit[y].stderr for y in ("y", "up")]))[rows]
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    np.testing.assert_array_equal(
        plot.coefficients(fit["y"]).images[0].get_array(), expected[:2, :1]
    )


@pytest.mark.parametrize("options", [{"k": 3}, {"solver": "l21", "penalty": 20.0}])
def test_colours_have_no_units(options):
    units = 10.0 ** np.arange(-6, 6)
    plain, scaled = (
        plot.coefficients(l20.fit(X, PROBLEM.Y, families.gaussian, **options)).images[0].get_array()
        for X in (PROBLEM.X, PROBLEM.X * units)
    )
    assert plain.count() == plain.size > 2
    np.testing.assert_allclose(plain, scaled, rtol=1e-5)


def test_a_separated_cell_is_marked():
    rare = np.arange(80) < 5
    y = np.random.default_rng(0).poisson(3, 80) * ~rare
    with pytest.warns(l20.SeparationWarning):
        fit = l20.fit(np.c_[PROBLEM.X[:, 0], rare], y, families.poisson, k=2)
    ax = plot.coefficients(fit)
    assert ax.images[0].get_array().mask.tolist() == [[False], [True]]
    assert [(text.get_text(), text.get_position()) for text in ax.texts] == [("−∞", (0, 1))]


def test_a_name_is_not_read_as_mathematics():
    fit = l20.fit({r"$\nonsense$": PROBLEM.X[:, 0]}, *DATA[1:], k=1)
    ax = plot.coefficients(fit)
    ax.figure.canvas.draw()
    assert texts(ax.get_yticklabels()) == [r"\$\nonsense\$"]


@pytest.mark.parametrize("solver", ["swap", "l21"])
def test_path(solver):
    path = l20.path(*DATA, k_max=6, solver=solver)
    ax, steps = plot.path(path), path.penalties or range(7)
    *names, _ = legend(ax)
    assert sorted(names) == sorted(path.best().selected)
    *curves, mark = ax.lines[-len(names) - 1 :]
    for name, curve in zip(names, curves, strict=True):
        norms = [np.linalg.norm(fit.coef[fit.columns.index(name)]) for fit in path]
        np.testing.assert_allclose(curve.get_data(), (steps, norms))
    assert mark.get_xdata()[0] == steps[path.criterion("ebic").argmin()]
    assert ax.xaxis_inverted() == (solver == "l21")


def test_a_standardised_path_is_the_same_in_any_units():
    X, *rest = DATA
    paths = (l20.path(X * scale, *rest, k_max=3) for scale in (1, 10.0 ** np.arange(X.shape[1])))
    plain, scaled = (plot.path(path, standardised=True).lines[:-1] for path in paths)
    np.testing.assert_allclose(*([line.get_ydata() for line in ax] for ax in (plain, scaled)), 1e-4)


def test_path_of_a_model():
    path = MODEL.path(TABLE, k_max=4)
    ax, last = plot.path(path), path[4]
    assert set(legend(ax)) == {*path.best().selected, "x0", "lowest EBIC"}
    norms = np.hypot(last["y"].coef, last["up"].coef).ravel()
    ends = np.array([line.get_ydata()[-1] for line in ax.lines[:-1]])
    np.testing.assert_allclose(np.sort(ends[ends > 0]), np.sort(norms[norms > 0]))


@pytest.mark.parametrize("model", [False, True])
def test_cross_validation(model):
    cv = MODEL.cross_validate(TABLE, k_max=4) if model else l20.cross_validate(*DATA, k_max=4)
    ax = plot.cross_validation(cv)
    np.testing.assert_allclose(error_bars(ax.containers[0]), (range(5), cv.mean, cv.stderr))
    assert [line.get_xdata()[0] for line in ax.lines[-2:]] == [cv.choice(), cv.choice("1se")]


def test_stability():
    result = l20.stability(*DATA, k=5, subsamples=8)
    ax = plot.stability(result, most=4)
    shown = [result.frequencies[result.names.index(name)] for name in texts(ax.get_yticklabels())]
    assert [bar.get_width() for bar in ax.patches] == shown == sorted(result.frequencies)[:-5:-1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_spectrum(form):
    fit, wavelengths = l20.fit(*DATA, k=3), np.linspace(850, 1050, 12)
    ax = plot.spectrum(fit, form(PROBLEM.X), wavelengths)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines[:-1]], PROBLEM.X[::2])
    marks = [segment[0, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_array_equal(marks, wavelengths[fit.support])
    with pytest.raises(l20.DataError, match="12 columns"):
        plot.spectrum(fit, form(PROBLEM.X), wavelengths[1:])


def test_spectrum_finds_a_models_columns_by_name():
    part = MODEL.fit(TABLE, k=2)["y"]
    ax = plot.spectrum(part, TABLE.iloc[:, ::-1])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), TABLE.loc[0, list(part.columns)])


def test_residuals():
    fit = l20.fit(*DATA, k=3)
    ax = plot.residuals(fit, *DATA[:2])
    standard = (PROBLEM.Y - fit.predict(PROBLEM.X)) / np.sqrt(fit.constants["variance"])
    quantiles = stats.norm.ppf(np.arange(0.5, 80) / 80)
    for line, column in zip(ax.lines, standard.T, strict=False):
        np.testing.assert_allclose(line.get_data(), (quantiles, np.sort(column)), atol=1e-6)
    assert legend(ax) == list(fit.responses)


def test_residuals_of_a_model_and_of_its_parts():
    fit = MODEL.fit(TABLE, k=2)
    whole, part = plot.residuals(fit, TABLE), plot.residuals(fit["y"], TABLE)
    assert legend(whole) == ["y", "up"]
    for ax in whole, part:
        np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(fit.residuals(TABLE)["y"]))


@pytest.mark.parametrize(
    ("family", "height"),
    [
        (families.poisson, lambda y, eta: stats.poisson.pmf(y, np.exp(eta))),
        (families.gaussian.given(variance=4), lambda y, eta: stats.norm.pdf(y, eta, 2)),
    ],
)
def test_density(family, height):
    for line, eta in zip(plot.density(family, [0, 2]).lines, [0, 2], strict=True):
        y, heights = line.get_data()
        np.testing.assert_allclose(heights, height(y, eta))
        assert heights.sum() * (y[1] - y[0]) > 0.99


def test_density_of_classes_and_of_several_columns():
    classes = plot.density(families.multinomial, np.log([1, 3, 4]))
    np.testing.assert_allclose(classes.lines[0].get_ydata(), [1 / 8, 3 / 8, 1 / 2])
    shares = plot.density(families.dirichlet, [0, 1, 2])
    assert [label[:2] for label in legend(shares)] == ["y1", "y2", "y3"]
    for patch, mean in zip(shares.patches, special.softmax([0, 1, 2]), strict=True):
        heights, edges, _ = patch.get_data()
        assert heights @ np.diff(edges**2) / 2 == pytest.approx(mean, abs=0.01)


def test_study():
    settings = {"n": [60, 30], "p": 8, "k": 2, "signal": [0.4, 1], "methods": ["iiht", "oracle"]}
    table = theory.study(families.gaussian, **settings, reps=3)
    ax = plot.study(table, "hellinger_risk")
    assert legend(ax)[1:3] == ["oracle, signal = 0.4", "iiht, signal = 1"]
    rows = table.query("method == 'iiht' and signal == 1")[::-1]
    expected = rows[["n", "hellinger_risk", "hellinger_risk_se"]].T
    np.testing.assert_allclose(np.float64(error_bars(ax.containers[2])), expected)
    assert (ax.get_xlabel(), ax.get_yscale()) == ("n", "log")
    assert legend(plot.study(table, x="signal"))[0] == "iiht, n = 60"
    for options, message in ({"measure": "risk"}, "hellinger_risk"), ({"x": "rho"}, "correlation"):
        with pytest.raises(ValueError, match=message):
            plot.study(table, **options)
    with pytest.raises(l20.DataError, match="replicates"):
        plot.study(theory.study(families.gaussian, **settings, reps=1, replicates=True))


def test_a_missing_matplotlib_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "l20dsl.plot")
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        importlib.import_module("l20dsl.plot")
