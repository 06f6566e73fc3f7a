"""The design matrix's columns: which ones a term expands to, and their values on any table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from l20dsl.data.tables import Table, require_finite
from l20dsl.data.terms.codings import Coding
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import Factor
from l20dsl.language.terms.limits import MAX_TERM_WIDTH

Product = tuple[tuple[Factor, int], ...]
"""A derived column: the product of one column from each of some factors' bases."""


@dataclass(frozen=True)
class Recipes:
    """How to make each column from a table. One that is not in `products` is the table's own."""

    products: dict[str, Product] = field(default_factory=dict)
    codings: dict[Factor, Coding] = field(default_factory=dict)

    def only(self, names: Collection[str]) -> Recipes:
        """Return the recipes of these columns alone."""
        products = {name: self.products[name] for name in names if name in self.products}
        factors = (factor for product in products.values() for factor, _ in product)
        return Recipes(products, {factor: self.codings[factor] for factor in factors})

    def evaluate(
        self, names: Sequence[str], table: Table, used: Bools | None = None
    ) -> dict[str, Floats]:
        """Return these columns, reading no more of the table than they need."""
        bases = {f: coding.basis(table, used) for f, coding in self.only(names).codings.items()}

        def column(name: str) -> Floats:
            if name not in self.products:
                return table.numbers(name)
            parts = [bases[factor][i] for factor, i in self.products[name]]
            with np.errstate(over="ignore", invalid="ignore"):
                return require_finite(np.prod(parts, axis=0, dtype=np.float64), name)

        return {name: column(name) for name in names}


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
