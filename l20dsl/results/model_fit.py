"""A model's fit: a `Fit` that takes a table, and gives its results by the responses' names."""

# mypy: disable-error-code="override"

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from l20dsl.data.new_data import model_table
from l20dsl.data.observations import Outcomes, constants_of
from l20dsl.data.tables import Table
from l20dsl.data.terms.columns import Recipes
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.language.model import Observation, Specification
from l20dsl.results.fit import Fit
from l20dsl.results.new_rows import Source
from l20dsl.results.part import Part
from l20dsl.results.storage import writing
from l20dsl.results.storage.files import Location


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelFit(Fit):
    """A fitted `Model`. `fit["died"]` is the fit of one response, with its `coef` and the rest.

    New data is matched by name, and needs only the columns that are in use.
    """

    model: Specification
    recipes: Recipes  # of the columns in use
    outcomes: Outcomes
    ids: tuple[str, ...] = ()  # the columns that `l20dsl predict` echoes

    @classmethod
    def of(
        cls,
        fit: Fit,
        model: Specification,
        recipes: Recipes,
        outcomes: Outcomes,
        notes: dict[str, str],
        termless: bool,
    ) -> ModelFit:
        """Return a fit as a model's, with more notes. A `termless` one has no columns to name."""
        parts = tuple(replace(part, names=(), p=0) if termless else part for part in fit.parts)
        selection = replace(fit.selection, notes=fit.selection.notes | notes)
        used = recipes.only([name for part in parts for name in part.terms])
        return cls(parts, selection, model=model, recipes=used, outcomes=outcomes)

    @property
    def selected(self) -> list[str]:
        """The names of the chosen sparse terms."""
        return list(self.selection.chosen)

    @property
    def responses(self) -> tuple[str, ...]:
        """The observed columns."""
        return self.model.responses

    @property
    def covariance(self) -> dict[str, Floats]:
        """Each response's sandwich covariance, in the order of its `intervals`."""
        return {fit.responses[0]: fit.covariance[0] for fit in self.by_response()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.responses)

    def __getitem__(self, name: str) -> Fit:
        """Return the fit of the response that this column is, or is a part of."""
        for source, fit in self._responses:
            if name in source.observation.columns or name in fit.responses:
                return fit
        raise KeyError(f"{name!r} is not among the responses: {', '.join(self.responses)}")

    def by_response(self) -> list[Fit]:
        """Return the fit of each response. A composition, say, is one response."""
        return [fit for _, fit in self._responses]

    def predict(self, data: Any, *, kind: str = "mean") -> dict[str, Any]:
        """Return E[y] for each observed column, or with kind="eta" η for each response.

        A column of classes gets a matrix of probabilities, in the order of its fit's `classes`.
        """
        table, predictions = self._table(data), dict[str, Any]()
        for source, fit in self._responses:
            values = fit.predict(table, kind=kind)
            whole = {fit.responses[0]: values}
            predictions |= whole if kind == "eta" else _by_column(source, fit, values)
        return predictions

    def predict_interval(self, data: Any, level: float = 0.95) -> tuple[dict[str, Any], ...]:
        """Return (lower, upper) for a new y, each with an entry for each observed column."""
        table, ends = self._table(data), (dict[str, Any](), dict[str, Any]())
        for source, fit in self._responses:
            for end, values in zip(
                ends, fit.predict_interval(table, level, **_totals(source, table)), strict=True
            ):
                end.update(_by_column(source, fit, values))
        return ends

    def survival(self, data: Any, times: Any) -> dict[str, Floats]:
        """Return P(y > t), n × len(times), for each response that has an event, or else for all."""
        table = self._table(data)
        timed = [fit for source, fit in self._responses if source.observation.events]
        return {fit.responses[0]: fit.survival(table, times) for fit in timed or self.by_response()}

    def sample(self, data: Any, *, seed: Any = None) -> dict[str, Any]:
        """Draw each observed column afresh at the rows of `data`, for predictive checks.

        Rows of tallies keep the totals that they have in `data`.
        """
        table, rng, draws = self._table(data), np.random.default_rng(seed), dict[str, Any]()
        for source, fit in self._independent():
            draws |= _by_column(source, fit, fit.sample(table, seed=rng, **_totals(source, table)))
        for name, labels in self.outcomes.items():
            draws[name] = np.array(labels)[draws[name].astype(int)]
        return draws

    def score(self, data: Any, **options: Any) -> float:
        """Return the mean log-likelihood of a row of `data`, which holds the responses too.

        `weights`, `repeats` and `clusters` may name columns.
        """
        if given := options.keys() & {"Y", "offset", "constants", "event"}:
            raise DataError(f"a model finds {min(given)} in its table")
        table = self._table(data)
        return sum(fit.score(table, **options) for _, fit in self._independent())

    def residuals(self, data: Any, *, seed: Any = 0) -> dict[str, Any]:
        """Return each response's quantile residuals: standard normal, if the model is right."""
        table, rng = self._table(data), np.random.default_rng(seed)
        return {fit.responses[0]: fit.residuals(table, seed=rng) for fit in self.by_response()}

    def save(self, path: Location) -> None:
        """Write the fit as versioned JSON, which `l20.load` reads."""
        model = writing.model_record(self.model, self.recipes, self.outcomes, self.ids)
        writing.save(path, self, model)

    @cached_property
    def _responses(self) -> list[tuple[Source, Fit]]:
        return [pair for each in self._observations for pair in self._split(*each)]

    @property
    def _observations(self) -> Iterator[tuple[Observation, Part]]:
        return zip(self.model.observations, self.parts, strict=True)

    def _independent(self) -> Iterator[tuple[Source, Fit]]:
        """Yield the responses one by one, but correlated ones together."""
        for observation, part in self._observations:
            apart = part.correlation is None
            yield from self._split(observation, part) if apart else [self._of(observation, part)]

    def _split(self, observation: Observation, part: Part) -> Iterator[tuple[Source, Fit]]:
        for r, columns in enumerate(observation.responses):
            headers = columns if part.layout.classes is None else part.layout.columns
            own = part.response(r, names=(", ".join(columns),), columns=headers, vector=True)
            yield self._of(observation.part(r), own)

    def _of(self, observation: Observation, part: Part) -> tuple[Source, Fit]:
        source = Source(self.model, observation, self.recipes, self.outcomes)
        return source, Fit((part,), self.selection, source)

    def _table(self, data: Any) -> Table:
        return model_table(data, self.model, self.names)


def _totals(source: Source, table: Table) -> dict[str, Any]:
    observation = source.observation
    if observation.family.declaration.supports[0].kind != "tallies":
        return {}
    totals = table.select(observation.columns).block().sum(axis=1)
    return {"constants": constants_of(observation, table) | {"total": totals}}


def _by_column(source: Source, fit: Fit, values: Any) -> dict[str, Any]:
    return {fit.responses[0]: values} if fit.layout.levels else source.observation.by_column(values)
