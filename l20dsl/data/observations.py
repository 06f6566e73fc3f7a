"""A family at a predictor, and the responses that are observed from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from l20dsl.data.tables import Table
from l20dsl.data.terms.levels import find_levels, match_levels, refuse_false_factor
from l20dsl.data.terms.predictors import Predictor, column_names
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.language.supports import binary

Outcomes = Mapping[str, tuple[str, ...]]
"""For each yes-or-no response that came as text, the labels of 0 and of 1."""


@dataclass(frozen=True)
class Conditional:
    """A family whose η is given by predictors: one for all of it, or one for each component."""

    family: Family
    predictors: tuple[Predictor, ...]

    @classmethod
    def of(cls, family: Family, given: Sequence[Any]) -> Conditional:
        """Validate the arguments of a call of a family. With none, η is the intercept."""
        if len(given) == 1 and isinstance(given[0], list | tuple):
            given = given[0]
        predictors = tuple(Predictor() + entry for entry in given) or (Predictor(),)
        declaration = family.declaration
        m = len(declaration.T)
        if declaration.shape is not Shape.ANY_LENGTH and len(predictors) not in (1, m):
            each = f", or one for each of its {m} components" if m > 1 else ""
            raise DeclarationError(
                f"{family.name} takes one predictor{each}, not {len(predictors)}"
            )
        return cls(family, predictors)

    def observe(self, responses: str | Iterable[str]) -> Observation:
        """Name the column, or the list of columns, that follows this distribution."""
        names = column_names(responses, "observe")
        each = len(self.family.declaration.supports)
        if not names or len(names) % each:
            raise DeclarationError(
                f"{self.family.name} observes {each} column(s) for each response, not {len(names)}"
            )
        return Observation(self.family, self.predictors, names)


@dataclass(frozen=True)
class Observation:
    """Columns that follow a family at a predictor. Make one with `family(...).observe(...)`."""

    family: Family
    predictors: tuple[Predictor, ...]
    columns: tuple[str, ...]

    @cached_property
    def responses(self) -> list[tuple[str, ...]]:
        """The columns of each response. A composition, say, is one response of several columns."""
        declaration, columns = self.family.declaration, self.columns
        each = len(columns) if declaration.shape is Shape.ANY_LENGTH else len(declaration.supports)
        return [columns[j : j + each] for j in range(0, len(columns), each)]

    @property
    def labelled(self) -> bool:
        """Whether the response is one column of class labels."""
        return self.family.declaration.supports[0].kind == "classes" and len(self.columns) == 1

    @property
    def yes_or_no(self) -> list[str]:
        """The columns whose support is `binary`."""
        supports = cycle(self.family.declaration.supports)
        return [name for name in self.columns if next(supports) == binary]

    @property
    def per_row(self) -> dict[str, str]:
        """The column that holds each constant that has a value for each row."""
        return {name: v for name, v in self.family.fixed.items() if isinstance(v, str)}

    @property
    def variables(self) -> set[str]:
        """The columns that it names outside the sparse term, the responses apart."""
        names = set(self.per_row.values())
        for predictor in self.predictors:
            names.update(predictor.dense.variables, *(e.variables for e in predictor.offsets))
        return names

    def check_width(self, m: int) -> None:
        """Raise unless the predictors suit an η of m components."""
        if len(self.predictors) not in (1, m):
            raise DataError(
                f"{', '.join(self.columns)} has {m} components, "
                f"but {self.family.name} was given {len(self.predictors)} predictors"
            )

    def offset(self, table: Table) -> Floats | None:
        """Return the offset, with a column for all of η or for each of its columns, if any."""
        if not any(predictor.offsets for predictor in self.predictors):
            return None
        parts = [
            sum((e.evaluate(table) for e in predictor.offsets), np.zeros(table.n))
            for predictor in self.predictors
        ]
        return np.column_stack(parts * len(self.responses) if len(parts) > 1 else parts)

    def constants(self, table: Table) -> dict[str, Floats]:
        """Return the constants that have a value for each row."""
        return {name: table.numbers(column) for name, column in self.per_row.items()}

    def outcomes(self, table: Table, used: Bools) -> dict[str, tuple[str, ...]]:
        """Return the two labels of each yes-or-no response that is text. The later one is 1."""
        found = {}
        for name in self.yes_or_no:
            if not table.holds_numbers(name):
                refuse_false_factor(table, name)
                levels = found[name] = find_levels(table, name, used)
                if len(levels) != 2:
                    raise DataError(
                        f'{self.family.name} needs two levels in "{name}", but it has '
                        f"{len(levels)}: {', '.join(levels[:10])}"
                    )
        return found

    def read(self, table: Table, outcomes: Outcomes, used: Bools | None) -> dict[str, Any]:
        """Return the responses' columns: class labels as they are, and all else as numbers."""
        if self.labelled:
            return {self.columns[0]: table.classes(self.columns[0])}
        return {
            name: match_levels(table, name, outcomes[name], used).clip(min=0)
            if name in outcomes
            else table.numbers(name)
            for name in self.columns
        }
