"""The result of fitting a model."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from l20dsl.data.tables import as_table
from l20dsl.data.terms.columns import Recipes
from l20dsl.model.simulation import by_column
from l20dsl.results.fit import Fit
from l20dsl.results.notebook import html_summary
from l20dsl.results.response_fit import ResponseFit
from l20dsl.results.selection import Selected, Selection
from l20dsl.results.summary import summarise

if TYPE_CHECKING:
    import pandas as pd

    from l20dsl.model.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class ModelFit(Selected):
    """A fitted `Model`. `fit["died"]` is the fit of one response, with its `coef` and the rest.

    New data is matched by name, and needs only the columns that are in use.
    """

    model: Model
    fits: tuple[Fit, ...]  # one for each observation
    recipes: Recipes  # of the columns in use
    outcomes: dict[str, tuple[str, ...]]  # the labels of 0 and 1, for responses that were text
    ids: tuple[str, ...] = ()  # the columns that `l20dsl predict` echoes

    @classmethod
    def of(
        cls,
        fits: tuple[Fit, ...],
        model: Model,
        recipes: Recipes,
        outcomes: dict[str, tuple[str, ...]],
        notes: dict[str, str],
        termless: bool,
    ) -> ModelFit:
        """Return a model's fit, with the recipes of its columns in use and more notes."""
        if termless:
            fits = tuple(replace(fit, names=(), p=0) for fit in fits)
        used = recipes.only([name for fit in fits for name in fit.selected])
        fit = cls(model, fits, used, outcomes)
        return fit.with_selection(replace(fit.selection, notes=fit.selection.notes | notes))

    @property
    def selection(self) -> Selection:  # type: ignore[override]
        """The account of how the terms were chosen."""
        return self.fits[0].selection

    @property
    def selected(self) -> list[str]:
        """The names of the chosen sparse terms."""
        return list(self.selection.chosen)

    @property
    def responses(self) -> tuple[str, ...]:
        """The observed columns."""
        return self.model.responses

    @property
    def loglik(self) -> float:
        """The log-likelihood of all the responses."""
        return sum(fit.loglik for fit in self.fits)

    @property
    def parameters(self) -> int:
        """The number of free parameters, constants included."""
        return sum(fit.parameters for fit in self.fits)

    @property
    def converged(self) -> bool:
        """Whether the solver's optimality test passed."""
        return all(fit.converged for fit in self.fits)

    @property
    def separated(self) -> bool:
        """Whether some response's likelihood has no finite maximiser."""
        return any(fit.separated for fit in self.fits)

    @property
    def at_boundary(self) -> bool:
        """Whether some maximiser lies on the edge of its domain or of a constant's range."""
        return any(fit.at_boundary for fit in self.fits)

    def __iter__(self) -> Iterator[str]:
        return iter(self.responses)

    def __getitem__(self, name: str) -> ResponseFit:
        """Return the fit of the response that this column is, or is a part of."""
        for fit in self._by_response:
            if name in fit.observation.columns or name in fit.responses:
                return fit
        raise KeyError(f"{name!r} is not among the responses: {', '.join(self.responses)}")

    def by_response(self) -> list[ResponseFit]:
        """Return the fit of each response. A composition, say, is one response."""
        return list(self._by_response)

    @cached_property
    def _by_response(self) -> list[ResponseFit]:
        return [
            ResponseFit.of(fit, r, observation, self.recipes, self.outcomes)
            for observation, fit in zip(self.model.observations, self.fits, strict=True)
            for r in range(len(fit.responses))
        ]

    def predict(self, data: Any, *, kind: str = "mean") -> dict[str, Any]:
        """Return E[y] for each observed column, or with kind="eta" η for each response.

        A column of classes gets a matrix of probabilities, in the order of its fit's `classes`.
        """
        table, predictions = as_table(data), {}
        for fit in self.by_response():
            values = fit.predict(table, kind=kind)
            if kind == "eta" or fit.observation.labelled:
                predictions[fit.responses[0]] = values
            else:
                predictions |= zip(fit.layout.columns, values.reshape(table.n, -1).T, strict=True)
        return predictions

    def sample(self, data: Any, *, seed: Any = None) -> dict[str, Any]:
        """Draw each observed column afresh at the rows of `data`, for predictive checks."""
        table, rng = as_table(data), np.random.default_rng(seed)
        draws: dict[str, Any] = {}
        for fit in self.by_response():
            draws |= by_column(fit.observation, fit.sample(table, seed=rng))
        for name, labels in self.outcomes.items():
            draws[name] = np.array(labels)[draws[name].astype(int)]
        return draws

    def score(self, data: Any, *, weights: Any = None) -> float:
        """Return the mean log-likelihood of a row of `data`, which holds the responses too."""
        table = as_table(data)
        return sum(fit.score(table, weights=weights) for fit in self.by_response())

    def residuals(self, data: Any, *, seed: Any = 0) -> dict[str, Any]:
        """Return each response's quantile residuals: standard normal, if the model is right."""
        table, rng = as_table(data), np.random.default_rng(seed)
        return {fit.responses[0]: fit.residuals(table, seed=rng) for fit in self.by_response()}

    def summary(self) -> str:
        """Return a printable account: the families, the size and its reason, and coefficients."""
        return summarise(self.fits)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each term and output, with its coefficient and standard errors."""
        import pandas as pd

        return pd.concat([fit.to_frame() for fit in self.fits], ignore_index=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as versioned JSON, which `l20.load` reads."""
        from l20dsl.results.storage import save

        save(self, path)

    def with_selection(self, selection: Selection) -> ModelFit:
        """Return this fit with another account of how it was chosen."""
        return replace(self, fits=tuple(fit.with_selection(selection) for fit in self.fits))

    def __repr__(self) -> str:
        terms = " + ".join(self.selected[:8] + ["…"] * (self.k > 8)) or "no sparse term"
        return (
            f"<ModelFit {', '.join(self.responses)}: {terms}; "
            f"k = {self.k}, loglik = {self.loglik:.6g}>"
        )

    def _repr_html_(self) -> str:
        return html_summary(self.fits)
