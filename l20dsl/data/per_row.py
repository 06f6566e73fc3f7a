"""Weights, offsets and constants: the values that go with each observation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.constants import from_line
from l20dsl.engine.problem import Unknown
from l20dsl.errors import DataError
from l20dsl.family import Family


def filled(shape: Any, value: float) -> Any:
    """`np.full`, whose wrapper is a noticeable part of a small fit."""
    array = np.empty(shape, type(value))
    array.fill(value)
    return array


def _finite(values: Any, what: str, n: int) -> Floats:
    """Return a vector or matrix of n finite rows, as a copy."""
    try:
        array = np.ma.filled(np.ma.array(values, dtype=np.float64, copy=True), np.nan)
    except (TypeError, ValueError):
        raise DataError(f"{what} must hold numbers") from None
    if array.ndim not in (1, 2) or len(array) != n:
        raise DataError(f"{what} has shape {array.shape}, but X has {n} rows")
    _refuse(~np.isfinite(array), array, what, "is missing or not finite")
    return array


def _refuse(wrong: Any, array: Floats, what: str, cause: str) -> None:
    if wrong.any():
        place = np.argwhere(wrong)[0]
        raise DataError(f"{what}{place.tolist()} = {array[tuple(place)]:g} {cause}")


def read_weights(weights: Any, n: int, what: str = "weights") -> Floats:
    """Return a weight or a number of repeats for each row, (n,)."""
    if weights is None:
        return np.ones(n)
    array = _finite(weights, what, n)
    if array.size != n:
        raise DataError(f"{what} has shape {array.shape}, but a row has one value")
    array = array.ravel()
    _refuse(array < 0, array, what, "is negative")
    if not array.any():
        raise DataError(f"the {what} are all zero")
    return array


def read_clusters(clusters: Any, n: int) -> Ints | None:
    """Return the number of each row's cluster, (n,), or None if there are no clusters."""
    if clusters is None:
        return None
    labels = np.asarray(clusters)
    if labels.shape != (n,):
        raise DataError(f"clusters has shape {labels.shape}, but X has {n} rows")
    return np.unique(labels, return_inverse=True)[1]


def read_offset(offset: Any, n: int, q: int, m: int) -> Floats:
    """Return an offset, given for all of η or for each of its q·m columns, as `Block` takes it."""
    if offset is None:
        return np.empty((1, m, 0))
    array = _finite(offset, "offset", n).reshape(n, -1).T
    if len(array) not in (1, q * m):
        raise DataError(f"offset has {len(array)} columns, but the linear predictor has {q * m}")
    return np.ascontiguousarray(
        array.reshape(q, m, n) if len(array) > 1 else array.repeat(m, 0)[None]
    )


def read_constants(
    family: Family, values: Mapping[str, Any] | None, n: int, q: int, known: Mapping[str, Any]
) -> tuple[Floats, tuple[Unknown, ...]]:
    """Return the constants as a kernel takes them, (q, c, n or 1), and those left to estimate.

    `values` has those with a value per observation, and `known` those with one per response.
    """
    declaration, values = family.declaration, values or {}
    if values and not isinstance(values, Mapping):
        raise DataError('constants must be a dict, such as {"trials": counts}')
    for name in values:
        if name not in declaration.constant_names:
            has = ", ".join(declaration.constant_names) or "none"
            raise DataError(f"constants: {family.name} has no constant {name!r}; it has {has}")
        if not isinstance(known.get(name, ""), str):
            raise DataError(f"constants: {name} already has a value")
    table, unknown = np.empty((q, len(declaration.constants), n if values else 1)), []
    for place, (name, support) in enumerate(declaration.constants):
        if name in values:
            given = values[name]
            array = _finite(np.full(n, given) if np.isscalar(given) else given, name, n)
            _refuse(~support.contains(array), array, name, f"is outside {support.describe()}")
            array = array.reshape(n, -1).T
        elif isinstance(known.get(name), float):
            table[:, place] = known[name]
            continue
        elif not isinstance(known.get(name, ""), str):
            array = np.array(known[name], np.float64).reshape(-1, 1)
        elif name in known or name in declaration.required:
            raise DataError(
                f"{family.name} needs {name}: fix it with .given({name}=number), "
                f'or pass constants={{"{name}": values}} with a value for each row'
            )
        else:
            unknown.append(Unknown(place, support.lo, support.hi))
            table[:, place] = from_line(0.0, unknown[-1])
            continue
        if len(array) not in (1, q):
            raise DataError(f"{name} has values for {len(array)} responses, but there are {q}")
        table[:, place] = array
    return table, tuple(unknown)
