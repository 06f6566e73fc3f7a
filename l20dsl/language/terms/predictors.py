"""The parts of a linear predictor: `sparse`, `dense`, `offset` and `rest`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.terms.expressions import Expression, Masked, quoted
from l20dsl.language.terms.formulas import Term, expand

_SHOWN = 6


def column_names(given: Any, what: str) -> tuple[str, ...]:
    """Return one name, or a collection of them, as a tuple. A whole number names a column too."""
    if isinstance(given, str):
        return (given,)
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        names = given.tolist() if hasattr(given, "tolist") else list(given)
        if all(issubclass(kind, str) or kind is int for kind in set(map(type, names))):
            return tuple(map(str, names))
    raise DeclarationError(f"{what} takes names of columns, not {given!r:.60}")


@dataclass(frozen=True, repr=False)
class Rest:
    """Every column that the model does not name elsewhere, less those `excluded`."""

    excluded: tuple[str, ...] = ()

    def without(self, *names: str | Iterable[str]) -> Rest:
        """Leave out these columns too, such as ids."""
        more = chain.from_iterable(column_names(entry, "without") for entry in names)
        return Rest(tuple(dict.fromkeys((*self.excluded, *more))))

    def __repr__(self) -> str:
        return f"rest.without({', '.join(map(repr, self.excluded))})" if self.excluded else "rest"


rest = Rest()
"""Every column that the model does not name elsewhere. `rest.without("id")` leaves some out."""


@dataclass(frozen=True)
class Terms:
    """Terms as they were stated: literal names, formulas, and perhaps the rest."""

    columns: tuple[str, ...] = ()
    formulas: tuple[str, ...] = ()
    rest: Rest | None = None

    @cached_property
    def named(self) -> tuple[Term, ...]:
        """The terms, apart from the rest."""
        if not self.formulas:
            return self.columns
        terms = chain(self.columns, *map(expand, self.formulas))
        return tuple({t if isinstance(t, str) else frozenset(t): t for t in terms}.values())

    @cached_property
    def variables(self) -> frozenset[str]:
        """The columns that the named terms read."""
        names = set(self.columns)
        for term in chain(*map(expand, self.formulas)):
            if isinstance(term, str):
                names.add(term)
            else:
                names.update(*(factor.expression.variables for factor in term))
        return frozenset(names)

    def __bool__(self) -> bool:
        return bool(self.named or self.rest)

    def __add__(self, other: Terms) -> Terms:
        if self.rest and other.rest and self.rest != other.rest:
            raise DeclarationError(f"{self.rest!r} and {other.rest!r} cannot be added")
        return Terms(
            tuple(dict.fromkeys(self.columns + other.columns)),
            tuple(dict.fromkeys(self.formulas + other.formulas)),
            self.rest or other.rest,
        )

    def __str__(self) -> str:
        names = [quoted(name) for name in self.columns[:_SHOWN]]
        if len(self.columns) > _SHOWN:
            names.append(f"... {len(self.columns) - _SHOWN} more")
        return " + ".join([*names, *self.formulas, *([repr(self.rest)] if self.rest else [])])


@dataclass(frozen=True, repr=False)
class Predictor:
    """A linear predictor: an intercept plus sparse terms, dense terms and offsets.

    Make one by adding up the results of `sparse`, `dense` and `offset`.
    """

    sparse: Terms | None = None
    dense: Terms = Terms()
    offsets: tuple[Expression, ...] = ()

    def __add__(self, other: Predictor) -> Predictor:
        if not isinstance(other, Predictor):
            raise DeclarationError(
                f"a predictor adds up sparse(...), dense(...) and offset(...), not {other!r:.60}"
            )
        return Predictor(
            only_sparse([self, other]), self.dense + other.dense, self.offsets + other.offsets
        )

    __radd__ = __add__

    def __repr__(self) -> str:
        parts = [] if self.sparse is None else [f"sparse({self.sparse})"]
        parts += [f"dense({self.dense})"] if self.dense else []
        return " + ".join(parts + [f"offset({e.text})" for e in self.offsets]) or "dense(1)"


def only_sparse(predictors: Iterable[Predictor]) -> Terms | None:
    """Return the one sparse term that these predictors use, if they use any."""
    found = [predictor.sparse for predictor in predictors if predictor.sparse is not None]
    for other in found[1:]:
        if other != found[0]:
            raise DeclarationError(
                f"a model has at most one sparse term, but this has sparse({found[0]}) and "
                f"sparse({other}); put all the candidates in one, and use it wherever it applies"
            )
    return found[0] if found else None


def sparse(*terms: str | Iterable[str] | Rest) -> Predictor:
    """Candidates, of which a fit selects a few for all the responses that use this term.

    Each argument is `l20.rest`, a list of literal names, or a formula such as
    "a + C(b) + bs(c, df=4)". The columns of a factor, spline or interaction enter together.
    """
    candidates = _terms(terms, "sparse")
    if not candidates:
        raise DeclarationError("sparse needs at least one term")
    return Predictor(sparse=candidates)


def dense(*terms: str | Iterable[str] | Rest) -> Predictor:
    """Terms that are always in, and never counted. The arguments are those of `sparse`."""
    return Predictor(dense=_terms(terms, "dense"))


def offset(expression: str | Iterable[str]) -> Predictor:
    """A known part of η: arithmetic on columns, such as "log(depth)", or a list of names to add."""
    if isinstance(expression, str):
        masked = Masked(expression)
        return Predictor(offsets=(Expression.within(masked, masked.text),))
    return Predictor(offsets=tuple(map(Expression.of_column, column_names(expression, "offset"))))


def _terms(sources: Iterable[Any], what: str) -> Terms:
    total = Terms()
    for source in sources:
        if isinstance(source, Rest):
            total += Terms(rest=source)
        elif isinstance(source, str):
            total += Terms(formulas=(source.strip(),) if expand(source.strip()) else ())
        else:
            total += Terms(column_names(source, what))
    return total
