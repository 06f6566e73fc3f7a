"""One response of a model's fit, as a `Fit` that reads the model's data."""

from __future__ import annotations

import os
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from l20dsl.data.observations import Observation, Outcomes
from l20dsl.data.per_row import read_weights
from l20dsl.data.tables import as_table
from l20dsl.data.terms.columns import Recipes
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.results import new_rows
from l20dsl.results.deferred import Deferred
from l20dsl.results.fit import Fit
from l20dsl.results.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class ResponseFit(Fit):
    """A `Fit` whose `predict`, `sample` and `score` take a table, and find the offset in it.

    `columns` names the rows of `coef`: every column that the model's terms expand to.
    """

    observation: Observation
    recipes: Recipes
    outcomes: Outcomes

    @classmethod
    def of(
        cls, fit: Fit, r: int, observation: Observation, recipes: Recipes, outcomes: Outcomes
    ) -> ResponseFit:
        """Return response r of an observation's fit."""
        layout, columns = fit.layout, observation.responses[r]
        own, name = slice(r * layout.width, (r + 1) * layout.width), layout.names[r]
        headers = columns if layout.classes is None else layout.columns
        parts: dict[str, Any] = {f.name: getattr(fit, f.name) for f in fields(Fit)} | {
            "layout": replace(layout, names=(", ".join(columns),), columns=headers, vector=True),
            "rows": fit.rows[:, own],
            "intercept": fit.intercept[own],
            "constants": {key: values[r : r + 1] for key, values in fit.constants.items()},
            "logliks": fit.logliks[r : r + 1],
            "parameters": fit.parameters // len(layout.names),
            "troubles": {kind: (name,) for kind, names in fit.troubles.items() if name in names},
            "uncertainty": Deferred(partial(_uncertainty, fit, r, own)),
        }
        observation = replace(observation, columns=columns)
        return cls(**parts, observation=observation, recipes=recipes, outcomes=outcomes)

    def parameters_at(
        self, X: Any, offset: Any = None, constants: Any = None
    ) -> tuple[Floats, Floats]:
        """Return η and the constants at a table's rows. An offset replaces the model's own."""
        table, observation = as_table(X), self.observation
        offset = observation.offset(table) if offset is None else offset
        columns = self.recipes.evaluate(self.selected, table)
        values = np.array(list(columns.values())).reshape(len(columns), table.n)
        return new_rows.parameters(self, values, offset, constants or observation.constants(table))

    def score(
        self,
        X: Any,
        Y: Any = None,
        *,
        offset: Any = None,
        constants: Any = None,
        weights: Any = None,
    ) -> float:
        """Return the mean log-likelihood of a row. Y is the table's own, unless it is given."""
        table, observation = as_table(X), self.observation
        weights = read_weights(
            table.numbers(weights) if isinstance(weights, str) else weights, table.n
        )
        Y = observation.read(table, self.outcomes, weights > 0) if Y is None else Y
        constants = constants or observation.constants(table)
        return super().score(table, Y, offset=offset, constants=constants, weights=weights)

    def residuals(
        self, X: Any, Y: Any = None, *, offset: Any = None, constants: Any = None, seed: Any = 0
    ) -> Floats:
        """Return quantile residuals. Y is the table's own, unless it is given."""
        table, observation = as_table(X), self.observation
        Y = observation.read(table, self.outcomes, None) if Y is None else Y
        constants = constants or observation.constants(table)
        return super().residuals(table, Y, offset=offset, constants=constants, seed=seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Refuse: a response shares its selection, so it is saved with the whole fit."""
        raise DataError(f"{self.responses[0]} is a part of a model's fit; save the whole fit")


def _uncertainty(fit: Fit, r: int, own: slice) -> Uncertainty:
    whole = fit.uncertainty.get()
    return Uncertainty(whole.sandwich[:, own], whole.model[:, own], whole.dispersion[r : r + 1])
