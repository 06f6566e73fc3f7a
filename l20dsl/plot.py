"""Plots of fits, paths, families and studies. Each takes and returns matplotlib axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from l20dsl.data.containers import as_table
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.extras import needs_extra
from l20dsl.family import Family
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.fit import Fit
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.part import Part
from l20dsl.results.path import Path, Stability
from l20dsl.selection.regression import as_design
from l20dsl.theory.studies import MEASURES, SETTINGS

if TYPE_CHECKING:
    import pandas as pd

with needs_extra("plot", "matplotlib"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator, NullLocator

__all__ = [
    "coefficients",
    "cross_validation",
    "density",
    "path",
    "residuals",
    "spectrum",
    "stability",
    "study",
]

_MOST_LABELS = 12
_MOST_SPECTRA = 50
_CROWD = "0.75"
_MARKERS = "osD^vP*X"


def _axes(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    ax = ax or pyplot.subplots(layout="constrained")[1]
    ax.set(xlabel=x, ylabel=y)
    return ax


def _plain(name: object) -> str:
    """Keep matplotlib from reading a user's name as mathematics."""
    return str(name).replace("$", r"\$")


def _steps(result: Path[Any], ax: Axes) -> Any:
    """Label the horizontal axis for a path, and return the position of each fit."""
    if result.penalties is None:
        ax.set_xlabel("rows selected, k")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return np.arange(len(result))
    ax.set(xlabel="penalty", xscale="log")
    ax.invert_xaxis()
    return np.array(result.penalties)


def _terms(fit: Fit, values: Callable[[Part], Floats]) -> dict[str, Floats]:
    """Return a value for each column in use and output, with a model's families side by side."""
    edges = np.cumsum([0, *(len(part.outputs) for part in fit.parts)])
    terms: dict[str, Floats] = {}
    for part, left, right in zip(fit.parts, edges, edges[1:], strict=False):
        for name, row in zip(part.terms, values(part), strict=True):
            terms.setdefault(name, np.zeros(edges[-1]))[left:right] = row
    return terms


def _slopes(part: Part) -> Floats:
    return part.coef[1:]


def _z_scores(part: Part) -> Floats:
    """Return each coefficient over its standard error, and NaN where it has none."""
    errors = part.uncertainty.stderr[1:]
    return _slopes(part) / np.where(_slopes(part) == 0, 1, np.where(errors > 0, errors, np.nan))


def _standardised(part: Part) -> Floats:
    """Return each coefficient per standard deviation of its column, where that is known."""
    known = part.uncertainty.inference
    return _slopes(part) * (np.nan_to_num(known.spread[:, None], posinf=0) if known else 1)


def _relative(part: Part) -> Floats:
    """Return each standardised coefficient as a share of its output's largest."""
    slopes = _standardised(part)
    return slopes / np.abs(slopes).max(axis=0, initial=1e-300)


def coefficients(fit: Fit, ax: Axes | None = None) -> Axes:
    """Draw the nonzero rows of B as a heat map of coefficient/standard error, which has no units.

    A cell with no error, as under separation, is grey and marked with the coefficient's sign.
    Shrunken fits have no errors, so theirs show each output's relative standardised coefficients.
    """
    ax, outputs = _axes(ax), [name for part in fit.parts for name in part.outputs]
    terms, label = _terms(fit, _z_scores), "coefficient / standard error"
    if not fit.separated and all(np.isnan(p.uncertainty.stderr[1:]).all() for p in fit.parts):
        terms, label = _terms(fit, _relative), "relative standardised coefficient"
    if terms:
        table, slopes = np.array([*terms.values()]), np.array([*_terms(fit, _slopes).values()])
        limit = np.nanmax(np.abs(table), initial=1e-300)
        colours = pyplot.get_cmap("RdBu_r").with_extremes(bad=_CROWD)
        image = ax.imshow(table, cmap=colours, vmin=-limit, vmax=limit, aspect="auto")
        ax.figure.colorbar(image, ax=ax, label=label)
        for row, column in np.argwhere(np.isnan(table)):
            mark = ("+" if slopes[row, column] > 0 else "−") + "∞" * fit.separated
            ax.text(column, row, mark, ha="center", va="center")
    else:
        ax.text(0.5, 0.5, "no row is selected", ha="center", transform=ax.transAxes)
        ax.set_xlim(-0.5, len(outputs) - 0.5)
    ax.set_xticks(range(len(outputs)), map(_plain, outputs), rotation=90 * (len(outputs) > 6))
    ax.set_yticks(range(len(terms)), map(_plain, terms))
    return ax


def path(result: Path[Any], ax: Axes | None = None, *, standardised: bool = False) -> Axes:
    """Draw each row's norm along a path, and mark the fit that EBIC prefers.

    Norms are in X's units, or if `standardised` per standard deviation of each column.
    """
    ax = _axes(ax, y="norm of the row" + ", on standardised columns" * standardised)
    steps, norms = _steps(result, ax), dict[str, Floats]()
    for step, fit in enumerate(result):
        for name, row in _terms(fit, _standardised if standardised else _slopes).items():
            norms.setdefault(name, np.zeros(len(result)))[step] = np.linalg.norm(row)
    best = int(result.criterion("ebic").argmin())
    named = sorted(_terms(result[best], _slopes), key=lambda name: -norms[name][best])[:10]
    for name in sorted(norms.keys() - named):
        ax.plot(steps, norms[name], color=_CROWD, linewidth=1)
    lines = [ax.plot(steps, norms[name], marker=".")[0] for name in named]
    lines.append(ax.axvline(steps[best], color="black", linestyle=":"))
    ax.legend(lines, [*map(_plain, named), "lowest EBIC"], fontsize="small")
    return ax


def cross_validation(result: CrossValidation[Any], ax: Axes | None = None) -> Axes:
    """Draw the held-out loss with one standard error, and mark the two rules' choices."""
    ax = _axes(ax, y="held-out −loglik of an observation")
    steps, finite = _steps(result.path, ax), np.isfinite(result.mean)
    ax.errorbar(steps[finite], result.mean[finite], result.stderr[finite], marker="o", capsize=2)
    for rule, style, label in ("min", "--", "lowest"), ("1se", ":", "within one standard error"):
        ax.axvline(steps[result.choice(rule)], color="black", linestyle=style, label=label)
    ax.legend()
    return ax


def stability(result: Stability, ax: Axes | None = None, *, most: int = 25) -> Axes:
    """Draw the `most` highest selection frequencies."""
    ax = _axes(ax, f"share of {result.subsamples} subsamples in which it was selected")
    terms, frequencies = (values[:most] for values in result.columns().values())
    ax.barh(range(len(terms)), frequencies)
    ax.set_yticks(range(len(terms)), map(_plain, terms))
    ax.set_xlim(0, 1)
    ax.invert_yaxis()
    return ax


def spectrum(
    fit: Fit, X: Any, wavelengths: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw up to 50 of X's rows as spectra, with a line at each selected column.

    A frame's columns are matched by name, so it may hold the responses too.
    """
    table, p = as_table(X, "X"), fit.part.p
    if fit.names and table.names:
        table = table.matching(fit.names).select(fit.names)
    design, at = as_design(table), np.arange(p) if wavelengths is None else np.asarray(wavelengths)
    if table.width != p or at.shape != (p,):
        raise DataError(f"X needs the fit's {p} columns, and wavelengths a value for each")
    step = math.ceil(table.n / _MOST_SPECTRA)
    spectra = np.array([design.row(i) for i in range(0, table.n, step)])
    ax = _axes(ax, "column" if wavelengths is None else "wavelength", "value")
    ax.plot(at, spectra.T, color=_CROWD, linewidth=0.6)
    ax.plot(at, spectra.mean(axis=0), color="black", label="mean of these spectra")
    chosen = at[fit.support]
    ax.vlines(chosen, 0, 1, "C3", transform=ax.get_xaxis_transform(), linewidth=1, label="selected")
    ax.legend()
    return ax


def residuals(fit: Fit, X: Any, Y: Any = None, ax: Axes | None = None, **data: Any) -> Axes:
    """Draw `fit.residuals(X, Y, **data)` against normal quantiles: a line, if the model fits.

    The fit of a model, or of one of its responses, finds Y in the table X.
    """
    columns: dict[str, Floats] = {}
    for own in fit.by_response() if isinstance(fit, ModelFit) else [fit]:
        values = own.residuals(X, Y, **data)
        names = own.part.layout.columns if own.classes is None else own.responses
        columns |= dict(zip(names, values.reshape(len(values), -1).T, strict=True))
    ax, lines = _axes(ax, "normal quantile", "quantile residual"), []
    for values in columns.values():
        known = np.sort(values[~np.isnan(values)])
        lines += ax.plot(ndtri((np.arange(len(known)) + 0.5) / len(known)), known, ".", ms=4)
    ax.axline((0, 0), slope=1, color="black", linewidth=1)
    if 1 < len(lines) <= _MOST_LABELS:
        ax.legend(lines, list(map(_plain, columns)))
    return ax


def density(
    family: Family,
    eta: ArrayLike,
    ax: Axes | None = None,
    *,
    constants: Mapping[str, Any] | None = None,
) -> Axes:
    """Draw a family's density at each η. Where y has several columns, each one's is simulated."""
    declaration, support = family.declaration, family.declaration.supports[0]
    points = np.asarray(eta, np.float64)
    points = points.reshape(-1) if declaration.elementwise else np.atleast_2d(points)
    ax = _axes(ax, "y", "probability" if support.discrete else "density")
    for point in points:
        label = f"η = {np.round(point, 3).tolist()}"
        draws = family.sample(np.repeat([point], 4000, axis=0), 0, constants=constants)
        if support.kind == "classes":
            ax.plot(family.mean(point, constants=constants), "o:", label=label)
        elif draws.ndim == 1:
            y = np.linspace(draws.min(), np.quantile(draws, 0.999), 300)
            # Midpoints keep clear of a pole at an end, which would flatten every other curve.
            y = np.unique(y.round()) if support.discrete else (y[1:] + y[:-1]) / 2
            heights = np.exp(family.logpdf(y, point, constants=constants))
            ax.plot(y, heights, "o:" if support.discrete else "-", markersize=4, label=label)
        else:
            bins = np.arange(draws.min() - 0.5, draws.max() + 1) if support.discrete else 40
            for j, column in enumerate(draws.T, 1):
                ax.stairs(*np.histogram(column, bins, density=True), label=f"y{j}, {label}")
    if support.discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(title=_plain(family.name), ylim=0)
    ax.legend()
    return ax


def study(
    table: pd.DataFrame, measure: str = "exact_recovery", ax: Axes | None = None, *, x: str = ""
) -> Axes:
    """Draw a measure from `theory.study` against the setting x, with one Monte Carlo error.

    By default x is the first setting that varies. There is a curve for each method, and for each
    value of any other setting that varies.
    """
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
    if x and x not in SETTINGS:
        raise ValueError(f"x must be one of {', '.join(SETTINGS)}, not {x!r}")
    if f"{measure}_se" not in table:
        raise DataError("the table has no Monte Carlo errors; run the study without replicates")
    varying = [name for name in SETTINGS if table[name].nunique() > 1]
    x = x or (varying or SETTINGS)[0]
    others = [name for name in varying if name != x]
    ax = _axes(ax, x, MEASURES[measure])
    curves = table.groupby(["method", *others], sort=False)
    for marker, ((method, *values), curve) in zip(cycle(_MARKERS), curves):
        label = ", ".join([_plain(method), *map("{} = {:g}".format, others, values)])
        points = curve.sort_values(x)[[x, measure, f"{measure}_se"]].to_numpy().T
        # Methods often tie, and hollow markers of different shapes show through each other.
        ax.errorbar(*points, marker=marker, fillstyle="none", capsize=2, linewidth=1, label=label)
    if x in ("n", "p"):
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ticks = np.unique(table[x])
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    if measure in ("estimation_error", "hellinger_risk", "seconds"):
        ax.set_yscale("log")
    ax.legend(fontsize="small")
    return ax
