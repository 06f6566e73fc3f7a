"""A model's terms on one table: the columns of X, their groups, and where each enters."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, filterfalse
from operator import countOf
from typing import Any

import numpy as np

from l20dsl.data.levels import refuse_identifier
from l20dsl.data.missing import refuse_missing
from l20dsl.data.sampling import Sampling
from l20dsl.data.tables import Table
from l20dsl.data.terms.codings import learn
from l20dsl.data.terms.columns import Recipes, products
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError
from l20dsl.language.model import Specification
from l20dsl.language.terms.factors import Factor
from l20dsl.language.terms.formulas import Term, factors_of, term_name
from l20dsl.language.terms.limits import MAX_DERIVED
from l20dsl.language.terms.predictors import Predictor, Terms, only_sparse

Margins = set[frozenset[Factor]]
_MOSTLY_DUMMIES = 20  # columns for each dense one, from which a sparse X is the cheaper


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """The kept columns, followed by the candidates.

    `labels` has each candidate column's term. `dense` has each predictor's kept columns.
    """

    kept: tuple[str, ...]
    candidates: tuple[str, ...]
    labels: tuple[str, ...]
    dense: dict[Predictor, tuple[str, ...]]
    recipes: Recipes

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all the columns."""
        return self.kept + self.candidates

    def enters(self, predictors: Sequence[Predictor]) -> Bools:
        """Return which kept columns, and last whether the candidates, enter each predictor."""
        own = [set(self.dense[predictor]) for predictor in predictors]
        return np.array(
            [
                [*(name in names for name in self.kept), predictor.sparse is not None]
                for names, predictor in zip(own, predictors, strict=True)
            ]
        )

    def values(self, table: Table, used: Bools) -> Any:
        """Return X. The table's own columns come in one call, and uncopied if they can.

        It is sparse if nearly all its columns are the dummies of factors.
        """
        names, derived = self.names, self.recipes.products
        if not derived:
            return table.block(table.positions(names))
        if len(names) >= _MOSTLY_DUMMIES * (1 + sum(not self._is_dummy(name) for name in names)):
            return _sparse(self.recipes.columns(names, table, used), table.n)
        plain = np.array([name not in derived for name in names])
        columns = np.empty((len(names), table.n))
        if plain.any():
            columns[plain] = table.block(table.positions(list(compress(names, plain)))).T
        values = self.recipes.columns(list(compress(names, ~plain)), table, used)
        for j, column in zip(np.flatnonzero(~plain), values, strict=True):
            columns[j] = column
        return columns.T

    def _is_dummy(self, name: str) -> bool:
        """Whether a column is zero outside one of a factor's many levels."""
        codings = (self.recipes.codings[f] for f, _ in self.recipes.products.get(name, ()))
        return any(len(coding.levels or ()) >= _MOSTLY_DUMMIES for coding in codings)


def _sparse(columns: Iterator[Floats], n: int) -> Any:
    from scipy.sparse import csc_array

    entries = [(rows := np.flatnonzero(column != 0), column[rows]) for column in columns]
    rows, values = map(np.concatenate, zip(*entries, strict=True))
    starts = np.cumsum([0, *(len(own) for own, _ in entries)])
    return csc_array((values, rows, starts), (n, len(entries)))


def _swept(table: Table, terms: Terms, taken: Collection[str]) -> Iterator[str]:
    """Return the columns that `rest` stands for among these terms."""
    if terms.rest is None:
        return iter(())
    left_out = {*taken, *terms.rest.excluded, *table.row_names}
    return filterfalse(left_out.__contains__, table.names)


def predictors_in(table: Table, model: Specification, taken: Collection[str]) -> Table:
    """Return the columns that a model's terms read. `rest` leaves out those `taken`."""
    names = set[str]().union(*(chain(t.variables, _swept(table, t, taken)) for t in model.terms))
    return table.take(np.sort(table.positions(sorted(names))))


def model_matrix(
    model: Specification,
    table: Table,
    taken: Collection[str],
    sampling: Sampling | None = None,
    intercept: bool = True,
) -> ModelMatrix:
    """Return the columns that a model's terms expand to. `rest` leaves out those `taken`."""
    return _Planner(model, table, taken, sampling or Sampling.read(table.n), intercept).plan()


@dataclass(eq=False)
class _Planner:
    """Python's work is done for each derived column, and not for each plain one."""

    model: Specification
    table: Table
    taken: Collection[str]
    sampling: Sampling
    intercept: bool

    def __post_init__(self) -> None:
        self.recipes, self.used = Recipes(), self.sampling.mass > 0
        self.not_numeric = {self.table.names[j] for j in np.flatnonzero(~self.table.numeric)}

    def plan(self) -> ModelMatrix:
        predictors = self.model.predictors
        dense, margins = {}, {}
        for predictor in predictors:
            terms = self._resolve(predictor.dense)
            margins[predictor] = self._margins(terms, {frozenset()} if self.intercept else set())
            dense[predictor] = self._columns(terms, margins[predictor], always_in=True)[0]

        candidates: tuple[str, ...] = ()
        labels: tuple[str, ...] = ()
        if sparse := only_sparse(predictors):
            users = [predictor for predictor in predictors if predictor.sparse]
            everywhere = set.intersection(*({*map(_key, self._resolve(p.dense))} for p in users))
            terms = self._resolve(sparse)
            known = self._margins(terms, set.intersection(*(margins[p] for p in users)), everywhere)
            if everywhere:
                terms = [term for term in terms if _key(term) not in everywhere]
            candidates, labels = self._columns(terms, known, always_in=False)

        kept = dict.fromkeys(chain(*dense.values()))
        # A column that is a candidate in one predictor and always in another is needed twice.
        twins = {name: self._twin(name) for name in (kept.keys() & candidates if kept else ())}
        dense = {p: tuple(twins.get(name, name) for name in own) for p, own in dense.items()}
        names = tuple(twins.get(name, name) for name in kept)
        return ModelMatrix(names, candidates, labels, dense, self.recipes)

    def _resolve(self, terms: Terms) -> Sequence[Term]:
        if terms.rest is None:
            return terms.named
        others = list(_swept(self.table, terms, self.taken))
        for name in sorted(self.not_numeric.intersection(others) if self.not_numeric else ()):
            levels = self._learn(Factor.of_column(name))
            if levels and self.table[name].categories is None:
                refuse_identifier(name, len(levels), int(self.used.sum()))
        return [*terms.named, *others]

    def _margins(self, terms: Sequence[Term], known: Margins, more: Collection = ()) -> Margins:
        """Return `known`, with each term that an interaction here extends by one factor."""
        if _all_plain(terms):
            return known
        interactions = [t for t in terms if type(t) is tuple and len(t) > 1]
        present = {*map(_key, terms), *more}
        smaller = (frozenset(term) - {factor} for term in interactions for factor in term)
        return known | {margin for margin in smaller if _key(tuple(margin)) in present}

    def _columns(
        self, terms: Sequence[Term], margins: Margins, always_in: bool
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the terms' columns, and the name of each one's term."""
        if _all_plain(terms) and not (self.not_numeric and self.not_numeric.intersection(terms)):
            return (plain := tuple(terms)), plain  # type: ignore[return-value]
        columns: dict[str, str] = {}
        for term in terms:
            if isinstance(term, str) and term not in self.not_numeric:
                columns[term] = term
                continue
            factors = factors_of(term)
            discrete = [self._learn(factor) is not None for factor in factors]
            made = products(factors, self.recipes.codings, margins)
            self._record(made)
            columns |= dict.fromkeys(made, term_name(term))
            if always_in and all(discrete):
                margins.add(frozenset())  # these columns span the constant
        return tuple(columns), tuple(columns.values())

    def _learn(self, factor: Factor) -> tuple[str, ...] | None:
        """Learn a factor's coding once, and return its levels."""
        codings = self.recipes.codings
        if factor not in codings:
            gaps = (self.table[name].missing & self.used for name in factor.expression.variables)
            if self.table.fills is None and any(rows.any() for rows in gaps):
                refuse_missing(predictors_in(self.table, self.model, self.taken))
            codings[factor] = learn(factor, self.table, self.sampling)
        return codings[factor].levels

    def _record(self, made: dict[str, Any]) -> None:
        for name, product in made.items():
            if name in self.table and product[0][0].column != name:
                raise DataError(f'"{name}" is both a column of the data and a term; rename it')
        self.recipes.products.update(made)
        if len(self.recipes.products) > MAX_DERIVED:
            raise DataError(f"the terms expand to more than {MAX_DERIVED} columns")

    def _twin(self, name: str) -> str:
        twin, recipes = f"{name} (dense)", self.recipes
        if name not in recipes.products:
            self._learn(Factor.of_column(name))
        recipes.products[twin] = recipes.products.get(name, ((Factor.of_column(name), 0),))
        return twin


def _all_plain(terms: Sequence[Term]) -> bool:
    return countOf(map(type, terms), str) == len(terms)


def _key(term: Term) -> str | frozenset[Factor]:
    """Return what identifies a term, whatever the order of its factors."""
    if isinstance(term, str):
        return term
    return term[0].column if len(term) == 1 and term[0].column is not None else frozenset(term)
