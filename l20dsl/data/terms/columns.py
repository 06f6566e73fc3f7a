"""The design matrix's columns: which ones a term expands to, and their values on any table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from l20dsl.data.cells import Place
from l20dsl.data.missing import ONLY_FILL, refuse_missing
from l20dsl.data.tables import Table
from l20dsl.data.terms.codings import Coding, require_finite
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import Factor
from l20dsl.language.terms.limits import MAX_TERM_WIDTH

Product = tuple[tuple[Factor, int], ...]
"""A derived column: the product of one column from each of some factors' bases."""


@dataclass(frozen=True)
class Recipes:
    """How to make each column from a table. One that is not in `products` is the table's own.

    `fills` has the training mean of each variable, if missing cells are filled.
    """

    products: dict[str, Product] = field(default_factory=dict)
    codings: dict[Factor, Coding] = field(default_factory=dict)
    fills: dict[str, float] | None = None

    def variables(self, names: Collection[str]) -> list[str]:
        """Return the table's columns that these are made from."""
        sources = (
            [v for factor, _ in self.products[name] for v in factor.expression.variables]
            if name in self.products
            else [name]
            for name in names
        )
        return list(dict.fromkeys(itertools.chain.from_iterable(sources)))

    def only(self, names: Collection[str]) -> Recipes:
        """Return the recipes of these columns alone."""
        products = {name: self.products[name] for name in names if name in self.products}
        factors = (factor for product in products.values() for factor, _ in product)
        fills = self.fills and {name: self.fills.get(name, 0.0) for name in self.variables(names)}
        return Recipes(products, {factor: self.codings[factor] for factor in factors}, fills)

    def evaluate(self, names: Sequence[str], table: Table, gaps: bool = False) -> dict[str, Floats]:
        """Return these columns on new data, reading no more of it than they need.

        If there may be `gaps`, they are NaN in each row that has a missing cell and no fill for it.
        """
        part, lacking = table.select(self.variables(names)), np.zeros(table.n, bool)
        if self.fills is not None:
            part = part.filled(np.array([self.fills.get(name, 0.0) for name in part.names]))
        elif gaps:
            lacking[part.missing[0]] = True
        else:
            refuse_missing(part, advice=ONLY_FILL)
        return {
            name: require_finite(np.where(lacking, np.nan, x), Place(table.label, name), lacking)
            for name, x in zip(names, self.columns(names, part, ~lacking), strict=True)
        }

    def columns(
        self, names: Sequence[str], table: Table, used: Bools | bool = True
    ) -> Iterator[Floats]:
        """Yield these columns. Rows that are not in use may have new levels and missing cells."""
        bases = {f: coding.basis(table, used) for f, coding in self.only(names).codings.items()}
        plain = [name for name in names if name not in self.products]
        own = iter(table.block(table.positions(plain)).T if plain else ())
        for name in names:
            if name not in self.products:
                yield np.array(next(own), np.float64)
                continue
            parts = [bases[factor][i] for factor, i in self.products[name]]
            with np.errstate(over="ignore", invalid="ignore"):
                product = np.prod(parts, axis=0, dtype=np.float64)
            yield product


def products(
    term: Sequence[Factor],
    codings: Mapping[Factor, Coding],
    margins: Collection[frozenset[Factor]],
) -> dict[str, Product]:
    """Return a term's columns by name, in treatment coding.

    As in R, a factor loses its baseline if the term without that factor is among `margins`, the
    other terms. The empty margin stands for the intercept.
    """
    whole = frozenset(term)
    labels = [codings[factor].labels for factor in term]
    discrete = [codings[factor].levels is not None for factor in term]
    ranges = [
        range(int(is_discrete and whole - {factor} in margins), len(names))
        for factor, names, is_discrete in zip(term, labels, discrete, strict=True)
    ]
    if (width := math.prod(map(len, ranges))) > MAX_TERM_WIDTH:
        name = ":".join(factor.name for factor in term)
        raise DataError(f"{name} expands to {width} columns, over the limit of {MAX_TERM_WIDTH}")
    cells = list(itertools.product(*ranges))
    if cells and all(discrete) and not any(cells[0]) and frozenset() in margins:
        del cells[0]  # with every cell present, they would sum to the intercept
    return {
        ":".join(names[i] for names, i in zip(labels, at, strict=True)): tuple(
            zip(term, at, strict=True)
        )
        for at in cells
    }
