"""A regression as the user posed it, and the engine's problem for it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from l20dsl.data.candidates import read_groups, read_keep
from l20dsl.data.containers import as_table, filled_matrix, matrix_table, same_rows
from l20dsl.data.matrices import is_sparse
from l20dsl.data.missing import complete_rows, refuse_missing
from l20dsl.data.per_row import per_row, refuse_cells
from l20dsl.data.responses import Layout, Observed, Responses, read_responses
from l20dsl.data.sampling import Sampling
from l20dsl.data.tables import Names, Table
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.blocks import as_block
from l20dsl.engine.designs.dense import Dense
from l20dsl.engine.designs.interface import Design
from l20dsl.engine.predictors import Predictors
from l20dsl.engine.problem import Groups, Penalty, Problem
from l20dsl.engine.swap import rehearsal
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.selection.bounds import read_bounds


def as_design(X: Any) -> Design:
    """Return the design that reads any container of numbers, in place if it can."""
    matrix = as_table(X, "X").matrix()
    if isinstance(matrix, np.ndarray):
        return Dense(matrix)
    if is_sparse(matrix):
        from l20dsl.engine.designs.sparse import Sparse

        return Sparse(matrix)
    from l20dsl.engine.designs.distributed import Distributed

    return Distributed(matrix)


@dataclass(eq=False)
class Regression:
    """Checked data for a fit. `labels` names the `groups`, unless each is one column.

    `refill` returns X with its missing cells at the means under a fold's weights.
    """

    X: Table  # one matrix of numbers
    observed: tuple[Responses, ...]
    sampling: Sampling
    kept: Ints
    groups: Groups
    labels: tuple[Any, ...] | None
    intercept: bool
    ridge: float
    bounds: Floats | None = None
    notes: dict[str, str] = field(default_factory=dict)  # for the summary, about missing cells
    fills: Floats | None = None  # what stands in for a missing cell of each column in new data
    refill: Callable[[Floats], tuple[Table, Floats | None]] | None = None

    @property
    def names(self) -> Names | None:
        """The names of X's columns, if they have any."""
        return self.X.names or None

    @property
    def penalty(self) -> Penalty:
        """The ridge and the bounds."""
        return Penalty(self.ridge, self.bounds)

    @property
    def design(self) -> Design:
        """X, as the engine reads it."""
        return as_design(self.X)

    def pose(self) -> tuple[Problem, tuple[Layout, ...]]:
        """Return the engine's problem on the rows of nonzero weight."""
        rehearsal.begin()
        rows, in_use = self.sampling.rows, self.sampling.in_use
        predictors = Predictors(
            self.design, in_use.mass, rows, self.intercept, refuse=partial(_refuse, self.X)
        )
        fixed = self.intercept + len(self.kept)
        blocks = tuple(
            as_block(responses.at(rows), in_use.mass, in_use.repeats, fixed)
            for responses in self.observed
        )
        layouts = tuple(responses.layout for responses in self.observed)
        return Problem(predictors, blocks, self.kept, self.groups), layouts

    @property
    def group_names(self) -> Callable[[Iterable[int]], Names]:
        """The function that names groups, by their labels or columns. It does not hold X."""
        return partial(_group_names, self.groups, self.labels, self.X.names)

    def restricted(self, counts: Floats) -> Regression:
        """Return this regression for fitting to a fold that holds each row this many times."""
        fold = replace(self, sampling=self.sampling.restricted(counts))
        if self.refill is not None:
            fold.X, fold.fills = self.refill(fold.sampling.mass)
        return fold

    def split(self, train: Floats, test: Floats) -> tuple[Regression, Regression]:
        """Return a fold, and its held-out rows with any missing cells at the fold's means."""
        fold = self.restricted(train)
        _require_responses(fold.observed, fold.sampling, "of a fold")
        return fold, replace(fold, sampling=self.sampling.restricted(test))


def _group_names(
    groups: Groups, labels: tuple[Any, ...] | None, names: Names, chosen: Iterable[int]
) -> Names:
    if labels is not None:
        return tuple(str(labels[group]) for group in chosen)
    return tuple(names[j] if names else f"x{j}" for j in groups.columns[list(chosen)].tolist())


def has_intercept(families: Sequence[Family], intercept: Any) -> bool:
    """Check `intercept`. Cuts and a baseline hazard hold one, whatever it says."""
    if type(intercept) not in (bool, np.bool_):
        raise ValueError(f"intercept must be True or False, not {intercept!r}")
    holding = [
        family.name
        for family in families
        if family.declaration.ordered or family.declaration.partial
    ]
    if not intercept and 0 < len(holding) < len(families):
        raise ValueError(f"{holding[0]} holds an intercept, so it cannot share a fit that has none")
    return bool(intercept or holding)


def _refuse(X: Table, column: int) -> None:
    """Raise the error for a column whose sum of squares is not finite."""
    refuse_missing(X)
    part = X.take(np.array([column]))
    values = part.block().T
    cause = "too large to square" if np.isfinite(values).all() else "not a finite number"
    refuse_cells(np.abs(values) == np.abs(values).max(), values, part, f"is {cause}")


def _require_responses(observed: Sequence[Responses], sampling: Sampling, rows: str) -> None:
    for responses in observed:
        if responses.present is None:
            continue
        names, present = responses.layout.names, responses.present & (sampling.mass > 0)
        for r in np.flatnonzero(~present.any(axis=1)):
            raise DataError(f'the response "{names[r]}" is missing in every row {rows}')
        if responses.family.declaration.correlated:
            for row, r in np.argwhere((present.any(axis=0) & ~present).T):
                raise DataError(
                    f'Y[{row}, "{names[r]}"] is missing, but {responses.family.name} needs all of '
                    "a row's responses or none; drop such rows, or use families.gaussian"
                )


def sampled(
    predictors: Callable[[], Table],
    observed: Sequence[Observed],
    missing: str,
    options: Mapping[str, Any],
) -> tuple[Sampling, dict[str, str]]:
    """Return the sampling of the rows that `missing` leaves, and lines for the summary.

    `observed` is tabulated, and `options` has the weights, repeats and clusters.
    """
    n = observed[0].Y.n
    tables = {name: per_row(v, name, n) for name, v in options.items() if v is not None}
    measured = [entry.measured for entry in observed]
    complete, notes = complete_rows(missing, predictors, measured, list(tables.values()))
    sampling = Sampling.read(n, **{name: table.filled(0.0) for name, table in tables.items()})
    return sampling if complete is None else sampling.restricted(complete.astype(float)), notes


def assemble(
    X: Table,
    observed: Sequence[Observed],
    sampling: Sampling,
    *,
    missing: str,
    keep: Any,
    groups: Any,
    intercept: bool,
    ridge: float,
    bounds: Any,
) -> Regression:
    """Return the regression of tabulated responses on a matrix."""
    if not (isinstance(ridge, (float, numbers.Real)) and 0 <= float(ridge) < np.inf):
        raise ValueError(
            f"ridge must be a finite number, 0 or more, not {ridge!r}; "
            'cross_validate also takes "auto" or a sequence'
        )
    kept = read_keep(keep, X)
    columns, starts, labels = read_groups(groups, kept, X)
    used = sampling.mass > 0
    responses = tuple(read_responses(o, o.family.fixed, used, None, missing) for o in observed)
    _require_responses(responses, sampling, "in use")
    selectable, limits = Groups(columns, starts), read_bounds(bounds, X)
    return Regression(
        X, responses, sampling, kept, selectable, labels, intercept, float(ridge), limits
    )


def regression(
    X: Any,
    observed: Iterable[Observed],
    *,
    names: Names | None = None,
    intercept: bool = True,
    weights: Any = None,
    repeats: Any = None,
    clusters: Any = None,
    missing: str = "error",
    keep: Any = (),
    groups: Any = None,
    ridge: float = 0.0,
    bounds: Any = None,
) -> Regression:
    """Check the data arguments of `fit`. `names` overrides X's own column names."""
    table = as_table(X, "X")
    table = table.without(table.row_names)
    table.require_distinct_names()
    options = {"weights": weights, "repeats": repeats, "clusters": clusters}
    given = [entry.tabulated(table.n) for entry in observed]
    for entry in given:
        same_rows(**{"X": table, "Y": entry.Y} | options | entry.companions)
    table = matrix_table(table.matrix(), "X", names or table.names)
    sampling, notes = sampled(lambda: table, given, missing, options)
    complete, fills, refill = table, None, None
    if missing == "fill":
        refill = partial(_filled, table)
        complete, fills = refill(sampling.mass)
    elif missing == "drop":
        complete = filled_matrix(table, 0.0)
    posed = assemble(
        complete,
        given,
        sampling,
        missing=missing,
        keep=keep,
        groups=groups,
        intercept=has_intercept([entry.family for entry in given], intercept),
        ridge=ridge,
        bounds=bounds,
    )
    posed.notes, posed.fills, posed.refill = notes, fills, refill
    return posed


def _filled(X: Table, mass: Floats) -> tuple[Table, Floats]:
    means = X.means(mass)
    return filled_matrix(X, means), means
