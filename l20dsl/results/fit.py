"""The result of fitting one family."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from l20dsl.data.matrices import Names
from l20dsl.data.per_row import read_weights
from l20dsl.dtypes import Floats, Ints
from l20dsl.family import Family
from l20dsl.results import new_rows
from l20dsl.results.deferred import Deferred
from l20dsl.results.notebook import html_summary
from l20dsl.results.selection import Selected, Selection
from l20dsl.results.summary import summarise
from l20dsl.results.uncertainty import Uncertainty
from l20dsl.selection.regression import Layout

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Selected):
    """A row-sparse GLM, fitted. Coefficients are in X's own units.

    `support` holds the sorted indices of the columns in use, kept ones included, and `rows` their
    coefficients. `constants` has an array for each constant, with a value for each response.
    """

    family: Family
    layout: Layout
    names: Names | None  # of X's columns, if it had any
    p: int
    support: Ints
    rows: Floats  # (len(support), d)
    intercept: Floats  # (d,)
    constants: dict[str, Floats]
    logliks: Floats  # of each response
    parameters: int  # the free ones, constants included
    troubles: dict[str, Names]  # the responses that are "separated", "at_boundary" or "stalled"
    selection: Selection
    uncertainty: Deferred[Uncertainty]

    @property
    def loglik(self) -> float:
        """The full log-likelihood, of all the responses."""
        return sum(self.logliks.tolist())

    @property
    def columns(self) -> Names:
        """The names of X's columns, and so of `coef`'s rows: x0, x1, … if it had none."""
        return self.names or tuple(f"x{j}" for j in range(self.p))

    @property
    def selected(self) -> list[str]:
        """The names of the columns in `support`."""
        return [self.names[j] if self.names else f"x{j}" for j in self.support.tolist()]

    @property
    def responses(self) -> Names:
        """The names of the responses."""
        return self.layout.names

    @property
    def outputs(self) -> Names:
        """The names of η's d columns, and so of `coef`'s."""
        layout = self.layout
        if layout.width == 1:
            return layout.names
        if len(layout.columns) == layout.width and len(self.family.declaration.T) == 1:
            return layout.columns
        return tuple(f"{name}[{a + 1}]" for name in layout.names for a in range(layout.width))

    @property
    def classes(self) -> Any:
        """The sorted labels, for a family on `classes`; otherwise None."""
        return self.layout.classes

    @cached_property
    def coef(self) -> Floats:
        """B, p × d, zero outside `support`."""
        return self._on_all_rows(self.rows, 0.0)

    @cached_property
    def stderr(self) -> Floats:
        """Sandwich standard errors of `coef`, conditional on the selection; NaN outside `support`.

        The data chose these rows, so coef/stderr is not a test of whether a row matters.
        """
        return self._on_all_rows(self.uncertainty.get().sandwich[1:], np.nan)

    @cached_property
    def model_stderr(self) -> Floats:
        """Standard errors from the Fisher information, which trust the family's variance."""
        return self._on_all_rows(self.uncertainty.get().model[1:], np.nan)

    @property
    def dispersion(self) -> Floats:
        """Each response's Pearson χ² per residual degree of freedom: near 1 if the family fits."""
        return self.uncertainty.get().dispersion

    @property
    def converged(self) -> bool:
        """Whether the solver's optimality test passed."""
        return self.selection.stopped is None and "stalled" not in self.troubles

    @property
    def separated(self) -> bool:
        """Whether the likelihood has no finite maximiser, so that a weak ridge holds the fit."""
        return "separated" in self.troubles

    @property
    def at_boundary(self) -> bool:
        """Whether the maximiser lies on the edge of the domain or of a constant's range."""
        return "at_boundary" in self.troubles

    def predict(
        self,
        X: Any,
        *,
        offset: Any = None,
        constants: Mapping[str, Any] | None = None,
        kind: str = "mean",
    ) -> Floats:
        """Return E[y], which is class probabilities for `classes`, or η with kind="eta".

        A frame's columns are matched by name. A result of one column is a vector if Y was.
        """
        from l20dsl import distribution

        if kind not in ("mean", "eta"):
            raise ValueError(f'kind must be "mean" or "eta", not {kind!r}')
        eta, table = self.parameters_at(X, offset, constants)
        if kind == "eta":
            self._check_domain(eta, table)
            return self._as_table(eta)
        declaration = self.family.declaration
        return self._as_table(
            [distribution.mean(declaration, *at) for at in zip(eta, table, strict=True)]
        )

    def sample(
        self,
        X: Any,
        *,
        offset: Any = None,
        constants: Mapping[str, Any] | None = None,
        seed: Any = None,
    ) -> Any:
        """Draw new responses from the fitted model, laid out as Y was; labels for `classes`."""
        from l20dsl import distribution

        eta, table = self.parameters_at(X, offset, constants)
        rng, declaration = np.random.default_rng(seed), self.family.declaration
        draws = [distribution.sample(declaration, *at, rng) for at in zip(eta, table, strict=True)]
        return (
            self._as_table(draws) if self.classes is None else self.classes[draws[0].argmax(axis=0)]
        )

    def score(
        self,
        X: Any,
        Y: Any,
        *,
        offset: Any = None,
        constants: Mapping[str, Any] | None = None,
        weights: Any = None,
    ) -> float:
        """Return the mean log-likelihood of a row; −inf if one falls outside the domain."""
        eta, _ = self.parameters_at(X, offset, constants)
        counts = read_weights(weights, eta.shape[2])
        rows = counts.nonzero()[0]
        block = new_rows.responses(self, Y, eta, constants, rows)
        losses = new_rows.losses(block, eta.take(rows, axis=2))
        return -float(np.average(losses, weights=counts[rows]))

    def residuals(
        self,
        X: Any,
        Y: Any,
        *,
        offset: Any = None,
        constants: Mapping[str, Any] | None = None,
        seed: Any = 0,
    ) -> Floats:
        """Return quantile residuals, which are standard normal if the model is right.

        There is a column for each of Y's, or one for classes. Discrete ones are randomised.
        """
        from l20dsl.results.residuals import quantile_residuals

        eta, table = self.parameters_at(X, offset, constants)
        y, rng = new_rows.responses(self, Y, eta, constants, None).y, np.random.default_rng(seed)
        responses = zip(y, eta, table, strict=True)
        return self._as_table(
            [quantile_residuals(self.family.declaration, *at, rng) for at in responses]
        )

    def parameters_at(
        self, X: Any, offset: Any = None, constants: Mapping[str, Any] | None = None
    ) -> tuple[Floats, Floats]:
        """Return η, (q, m, n), and the constants, (q, c, n or 1), for new rows."""
        return new_rows.parameters(self, new_rows.columns_in_use(self, X), offset, constants)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each term and output, with its coefficient and standard errors."""
        import pandas as pd

        errors, terms = self.uncertainty.get(), ["(intercept)", *self.selected]
        return pd.DataFrame(
            {
                "term": np.repeat(terms, len(self.outputs)),
                "output": np.tile(self.outputs, len(terms)),
                "coef": np.vstack((self.intercept, self.rows)).ravel(),
                "stderr": errors.sandwich.ravel(),
                "model_stderr": errors.model.ravel(),
            }
        )

    def summary(self) -> str:
        """Return a printable account: the family, the size and its reason, and the coefficients."""
        return summarise([self])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as versioned JSON, which `l20.load` reads."""
        from l20dsl.results.storage import save

        save(self, path)

    def with_selection(self, selection: Selection) -> Fit:
        """Return this fit with another account of how it was chosen."""
        return replace(self, selection=selection)

    def __repr__(self) -> str:
        terms = self.selected[:8] + ["…"] * (len(self.support) > 8)
        formula = f"{', '.join(self.responses)} ~ {' + '.join(terms) or '1'}"
        return f"<Fit {self.family.name}: {formula}; k = {self.k}, loglik = {self.loglik:.6g}>"

    def _repr_html_(self) -> str:
        return html_summary([self])

    def _on_all_rows(self, rows: Floats, elsewhere: float) -> Floats:
        table = np.full((self.p, rows.shape[1]), elsewhere)
        table[self.support] = rows
        return table

    def _check_domain(self, eta: Floats, table: Floats) -> None:
        if self.family.declaration.domain:
            from l20dsl import distribution

            for at in zip(eta, table, strict=True):
                distribution.mean(self.family.declaration, *at)

    def _as_table(self, values: Any) -> Floats:
        table = np.concatenate(values).T
        return table[:, 0] if self.layout.vector and table.shape[1] == 1 else table
