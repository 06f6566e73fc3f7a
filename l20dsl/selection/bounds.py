"""Read `bounds`: the least and the greatest coefficient of each column, in X's units."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from l20dsl.data.candidates import by_column
from l20dsl.data.tables import Table
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError

_SIDES = (("lower", -1, "at most"), ("upper", 1, "at least"))


def read_bounds(bounds: Any, X: Table) -> Floats | None:
    """Return the limits, (2, p), or None if they limit nothing.

    `bounds` is a pair (lower, upper), or a dict of such pairs by column. Each side of a pair is
    None, a number, an array with an entry for each column, or a dict by column.
    """
    if bounds is None:
        return None
    if isinstance(bounds, Mapping):
        pairs = {name: _pair(pair, f"bounds[{name!r}]") for name, pair in bounds.items()}
        bounds = [{name: pair[side] for name, pair in pairs.items()} for side in range(2)]
    limits = np.array([[-np.inf], [np.inf]]).repeat(X.width, axis=1)
    for row, given, (side, sign, wanted) in zip(
        limits, _pair(bounds, "bounds"), _SIDES, strict=True
    ):
        each = _is_collection(given)
        for j, value in (by_column(given, X, "bounds") if each else {0: given}).items():
            place = f" of {X.names[j] if X.names else f'x{j}'}" if each else ""
            if value is None:
                continue
            if isinstance(value, bool) or not isinstance(value, Real) or value != value:
                raise DataError(
                    f"bounds: the {side} bound{place} is {value!r}, not a number or None"
                )
            if sign * float(value) < 0:
                raise DataError(
                    f"bounds: the {side} bound{place} is {float(value):g}, but must be {wanted} 0, "
                    "which is the coefficient of a column that is left out"
                )
            row[j if each else slice(None)] = value
    return None if np.isinf(limits).all() else limits


def _is_collection(value: Any) -> bool:
    return (
        hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def _pair(value: Any, name: str) -> list[Any]:
    if not _is_collection(value) or isinstance(value, Mapping | set) or len(value) != 2:
        raise DataError(f"{name} must be a pair (lower, upper), such as (0, None)")
    return list(value)
