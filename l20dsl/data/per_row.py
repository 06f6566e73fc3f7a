"""Weights, clusters, offsets and constants: the values that go with each observation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from l20dsl.data.containers import as_table
from l20dsl.data.missing import refuse_missing
from l20dsl.data.tables import Table
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.family import Family


def per_row(values: Any, label: str, n: int) -> Table:
    """Return the table of an option that has a value, or a row of them, for each of n rows."""
    if label == "clusters" and isinstance(values, list):  # a tuple is one label, and not a row
        values = np.fromiter(values, object)
    table = as_table(values, label)
    if table.n != n:
        shape = (table.n,) if table.vector else (table.n, table.width)
        raise DataError(f"{label} has shape {shape}, but X has {n} rows")
    unnamed = table is not values and table.width == 1
    return replace(table, names=(), vector=True) if unnamed else table


def refuse_cells(wrong: Bools, values: Floats, table: Table, cause: str) -> None:
    """Raise if any of a table's values, (columns, n), is wrong, and name the first."""
    if wrong.any():
        row, j = np.argwhere(wrong.T)[0]
        raise DataError(f"{table.place(j).cell(row)} = {values[j, row]:g} {cause}")


def _finite(table: Table, gaps: bool = False) -> Floats:
    """Return a copy of the columns as rows. Only with `gaps` may one be missing, as NaN."""
    values = np.array(table.block().T, np.float64)
    if not gaps and np.isnan(values).any():
        refuse_missing(table, advice="")
    refuse_cells(np.isinf(values), values, table, "is not finite")
    return values


def _one_column(values: Any, label: str, n: int) -> Table:
    table = per_row(values, label, n)
    if table.width != 1:
        raise DataError(f"{label} has shape {(n, table.width)}, but a row has one value")
    return table


def read_weights(weights: Any, n: int, what: str = "weights") -> Floats:
    """Return a weight or a number of repeats for each row, (n,)."""
    if weights is None:
        return np.ones(n)
    values = _finite(table := _one_column(weights, what, n))
    refuse_cells(values < 0, values, table, "is negative")
    if not values.any():
        raise DataError(f"the {what} are all zero, so the weight of every row is zero")
    return values[0]


def read_clusters(clusters: Any, n: int) -> Ints | None:
    """Return the number of each row's cluster, (n,), in order of first appearance, or None."""
    if clusters is None:
        return None
    table = _one_column(clusters, "clusters", n)
    if table.fills is None:
        refuse_missing(table)
    labels = table.column(0).labels[1]
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[codes]


def read_offset(offset: Any, n: int, q: int, m: int) -> Floats:
    """Return an offset, given for all of η or for each of its q·m columns, as `Block` takes it."""
    if offset is None:
        return np.empty((1, m, 0))
    values = _finite(per_row(offset, "offset", n))
    if len(values) not in (1, q * m):
        raise DataError(f"offset has {len(values)} columns, but the linear predictor has {q * m}")
    return np.ascontiguousarray(
        values.reshape(q, m, n) if len(values) > 1 else values.repeat(m, 0)[None]
    )


def constant_tables(constants: Any, n: int) -> dict[str, Table]:
    """Return the table of each constant that has a value for each row."""
    if constants is not None and not isinstance(constants, Mapping):
        raise DataError('constants must be a dict, such as {"trials": counts}')
    return {
        name: per_row(np.full(n, given) if np.isscalar(given) else given, str(name), n)
        for name, given in (constants or {}).items()
    }


def read_constants(
    family: Family, values: Any, n: int, q: int, known: Mapping[str, Any], gaps: bool = False
) -> tuple[Floats, tuple[int, ...]]:
    """Return the constants as a kernel takes them, (q, c, n or 1), and the places left to estimate.

    `values` has those with a value per observation, and `known` those with one per response.
    Those to estimate are NaN, and so are missing ones if there may be `gaps`.
    """
    declaration, tables = family.declaration, constant_tables(values, n)
    for name in tables:
        if name not in declaration.constant_names:
            has = ", ".join(declaration.constant_names) or "none"
            raise DataError(f"constants: {family.name} has no constant {name!r}; it has {has}")
        if not isinstance(known.get(name, ""), str):
            raise DataError(f"constants: {name} already has a value")
    constants, unknown = np.full((q, len(declaration.constants), n if tables else 1), np.nan), []
    for place, (name, support) in enumerate(declaration.constants):
        if name in tables:
            array = _finite(tables[name], gaps)
            outside = ~(support.contains(array) | np.isnan(array))
            refuse_cells(outside, array, tables[name], f"is outside {support.describe()}")
        elif not isinstance(known.get(name, ""), str):
            array = np.array(known[name], np.float64).reshape(-1, 1)
        elif name in known or name in declaration.required:
            raise DataError(
                f"{family.name} needs {name}: fix it with .given({name}=number), "
                f'or pass constants={{"{name}": values}} with a value for each row'
            )
        else:
            unknown.append(place)
            continue
        if len(array) not in (1, q):
            raise DataError(f"{name} has values for {len(array)} responses, but there are {q}")
        constants[:, place] = array
    return constants, tuple(unknown)
