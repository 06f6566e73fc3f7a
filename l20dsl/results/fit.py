"""The result of every fit, and what it does: predict, score, summarise and save."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from l20dsl.errors import DataError
from l20dsl.family import Constants
from l20dsl.results import intervals, summary
from l20dsl.results.attributes import FitAttributes
from l20dsl.results.frames import as_frame, printable
from l20dsl.results.new_rows import NewRows, Source
from l20dsl.results.notebook import html_summary
from l20dsl.results.selection import Selection
from l20dsl.results.storage import writing
from l20dsl.results.storage.files import Location

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitAttributes):
    """A row-sparse GLM, fitted. Coefficients are in X's own units.

    The fit of one response of a model, `fit["hue"]`, takes the model's table as X, and finds the
    offset, the constants, Y and the event in it unless they are given.
    """

    source: Source | None = None  # for one response of a model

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
        return as_frame(*map(intervals.coefficient_table, self.parts))

    def intervals(self, level: float = 0.95, *, naive: bool = False) -> pd.DataFrame:
        """Return `to_frame` with `lower`, `upper` and `p`, and a line for each estimated constant.

        They do not hold if these data chose the terms, which is an error unless `naive` is true.
        """
        tables = [intervals.interval_table(part, level) for part in self.parts]
        if not naive:
            intervals.require_fixed_terms(self.selection)
        return as_frame(*tables)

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
        return summary.as_text(self, style)

    def save(self, path: Location) -> None:
        """Write the fit as versioned JSON, which `l20.load` reads."""
        if self.source:
            raise DataError(f"{self.responses[0]} is a part of a model's fit; save the whole fit")
        writing.save(path, self, {"family": self.family.to_dict()})

    def with_selection(self, selection: Selection) -> Self:
        """Return this fit with another account of how it was chosen."""
        return replace(self, selection=selection)

    def __repr__(self) -> str:
        family = ", ".join(part.family.name for part in self.parts)
        formula = f"{summary.listed(self.responses, ', ')} ~ {summary.listed(self.selected, ' + ')}"
        fit = f"{summary.loglik_label(self)} = {self.loglik:.6g}"
        if self.quasi:
            values = [f"{v:.4g}" for part in self.parts if part.quasi for v in part.dispersion]
            fit += f", dispersion = {summary.listed(values, ', ')}"
        return printable(f"<{type(self).__name__} {family}: {formula}; k = {self.k}, {fit}>")

    def _repr_html_(self) -> str:
        return html_summary(self)

    def _at(self, X: Any, offset: Any, constants: Constants) -> NewRows:
        return NewRows.read(self.part, self.source, X, offset, constants)
