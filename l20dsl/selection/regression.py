"""A regression as the user posed it, and the engine's problem for it."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from l20dsl.data.matrices import Names, as_array, as_design, column_names
from l20dsl.data.per_row import filled, read_constants, read_offset
from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.designs.interface import Design
from l20dsl.engine.predictors import Predictors
from l20dsl.engine.problem import Block, Groups, Problem
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.language.responses import Responses, encode


class Observed(NamedTuple):
    """Responses of one family, as given.

    `enters`, (m or 1, kept columns + 1), says which kept columns enter each component of η, and
    last whether the selected ones do. None means that all do.
    """

    family: Family
    Y: Any
    offset: Any = None
    constants: Mapping[str, Any] | None = None
    enters: Bools | None = None


@dataclass(frozen=True)
class Layout:
    """What a fit must remember of its responses, to read and write others like them."""

    names: Names  # of the q responses
    columns: Names  # of Y's columns, or of the classes
    classes: Any  # the sorted labels, or None
    width: int  # m
    vector: bool  # whether Y was one-dimensional
    named: bool  # whether Y's columns had names
    offset: bool  # whether there was one
    per_row: Names  # the constants that came with each observation


@dataclass(eq=False)
class Regression:
    """Checked data for a fit. `labels` names the `groups`, unless each is one column."""

    design: Design
    names: Names | None
    observed: tuple[Observed, ...]
    sampling: Sampling
    kept: Ints
    groups: Groups
    labels: tuple[Any, ...] | None
    intercept: bool
    ridge: float

    def pose(self, like: tuple[Layout, ...] | None = None) -> tuple[Problem, tuple[Layout, ...]]:
        """Return the engine's problem on the rows of nonzero weight. `like` fixes the classes."""
        n, rows = self.design.shape[0], self.sampling.rows
        predictors = Predictors(
            self.design,
            self.sampling.in_use.mass,
            rows,
            self.intercept,
            self.names,
        )
        blocks, layouts = [], []
        for i, observed in enumerate(self.observed):
            classes = like[i].classes if like else None
            block, layout = read_block(
                observed, n, rows, observed.family.fixed, classes, self.intercept + len(self.kept)
            )
            blocks.append(block)
            layouts.append(layout)
        return Problem(predictors, tuple(blocks), self.kept, self.groups, self.ridge), tuple(
            layouts
        )

    def group_names(self, groups: Iterable[int]) -> Names:
        """Return the names of these groups: their labels, or else their columns' names."""
        if self.labels is not None:
            return tuple(str(self.labels[group]) for group in groups)
        columns = map(self.groups.columns.item, groups)
        return tuple([self.names[j] if self.names else f"x{j}" for j in columns])

    def restricted(self, counts: Floats) -> Regression:
        """Return this regression on a fold that holds each row this many times."""
        return replace(self, sampling=self.sampling.restricted(counts))


def read_block(
    observed: Observed,
    n: int,
    rows: Ints | None,
    known: Mapping[str, Any],
    classes: Any,
    fixed: int,
) -> tuple[Block, Layout]:
    """Check one family's responses, and keep these rows of them."""
    family, declaration = observed.family, observed.family.declaration
    names = column_names(observed.Y)
    Y = observed.Y if names is None else as_array(observed.Y, "Y")
    if not hasattr(Y, "__len__"):
        raise DataError(f"Y must be a vector or a matrix, not {Y!r}")
    if len(Y) != n:
        raise DataError(f"X has {n} rows, but Y has {len(Y)}")
    shape = Y.shape if hasattr(Y, "shape") else np.array(Y, object).shape
    joint = declaration.shape is Shape.ANY_LENGTH or len(shape) < 2
    q = 1 if joint else max(shape[1] // len(declaration.supports), 1)
    constants, unknown = read_constants(family, observed.constants, n, q, known)
    read: Responses = encode(
        declaration, Y, names=names, constants=constants, classes=classes, rows=rows
    )
    offset = read_offset(observed.offset, n, q, read.width)
    if rows is not None:
        offset = offset.take(rows, axis=2) if offset.shape[2] else offset
        constants = constants.take(rows, axis=2) if observed.constants else constants
    enters = filled((read.width, fixed + 1), True)
    if observed.enters is not None:
        enters[:, -observed.enters.shape[1] :] = observed.enters
    layout = Layout(
        read.names,
        read.columns,
        read.classes,
        read.width,
        vector=len(shape) == 1,
        named=names is not None,
        offset=observed.offset is not None,
        per_row=tuple(observed.constants or ()),
    )
    return Block(family.kernel, read.values, offset, constants, unknown, enters), layout


def regression(
    X: Any,
    observed: Iterable[Observed],
    *,
    names: Names | None = None,
    intercept: bool = True,
    weights: Any = None,
    repeats: Any = None,
    clusters: Any = None,
    keep: Any = (),
    groups: Any = None,
    ridge: float = 0.0,
) -> Regression:
    """Check the data arguments of `fit`. `names` overrides X's own column names."""
    observed = tuple(observed)
    for family, *_ in observed:
        if not isinstance(family, Family):
            raise TypeError(f"family must be a Family, such as families.poisson, not {family!r}")
    if type(intercept) not in (bool, np.bool_):
        raise ValueError(f"intercept must be True or False, not {intercept!r}")
    if not (isinstance(ridge, (float, numbers.Real)) and 0 <= float(ridge) < np.inf):
        raise ValueError(f"ridge must be a finite number, 0 or more, not {ridge!r}")
    names = names or column_names(X)
    design = as_design(X, names)
    n, p = design.shape
    kept = _read_keep(keep, names, p)
    selectable, labels = _read_groups(groups, kept, p)
    sampling = Sampling.read(n, weights, repeats, clusters)
    return Regression(
        design, names, observed, sampling, kept, selectable, labels, bool(intercept), float(ridge)
    )


def _read_keep(keep: Any, names: Names | None, p: int) -> Ints:
    """Return the kept columns' positions, in the order given."""
    if keep is None or (isinstance(keep, tuple) and not keep):
        return np.empty(0, np.int64)
    entries = [keep] if isinstance(keep, str | numbers.Integral) else list(keep)
    if len(entries) == p and all(isinstance(entry, bool | np.bool_) for entry in entries):
        return np.flatnonzero(np.array(entries))
    positions = {name: j for j, name in enumerate(names)} if names and entries else {}
    kept = []
    for entry in entries:
        if isinstance(entry, str) and entry in positions:
            kept.append(positions[entry])
        elif (
            isinstance(entry, numbers.Integral)
            and not isinstance(entry, bool)
            and 0 <= int(entry) < p
        ):
            kept.append(int(entry))
        else:
            raise DataError(f"keep: {entry!r} is neither a name nor an index of X's {p} columns")
    return np.array(list(dict.fromkeys(kept)), np.int64)


def _read_groups(groups: Any, kept: Ints, p: int) -> tuple[Groups, tuple[Any, ...] | None]:
    """Return the selectable groups, in order of first appearance, and their labels."""
    columns = np.delete(np.arange(p), kept) if len(kept) else np.arange(p)
    if groups is None:
        return Groups(columns, np.arange(len(columns) + 1)), None
    labels = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    if len(labels) != p:
        raise DataError(f"groups has {len(labels)} labels, but X has {p} columns")
    number: dict[Any, int] = {}
    for j in columns.tolist():
        if isinstance(labels[j], list) or labels[j] is None or labels[j] != labels[j]:
            raise DataError(f"groups[{j}] = {labels[j]} is not a label; give each column one")
        number.setdefault(labels[j], len(number))
    for j in kept.tolist():
        if labels[j] in number:
            raise DataError(f"keep splits the group {labels[j]!r}; keep all of its columns or none")
    index = np.array([number[labels[j]] for j in columns.tolist()], np.int64)
    starts = np.append(0, np.bincount(index).cumsum())
    return Groups(columns[np.argsort(index, kind="stable")], starts), tuple(number)
