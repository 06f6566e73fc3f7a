"""One family's responses, with their offsets and constants, laid out as a kernel takes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from l20dsl.data.categorical import one_hot, ranks
from l20dsl.data.containers import as_table
from l20dsl.data.missing import Measured
from l20dsl.data.per_row import constant_tables, per_row, read_constants, read_offset
from l20dsl.data.tables import Names, Table
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.language.responses import check_censoring, check_responses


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
    event: Any = None

    def tabulated(self, n: int) -> Observed:
        """Return it with a `Table` of n rows for each part. Columns named like Y's follow Y's."""
        if not isinstance(self.family, Family):
            raise TypeError(
                f"family must be a Family, such as families.poisson, not {self.family!r}"
            )
        Y = as_table(self.Y, "Y")
        Y = Y.without(Y.row_names)
        if Y.n != n:
            raise DataError(f"X has {n} rows, but Y has {Y.n}")

        def like_y(values: Any, label: str) -> Table | None:
            if values is None:
                return None
            table = per_row(values, label, n)
            alike = table.width == Y.width > 1 and table.names and {*table.names} == {*Y.names}
            return table.select(Y.names) if alike else table

        constants = {k: like_y(v, k) for k, v in constant_tables(self.constants, n).items()}
        offset, event = like_y(self.offset, "offset"), like_y(self.event, "event")
        family = self.family.sized(columns=Y.width)
        return Observed(family, Y, offset, constants, self.enters, event)

    @property
    def companions(self) -> dict[str, Any]:
        """All that comes with Y and has a value for each row, by name."""
        parts = {"offset": self.offset, "event": self.event, **(self.constants or {})}
        return {name: part for name, part in parts.items() if part is not None}

    @property
    def measured(self) -> Measured:
        """Its tables, once it is `tabulated`, with the number of responses in Y."""
        declaration, total = self.family.declaration, self.Y.width
        each = total if declaration.shape is Shape.ANY_LENGTH else len(declaration.supports)
        if total % each:
            raise DataError(
                f"{declaration.name} takes {each} columns for each response, but Y has {total}"
            )
        return Measured(self.Y, total // each, list(self.companions.values()))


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
    event: bool = False  # whether an event said which responses were censored
    missing: str = "error"  # what became of missing cells
    levels: tuple[Any, ...] | None = None  # for an ordinal family, an array for each response


@dataclass(frozen=True, eq=False)
class Responses:
    """Checked responses. Where one is not `present`, its y and constants copy another row's."""

    family: Family
    likelihood: Family  # the family, with the constant `event` or an ordinal one's cuts
    layout: Layout
    y: Floats  # (q, columns, n), one-hot for classes
    offset: Floats  # (q or 1, m, n), or (1, m, 0) for none
    constants: Floats  # (q, c, n or 1) of the likelihood, at `unknown` NaN or a first guess
    unknown: tuple[int, ...]
    present: Bools | None  # (q, n), or None if all are
    enters: Bools | None = None

    def at(self, rows: Ints | None) -> Responses:
        """Return these rows of them, or with None all."""
        if rows is None:
            return self
        y, offset, constants = (
            part.take(rows, axis=2) if part.shape[2] == self.y.shape[2] else part
            for part in (self.y, self.offset, self.constants)
        )
        present = None if self.present is None else self.present[:, rows]
        present = None if present is None or present.all() else present
        return replace(self, y=y, offset=offset, constants=constants, present=present)


def read_responses(
    observed: Observed,
    known: Mapping[str, Any],
    used: Bools | None = None,
    like: Layout | None = None,
    missing: str = "error",
) -> Responses:
    """Check what is `tabulated`, once its missing cells have been dealt with.

    `known` has the constants with a value for each response. Classes and levels are those of
    `like`, or of the rows `used`. A response is absent where it or a constant is missing.
    """
    family, Y, offset, given, enters, event = observed
    declaration, measured, n = family.declaration, observed.measured, Y.n
    likelihood, q, values = family, measured.q, dict(given or {})
    absent, levels = measured.absent, None
    counted = ~absent if used is None else used & ~absent
    if declaration.ordered:
        levels, y = ranks(Y, counted, like and like.levels)
        likelihood = family.with_levels(max(map(len, levels)))
        if not values.keys().isdisjoint(likelihood.declaration.cuts):
            raise DataError("a fit estimates the cuts, so they cannot be passed as constants")
    if event is not None:
        likelihood, values["event"] = likelihood.with_event(), event
    constants, unknown = read_constants(likelihood, values, n, q, known, gaps=True)
    if levels is not None and like is None:
        unknown = _start_cuts(likelihood, levels, constants, unknown)
    if values:
        absent |= np.isnan(np.delete(constants, unknown, axis=1)).any(axis=1)

    labels = None
    if declaration.supports[0].kind == "classes" and Y.width == 1:
        labels, codes = Y.column(0).classes()
    elif levels is None:
        y = np.array(Y.block().T, np.float64, order="C").reshape(q, -1, n)
    names, columns = _names(Y, q)
    donors = _donors(absent, names) if absent.any() else None
    if donors is not None and values:
        constants = np.take_along_axis(constants, donors[:, None], axis=2)
    if labels is None:
        bounds = dict(
            zip(likelihood.declaration.constant_names, constants.swapaxes(0, 1), strict=True)
        )
        y = y if donors is None else np.take_along_axis(y, donors[:, None], axis=2)
        if levels is None:
            check_responses(declaration, y, bounds, partial(_cell, Y, donors))
        if event is not None:
            check_censoring(declaration.supports[0], y[:, 0], bounds, partial(_cell, Y, donors))
        if declaration.supports[0].kind == "classes":
            labels, codes = np.array(Y.names or range(Y.width)), y[0].argmax(axis=0)
            names = ("y",)
    if labels is not None:
        labels, y = one_hot(Y, labels, codes, counted[0], like and like.classes)
        columns = tuple(map(str, labels.tolist()))

    width = y.shape[1] if declaration.shape is Shape.ANY_LENGTH else declaration.width
    layout = Layout(
        names,
        columns,
        labels,
        width,
        vector=Y.vector,
        named=bool(Y.names),
        offset=offset is not None,
        per_row=tuple(given or ()),
        event=event is not None,
        missing=missing,
        levels=levels,
    )
    offset = read_offset(None if offset is None else offset.filled(0.0), n, q, width)
    present = None if donors is None else ~absent
    return Responses(family, likelihood, layout, y, offset, constants, unknown, present, enters)


def _cell(Y: Table, donors: Ints | None, j: int, row: int) -> str:
    """Name the cell of Y that a value was read from."""
    return Y.place(j).cell(row if donors is None else donors[j * len(donors) // Y.width, row])


def _names(Y: Table, q: int) -> tuple[Names, Names]:
    """Return the names of the q responses, and of Y's columns."""
    columns = Y.names or (("y",) if Y.width == 1 else tuple(f"y{j + 1}" for j in range(Y.width)))
    if q == Y.width:
        return columns, columns
    if q == 1 and not Y.names:
        return ("y",), columns
    each = Y.width // q
    return tuple(", ".join(columns[j : j + each]) for j in range(0, Y.width, each)), columns


def _start_cuts(
    likelihood: Family, levels: tuple[Any, ...], constants: Floats, unknown: tuple[int, ...]
) -> tuple[int, ...]:
    """Space the cuts from 0, with +inf past a response's levels. Returns the places to estimate.

    The first cut stays at 0, and the intercept does its work.
    """
    declaration = likelihood.declaration
    places = [declaration.constant_names.index(name) for name in declaration.cuts]
    for own, table in zip(levels, constants, strict=True):
        table[places] = np.inf
        table[places[: len(own) - 1]] = np.arange(len(own) - 1)[:, None]
    return tuple(place for place in unknown if place != places[0])


def _donors(absent: Bools, names: Names) -> Ints:
    """Return each row's own number, or where a response is absent that of its first row."""
    for r in np.flatnonzero(absent.all(axis=1)):
        raise DataError(f'the response "{names[r]}" is missing in every row')
    return np.where(absent, absent.argmin(axis=1)[:, None], np.arange(absent.shape[1]))
