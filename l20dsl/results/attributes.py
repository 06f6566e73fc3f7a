"""All that can be read from a fit: its estimates, their errors, and how its search ended."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from l20dsl.data.responses import Layout
from l20dsl.data.tables import Names
from l20dsl.dtypes import Floats, Ints
from l20dsl.family import Family
from l20dsl.results import intervals
from l20dsl.results.part import Part
from l20dsl.results.selection import RunnerUp, Selection


@dataclass(frozen=True, eq=False, repr=False)
class FitAttributes:
    """The attributes of a `Fit`, from which its summaries and its file are made."""

    parts: tuple[Part, ...]  # one for each observed family
    selection: Selection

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

    def _has(self, trouble: str) -> bool:
        return any(trouble in part.troubles for part in self.parts)

    def _on_all_columns(self, values: Floats, elsewhere: float) -> Floats:
        table = np.full((self.part.p, values.shape[1]), elsewhere)
        table[self.support] = values[1:]
        return table
