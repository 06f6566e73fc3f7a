"""Fits of every size, and the ways to pick one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.results.deferred import Deferred
from l20dsl.results.frames import as_frame, printable
from l20dsl.results.notebook import html_table
from l20dsl.results.summary import table

if TYPE_CHECKING:
    import pandas as pd

F = TypeVar("F", bound=Any)  # a Fit, or a model's fit


class Tabular:
    """A result that shows as a table."""

    def columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a pandas frame."""
        return as_frame(self.columns())

    def _rows(self) -> list[tuple[str, ...]]:
        cells = (
            [
                name,
                *(
                    printable(value) if isinstance(value, str) else f"{value:.6g}"
                    for value in values
                ),
            ]
            for name, values in self.columns().items()
        )
        return list(zip(*cells, strict=True))

    def __repr__(self) -> str:
        rows = self._rows()
        if rows[0][-1] != "selected":
            return table(rows)
        numbers = table([row[:-1] for row in rows]).split("\n")
        return "\n".join(f"{line}  {row[-1]}" for line, row in zip(numbers, rows, strict=True))

    def _repr_html_(self) -> str:
        return html_table(self._rows())


def chosen_by(fit: F, rule: str) -> F:
    """Return the fit, with this account of how its size was chosen."""
    return fit.with_selection(replace(fit.selection, rule=rule, searched=True))


@dataclass(frozen=True, eq=False, repr=False)
class Path(Tabular, Generic[F]):
    """`path[k]` is the best fit on at most k rows. If there are `penalties`, it is at the k-th."""

    _fits: tuple[Deferred[F], ...]
    _criteria: Deferred[dict[str, Floats]]
    penalties: tuple[float, ...] | None = None

    @property
    def fits(self) -> tuple[F, ...]:
        """All the fits."""
        return tuple(self)

    @property
    def criteria(self) -> dict[str, Floats]:
        """Each `criterion`, by its name."""
        return self._criteria.get()

    def __getitem__(self, k: int) -> F:
        return self.fits[k] if isinstance(k, slice) else self._fits[k].get()

    def __len__(self) -> int:
        return len(self._fits)

    def __iter__(self) -> Iterator[F]:
        return (fit.get() for fit in self._fits)

    def criterion(self, name: str) -> Floats:
        """Return "aic", "bic" or "ebic" for each fit; lower is better.

        Each is −2·loglik plus a charge for every free parameter, 2 or log n. EBIC adds
        2·log C(candidates, k), for having searched among that many subsets of rows, and never
        charges less than noise alone could gain. Weights and clusters make n an effective number.
        """
        if name not in self.criteria:
            names = ", ".join(self.criteria)
            raise ValueError(f"the criterion must be one of {names}, not {name!r}")
        return self.criteria[name].copy()

    def best(self, criterion: str = "ebic") -> F:
        """Return the fit with the lowest criterion."""
        fit = self[int(self.criterion(criterion).argmin())]
        return chosen_by(fit, f"lowest {criterion.upper()} on a path")

    def columns(self) -> dict[str, Any]:
        """Return each fit's size, log-likelihood, criteria and selection."""
        return {
            **({} if self.penalties is None else {"penalty": self.penalties}),
            "k": [fit.k for fit in self],
            "loglik": [fit.loglik for fit in self],
            **self.criteria,
            "selected": [", ".join(fit.selection.chosen) for fit in self],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Tabular):
    """How often each candidate row, or group, was selected over random halves of the data."""

    names: tuple[str, ...]
    frequencies: Floats
    subsamples: int

    def columns(self) -> dict[str, Any]:
        """Return the rows that were ever selected, most frequent first."""
        order = np.argsort(-self.frequencies, kind="stable")[: np.count_nonzero(self.frequencies)]
        return {"term": [self.names[j] for j in order], "frequency": self.frequencies[order]}
