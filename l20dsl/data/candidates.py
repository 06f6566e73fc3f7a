"""Which of X's columns are always in, and which enter together: `keep` and `groups`."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from l20dsl.data.cells import clean
from l20dsl.data.tables import Table
from l20dsl.dtypes import Ints
from l20dsl.errors import DataError


def _entries(values: Any) -> list[Any]:
    """Return the entries of any library's vector as Python's own values."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def _is_truth(entry: object) -> bool:
    return isinstance(entry, bool | np.bool_)


def _position(key: Any, X: Table, option: str) -> int:
    if isinstance(key, str) and key in (named := X.matching([key])):
        return named.positions([key]).item()
    if isinstance(key, Integral) and not _is_truth(key) and 0 <= int(key) < X.width:
        return int(key)
    levels = [name for name in X.names if name.startswith(f"{key}[")][:3]
    advice = f"; name each of its columns, such as {', '.join(levels)}" if levels else ""
    raise DataError(
        f"{option}: {key!r} is neither a name nor an index of X's {X.width} columns{advice}"
    )


def by_column(values: Any, X: Table, option: str) -> dict[int, Any]:
    """Return an option's value for each column that it covers, by the column's position.

    A dict or a pandas series goes by its labels. One that is merely numbered goes by position, as
    does a series for an X that has no names.
    """
    pairs = list(values.items()) if hasattr(values, "items") else []
    named = X.names and any(isinstance(key, str) or str(key) in X for key, _ in pairs)
    if named or isinstance(values, Mapping):
        found = {_position(str(key) if str(key) in X else key, X, option): v for key, v in pairs}
        if len(found) < len(pairs):
            raise DataError(f"{option} names a column twice")
        return found
    entries = _entries(values)
    if len(entries) != X.width:
        what = "labels" if option == "groups" else "entries"
        raise DataError(f"{option} has {len(entries)} {what}, but X has {X.width} columns")
    return dict(enumerate(entries))


def read_keep(keep: Any, X: Table) -> Ints:
    """Return the kept columns' positions: from names or indices, in order, or else from a mask."""
    if isinstance(keep, str | Integral):
        keep = [keep]
    entries = [] if keep is None else _entries(keep.values() if isinstance(keep, Mapping) else keep)
    if entries and all(map(_is_truth, entries)):
        kept = sorted(j for j, truth in by_column(keep, X, "keep").items() if truth)
    elif isinstance(keep, Mapping) and keep:
        raise DataError("keep as a dict maps columns to True or False")
    else:
        kept = [_position(entry, X, "keep") for entry in entries]
    return np.array(list(dict.fromkeys(kept)), np.int64)


def read_groups(groups: Any, kept: Ints, X: Table) -> tuple[Ints, Ints, tuple[Any, ...] | None]:
    """Return the candidates group by group, where each group starts, and the groups' labels.

    The groups are in order of first appearance. A column that a dict leaves out is its own.
    """
    columns = (np.bincount(kept, minlength=X.width) == 0).nonzero()[0]
    if groups is None:
        return columns, np.arange(len(columns) + 1), None
    given = by_column(groups, X, "groups")
    labels = [given.get(j, X.names[j] if X.names else f"x{j}") for j in range(X.width)]
    number: dict[Any, int] = {}
    for j in columns.tolist():
        if isinstance(labels[j], list) or clean(labels[j]) is None:
            raise DataError(f"groups[{j}] = {labels[j]!r} is not a label; give each column one")
        number.setdefault(labels[j], len(number))
    for j in kept.tolist():
        if labels[j] in number:
            raise DataError(f"keep splits the group {labels[j]!r}; keep all of its columns or none")
    index = np.array([number[labels[j]] for j in columns.tolist()], np.int64)
    starts = np.append(0, np.bincount(index).cumsum())
    return columns[np.argsort(index, kind="stable")], starts, tuple(number)
