"""The result of every fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from l20dsl.data.responses import Layout
from l20dsl.data.tables import Names
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError
from l20dsl.family import Constants, Family
from l20dsl.results import intervals, summary
from l20dsl.results.new_rows import NewRows, Source
from l20dsl.results.notebook import html_summary
from l20dsl.results.part import Part
from l20dsl.results.selection import RunnerUp, Selection
from l20dsl.results.storage import writing
from l20dsl.results.storage.files import Location

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A row-sparse GLM, fitted. Coefficients are in X's own units.

    The fit of one response of a model, `fit["hue"]`, takes the model's table as X, and finds the
    offset, the constants, Y and the event in it unless they are given.
    """

    parts: tuple[Part, ...]  # one for each observed family
    selection: Selection
    source: Source | None = None  # for one response of a model

    @property
    def part(self) -> Part:
        """The estimates, of a fit that has one family."""
        if len(self.parts) > 1:
            raise AttributeError(
                f"this belongs to one family, and the model has {len(self.parts)}; "
                f"take one response, as in fit[{self.responses[0]!r}]"
            )
        return self.parts[0]

    @property
    def family(self) -> Family:
        """The family, as it was given."""
        return self.part.family

    @property
    def layout(self) -> Layout:
        """How Y was laid out."""
        return self.part.layout

    @property
    def names(self) -> Names | None:
        """The names of X's columns, if it had any."""
        return self.parts[0].names

    @property
    def responses(self) -> Names:
        """The names of the responses."""
        return tuple(name for part in self.parts for name in part.layout.names)

    @property
    def outputs(self) -> Names:
        """The names of η's d columns, and so of `coef`'s."""
        return self.part.outputs

    @property
    def classes(self) -> Any:
        """The sorted labels of classes, or ordered levels (of each response); otherwise None."""
        if levels := self.layout.levels:
            return levels[0] if len(levels) == 1 else levels
        return self.layout.classes

    @property
    def columns(self) -> Names:
        """The names of X's columns, and so of `coef`'s rows: x0, x1, … if it had none."""
        return self.names or tuple(f"x{j}" for j in range(self.parts[0].p))

    @property
    def support(self) -> Ints:
        """The sorted indices of the columns in use, kept ones included."""
        return self.part.support

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        return self.part.terms

    @property
    def k(self) -> int:
        """The number of selected terms, a group counting once and kept columns not at all."""
        return len(self.selection.chosen)

    @property
    def intercept(self) -> Floats:
        """b₀, (d,)."""
        return self.part.coef[0]

    @property
    def rows(self) -> Floats:
        """The rows of `coef` that `support` lists."""
        return self.part.coef[1:]

    @cached_property
    def coef(self) -> Floats:
        """B, p × d, zero outside `support`."""
        return self._on_all_columns(self.part.coef, 0.0)

    @property
    def constants(self) -> dict[str, Floats]:
        """An array for each constant, with a value for each response.

        Correlated responses also have their `covariance`, q × q.
        """
        constants, correlation = self.part.constants, self.part.correlation
        if correlation is None:
            return constants
        spread = np.sqrt(constants["variance"])
        return constants | {"covariance": correlation * np.outer(spread, spread)}

    @cached_property
    def stderr(self) -> Floats:
        """Sandwich standard errors of `coef`, given the selection; NaN outside `support`.

        If these data chose the terms, coef/stderr is not a test of whether one matters.
        """
        return self._on_all_columns(self.part.uncertainty.stderr, np.nan)

    @cached_property
    def model_stderr(self) -> Floats:
        """Standard errors from the information, which trust the family and independence."""
        return self._on_all_columns(self.part.uncertainty.model_stderr, np.nan)

    @property
    def covariance(self) -> Any:
        """The sandwich covariance: a matrix for each response, in the order of its `intervals`."""
        return intervals.covariance(self.part)

    @property
    def dispersion(self) -> Floats:
        """Each response's Pearson χ² per residual degree of freedom: near 1 if the family fits."""
        return np.concatenate([part.dispersion for part in self.parts])

    @property
    def loglik(self) -> float:
        """The full log-likelihood of all the responses, or with `quasi` the quasi-likelihood."""
        return sum(part.loglik for part in self.parts)

    @property
    def quasi(self) -> bool:
        """Whether a family is a quasi-likelihood, whose `loglik` is in units of `dispersion`."""
        return any(part.quasi for part in self.parts)

    @property
    def parameters(self) -> int:
        """The number of free parameters, constants included."""
        return sum(part.parameters for part in self.parts)

    @property
    def converged(self) -> bool:
        """Whether the solver's optimality test passed."""
        return self.selection.stopped is None and not self._has("stalled")

    @property
    def separated(self) -> bool:
        """Whether some response's likelihood has no finite maximiser."""
        return self._has("separated")

    @property
    def at_boundary(self) -> bool:
        """Whether some maximiser lies on the edge of the domain or of a constant's range."""
        return self._has("at_boundary")

    @property
    def objective(self) -> float:
        """−loglik + (ridge/2)·‖B‖² + the penalty, with B on standardised columns."""
        return self.selection.objective

    @property
    def gap(self) -> float:
        """How much lower the objective could still be on another subset; inf if unknown."""
        return self.selection.gap

    @property
    def optimal(self) -> bool:
        """Whether the subset is proven best."""
        return self.selection.closed and not self.separated

    @property
    def history(self) -> tuple[float, ...]:
        """The objective at each iteration of a proximal solver; empty for other solvers."""
        return self.selection.history

    @property
    def step(self) -> float | None:
        """The step t at which the fit is a fixed point of a proximal solver; otherwise None."""
        return self.selection.step

    @property
    def runners_up(self) -> tuple[RunnerUp, ...]:
        """The next best subsets of this size that a local search finds, best first."""
        return self.selection.runners_up.get()

    def predict(
        self, X: Any, *, offset: Any = None, constants: Constants = None, kind: str = "mean"
    ) -> Any:
        """Return E[y], which is the probabilities of classes or levels, or η with kind="eta".

        A frame's columns are matched by name. A result of one column is a vector if Y was.
        """
        if kind not in ("mean", "eta"):
            raise ValueError(f'kind must be "mean" or "eta", not {kind!r}')
        rows = self._at(X, offset, constants)
        return rows.mean() if kind == "mean" else rows.linear_predictor()

    def predict_interval(
        self, X: Any, level: float = 0.95, *, offset: Any = None, constants: Constants = None
    ) -> Any:
        """Return (lower, upper) for a new y, each laid out as `predict` is.

        They are quantiles of the fitted distribution, moved out for the error of the estimates.
        """
        return self._at(X, offset, constants).interval(level)

    def survival(
        self, X: Any, times: Any, *, offset: Any = None, constants: Constants = None
    ) -> Any:
        """Return P(y > t), n × len(times), with a last axis for the responses if Y had several."""
        return self._at(X, offset, constants).survival(times)

    def sample(
        self, X: Any, *, offset: Any = None, constants: Constants = None, seed: Any = None
    ) -> Any:
        """Draw new responses from the fitted model, laid out as Y was; labels for `classes`.

        A family on `tallies` needs each row's total, as constants={"total": …}.
        """
        return self._at(X, offset, constants).sample(np.random.default_rng(seed))

    def score(
        self,
        X: Any,
        Y: Any = None,
        *,
        offset: Any = None,
        constants: Constants = None,
        event: Any = None,
        weights: Any = None,
        repeats: Any = None,
        clusters: Any = None,
        missing: str | None = None,
    ) -> float:
        """Return the mean log-likelihood of an observation; −inf if one is outside the domain.

        The options are those of `l20.fit`, and `missing` is by default the fit's own. Each response
        is averaged over the rows that have it. Clusters are checked, and do not change a mean.
        """
        rows = NewRows.observed(self.part, self.source, X, offset, constants, missing)
        return rows.score(Y, event, weights=weights, repeats=repeats, clusters=clusters)

    def residuals(
        self,
        X: Any,
        Y: Any = None,
        *,
        offset: Any = None,
        constants: Constants = None,
        event: Any = None,
        seed: Any = 0,
    ) -> Any:
        """Return quantile residuals, which are standard normal if the model is right.

        There is a column for each of Y's, or one for classes. Those of discrete and censored values
        are randomised, and those of missing ones are NaN.
        """
        rows = NewRows.observed(self.part, self.source, X, offset, constants)
        return rows.residuals(Y, event, np.random.default_rng(seed))

    def to_frame(self) -> pd.DataFrame:
        """Return a line for each term and output, with its coefficient and standard errors."""
        import pandas as pd

        return pd.DataFrame(intervals.joined([*map(intervals.coefficient_table, self.parts)]))

    def intervals(self, level: float = 0.95, *, naive: bool = False) -> pd.DataFrame:
        """Return `to_frame` with `lower`, `upper` and `p`, and a line for each estimated constant.

        They do not hold if these data chose the terms, which is an error unless `naive` is true.
        """
        import pandas as pd

        tables = [intervals.interval_table(part, level) for part in self.parts]
        if not naive:
            intervals.require_fixed_terms(self.selection)
        return pd.DataFrame(intervals.joined(tables))

    def summary(
        self,
        *,
        intervals: bool = False,
        level: float = 0.95,
        exponentiate: bool = False,
        naive: bool = False,
        brief: bool | None = None,
    ) -> str:
        """Return a printable account: the families, the size and its reason, and the coefficients.

        Args:
            intervals: whether to show intervals and p-values.
            level: that of the intervals.
            exponentiate: show exp(coefficient), such as a rate ratio or an odds ratio.
            naive: show intervals even though these data chose the terms.
            brief: give only the range of each term over the responses. That is the default for
                a family with over 50 responses.
        """
        style = summary.Style(intervals, level, exponentiate, naive, brief)
        return summary.as_text(self.parts, self.selection, style)

    def save(self, path: Location) -> None:
        """Write the fit as versioned JSON, which `l20.load` reads."""
        if self.source:
            raise DataError(f"{self.responses[0]} is a part of a model's fit; save the whole fit")
        writing.save(path, self.parts, self.selection, {"family": self.family.to_dict()})

    def with_selection(self, selection: Selection) -> Self:
        """Return this fit with another account of how it was chosen."""
        return replace(self, selection=selection)

    def __repr__(self) -> str:
        family = ", ".join(part.family.name for part in self.parts)
        formula = f"{summary.listed(self.responses, ', ')} ~ {summary.listed(self.selected, ' + ')}"
        fit = f"{summary.loglik_label(self.parts)} = {self.loglik:.6g}"
        if self.quasi:
            values = [f"{v:.4g}" for part in self.parts if part.quasi for v in part.dispersion]
            fit += f", dispersion = {summary.listed(values, ', ')}"
        return f"<{type(self).__name__} {family}: {formula}; k = {self.k}, {fit}>"

    def _repr_html_(self) -> str:
        return html_summary(self.parts, self.selection)

    def _has(self, trouble: str) -> bool:
        return any(trouble in part.troubles for part in self.parts)

    def _at(self, X: Any, offset: Any, constants: Constants) -> NewRows:
        return NewRows.read(self.part, self.source, X, offset, constants)

    def _on_all_columns(self, values: Floats, elsewhere: float) -> Floats:
        table = np.full((self.part.p, values.shape[1]), elsewhere)
        table[self.support] = values[1:]
        return table
