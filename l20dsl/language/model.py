"""A model as a value: families at predictors, and the columns that are observed from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import binary
from l20dsl.language.terms.formulas import expand, factors_of
from l20dsl.language.terms.predictors import Predictor, Terms, column_names, only_sparse


class Declared(Protocol):
    """What a model needs of a `Family`, which belongs to a later stage."""

    @property
    def name(self) -> str: ...

    @property
    def declaration(self) -> Declaration: ...

    @property
    def fixed(self) -> Mapping[str, Any]: ...

    def sized(self, *, columns: int) -> Any: ...

    def to_dict(self) -> dict[str, Any]: ...


F = TypeVar("F", bound=Declared)

PER_ROW = ("weights", "repeats", "clusters")
"""The options that have a value for each row, and so may name a column."""
POLICIES = ("error", "drop", "fill")
"""What `missing` may be."""


@dataclass(frozen=True)
class Conditional(Generic[F]):
    """A family whose η is given by predictors: one for all of it, or one for each component."""

    family: F
    predictors: tuple[Predictor, ...]

    @classmethod
    def of(cls, family: F, given: Sequence[Any], named: Mapping[int, Any] | None = None) -> Self:
        """Validate the arguments of a call of a family. With none, η is the intercept.

        `named` has the predictors of some components of η, and those `given` serve the others.
        """
        if len(given) == 1 and isinstance(given[0], list | tuple):
            given = given[0]
        predictors = tuple(Predictor() + entry for entry in given) or (Predictor(),)
        declaration, named = family.declaration, named or {}
        width = declaration.width
        m = width - len(named)
        wrong = len(predictors) not in (1, m) or (given and not m)
        if wrong and declaration.shape is not Shape.ANY_LENGTH:
            each = f", or one for each of its {m} components" if m > 1 else ""
            takes = f"one predictor{each}" if m else "no predictor beside those named"
            raise DeclarationError(f"{family.name} takes {takes}, not {len(predictors)}")
        if named:
            others = cycle(predictors)
            predictors = tuple(
                Predictor() + named[a] if a in named else next(others) for a in range(width)
            )
        return cls(family, predictors)

    def observe(
        self, responses: str | Iterable[str], *, event: str | Iterable[str] | None = None
    ) -> Observation[F]:
        """Name the column, or the list of columns, that follows this distribution.

        `event` names a column that is 0 where the response is right-censored and otherwise 1, or
        one such column for each response.
        """
        names = column_names(responses, "observe")
        family = self.family.sized(columns=len(names)) if names else self.family
        each = len(family.declaration.supports)
        if not names or len(names) % each:
            raise DeclarationError(
                f"{self.family.name} observes {each} column(s) for each response, not {len(names)}"
            )
        events = () if event is None else column_names(event, "event")
        if event is not None and len(events) not in (1, len(names)):
            raise DeclarationError(
                f"event names one column, or one for each of {len(names)} responses, "
                f"not {len(events)}"
            )
        return Observation(family, self.predictors, names, events)


@dataclass(frozen=True)
class Observation(Generic[F]):
    """Columns that follow a family at a predictor. Make one with `family(...).observe(...)`."""

    family: F
    predictors: tuple[Predictor, ...]
    columns: tuple[str, ...]
    events: tuple[str, ...] = ()

    @cached_property
    def responses(self) -> list[tuple[str, ...]]:
        """The columns of each response. A composition, say, is one response of several columns."""
        declaration, columns = self.family.declaration, self.columns
        each = len(columns) if declaration.shape is Shape.ANY_LENGTH else len(declaration.supports)
        return [columns[j : j + each] for j in range(0, len(columns), each)]

    def part(self, r: int) -> Observation[F]:
        """Return the observation of response r alone."""
        events = self.events[r : r + 1] if len(self.events) > 1 else self.events
        return Observation(self.family, self.predictors, self.responses[r], events)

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
        names = {*self.per_row.values(), *self.events}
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

    def by_column(self, draws: Any) -> dict[str, Any]:
        """Name the draws of one response, (n,) or (n, columns). One-hot columns come as labels."""
        if self.labelled:
            return {self.columns[0]: draws}
        if draws.dtype.kind == "U":
            return {name: (draws == name).astype(np.float64) for name in self.columns}
        return dict(zip(self.columns, draws.reshape(len(draws), -1).T, strict=True))


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Specification:
    """Observations that share one `sparse` term. `Model` adds the methods that fit them."""

    observations: tuple[Observation, ...]
    options: tuple[tuple[str, str], ...]

    def __init__(self, *observations: Observation, **options: str) -> None:
        for name, value in options.items():
            if name not in (*PER_ROW, "missing"):
                raise DeclarationError(
                    f"a model holds {', '.join(PER_ROW)} and missing; give {name} to its fit"
                )
            if not isinstance(value, str) or (name == "missing" and value not in POLICIES):
                wanted = "a column's name" if name in PER_ROW else f"one of {', '.join(POLICIES)}"
                raise DeclarationError(f"a model's {name} is {wanted}, not {value!r:.60}")
        for entry in observations or [None]:
            if not isinstance(entry, Observation):
                fault = (
                    "it lacks .observe" if isinstance(entry, Conditional) else f"got {entry!r:.60}"
                )
                raise DeclarationError(
                    f'a model is made of observations, such as family(terms).observe("y"); {fault}'
                )
        vars(self).update(observations=observations, options=tuple(sorted(options.items())))
        name, count = Counter(self.responses).most_common(1)[0]
        if count > 1:
            raise DeclarationError(f'"{name}" is observed twice')
        for observation in observations:
            candidates = only_sparse(observation.predictors) or Terms()
            for name in observation.columns:
                if name in observation.variables or name in candidates.variables:
                    raise DeclarationError(f'"{name}" is both a response and its own predictor')
        only_sparse(self.predictors)

    @classmethod
    def of(cls, other: Specification) -> Self:
        """Return the same observations and options, as this class."""
        return cls(*other.observations, **dict(other.options))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Specification) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.observations)

    @property
    def responses(self) -> tuple[str, ...]:
        """The observed columns."""
        return tuple(name for observation in self.observations for name in observation.columns)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        """Every observation's predictors."""
        return tuple(p for observation in self.observations for p in observation.predictors)

    @property
    def sparse(self) -> Terms | None:
        """The candidates, if there are any."""
        return only_sparse(self.predictors)

    @property
    def variables(self) -> set[str]:
        """The columns that the model names, and that `rest` therefore leaves out."""
        named = (observation.variables for observation in self.observations)
        options = (column for name, column in self.options if name in PER_ROW)
        return set(self.responses).union(*named, options, (self.sparse or Terms()).variables)

    @property
    def terms(self) -> list[Terms]:
        """The dense terms of each predictor, and the candidates."""
        return [*(p.dense for p in self.predictors), self.sparse or Terms()]

    @property
    def excluded(self) -> list[str]:
        """The columns that some `rest` is without."""
        return [name for terms in self.terms if terms.rest for name in terms.rest.excluded]

    @property
    def labels(self) -> set[str]:
        """The columns that it reads as labels, whatever they hold."""
        formulas = (formula for terms in self.terms for formula in terms.formulas)
        factors = {f for formula in formulas for term in expand(formula) for f in factors_of(term)}
        return {
            *(str(f.expression.column) for f in factors if f.transform == "C"),
            *(name for f in factors for name, _ in f.expression.level_tests),
            *(o.columns[0] for o in self.observations if o.labelled),
            *(column for name, column in self.options if name == "clusters"),
        }
