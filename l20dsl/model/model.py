"""The public `Model`: observations of any families that share one set of selected rows."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from l20dsl.data.terms.model_matrix import model_matrix
from l20dsl.language.model import Specification
from l20dsl.model import display, simulation
from l20dsl.model.posing import ROW_COUNTER, pose, table_for
from l20dsl.model.specification import load_model, save_model
from l20dsl.results.cross_validation import CrossValidation
from l20dsl.results.model_fit import ModelFit
from l20dsl.results.path import Path, Stability
from l20dsl.selection.cross_validation import run_cross_validation
from l20dsl.selection.infer import run_infer
from l20dsl.selection.resampling import run_stability
from l20dsl.selection.runs import run_fit, run_path


class Model(Specification):
    """Observations that share the rows which one `sparse` term selects, whatever their families.

    A model is a value and holds no data. Its methods take a data frame or a dict of columns.
    The keywords `weights`, `repeats`, `clusters` and `missing` set the defaults of its fits.

        genes = l20.sparse(l20.rest.without("id"))
        model = l20.Model(
            families.negative_binomial(genes + l20.offset("log(depth)")).observe(["il6", "tnf"]),
            families.bernoulli(genes + l20.dense("age + sex")).observe("died"),
        )
    """

    def fit(self, data: Any, **options: Any) -> ModelFit:
        """Select the shared rows and fit every response. The options are those of `l20.fit`.

        `weights`, `repeats` and `clusters` may name columns, and `groups` maps terms' names to
        labels. Offsets, constants and events belong in the model, where `predict` finds them too.
        """
        return _checked(run_fit(*pose(self, data, options)))

    def infer(self, data: Any, *, share: float = 0.5, **options: Any) -> ModelFit:
        """Select on `share` of the data and fit on the rest, as `l20.infer` does."""
        regression, search, wrap = pose(self, data, options)
        return _checked(run_infer(regression, search, share, wrap))

    def path(self, data: Any, *, k_max: int | None = None, **options: Any) -> Path[ModelFit]:
        """Fit every size from 0 to k_max, as `l20.path` does."""
        regression, search, wrap = pose(self, data, options)
        return run_path(regression, search, k_max, wrap)

    def cross_validate(
        self,
        data: Any,
        *,
        folds: Any = 5,
        k_max: int | None = None,
        n_jobs: int | None = None,
        ridge: Any = 0.0,
        **options: Any,
    ) -> CrossValidation[ModelFit]:
        """Score a path on held-out rows, as `l20.cross_validate` does."""
        regression, search, wrap = pose(self, data, options)
        return run_cross_validation(regression, search, folds, k_max, n_jobs, wrap, ridge)

    def stability(
        self, data: Any, *, subsamples: int = 100, n_jobs: int | None = None, **options: Any
    ) -> Stability:
        """Return how often each term is selected on random halves, as `l20.stability` does."""
        regression, search, _ = pose(self, data, options)
        return run_stability(regression, search, subsamples, n_jobs)

    def columns(self, data: Any) -> tuple[str, ...]:
        """Return the names of the columns that the terms expand to on this data."""
        return model_matrix(self, *table_for(self, data)).names

    def simulate(
        self, data: Any, coef: Mapping[str, Mapping[str, Any]], *, seed: Any = None
    ) -> dict[str, Any]:
        """Draw the responses, by column name, at given coefficients. `data` holds the predictors.

        `coef` maps each response to its nonzero coefficients, by the names in `columns` and
        "(intercept)". A vector family's coefficient has an entry for each component of η. Every
        constant must have been fixed with `given`.
        """
        table, taken = table_for(self, data)
        matrix = model_matrix(self, table, taken)
        return simulation.simulate(self.observations, matrix, table, coef, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a TOML specification."""
        save_model(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Model:
        """Read a TOML specification."""
        return Model.of(load_model(path))

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_latex_(self) -> str:
        return display.as_latex(self)


def _checked(fit: ModelFit) -> ModelFit:
    if note := fit.selection.notes.get(ROW_COUNTER):
        warnings.warn(note, stacklevel=3)
    return fit
