"""Responses as the kernels take them, checked against the family's support."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import Support, positive, rounding_tolerance, simplex
from l20dsl.language.supports import classes as one_hot


class Responses(NamedTuple):
    """Validated responses.

    `values` is (q, columns, n), C-ordered float64, and one-hot for `classes`. `names` has a name
    for each of the q responses, and `columns` one for each of the q·columns rows of `values`.
    `classes` holds the labels, if any. `width` is m, the length of one response's η.
    """

    values: Floats
    names: tuple[str, ...]
    classes: NDArray[Any] | None
    width: int
    columns: tuple[str, ...]


def encode(
    declaration: Declaration,
    Y: ArrayLike,
    *,
    names: Sequence[object] | None = None,
    constants: Floats | Mapping[str, ArrayLike] | None = None,
    classes: ArrayLike | None = None,
    rows: NDArray[np.integer] | None = None,
) -> Responses:
    """Check Y, of shape (n,) or (n, columns), and lay it out for the kernels. Y is not changed.

    `names` are Y's column names. `constants` supplies bounds such as `integers(0, "trials")`,
    as a (q, c, n or 1) array or a mapping to values that broadcast to (q, n); n counts all of
    Y's rows. `classes` fixes the labels. `rows` keeps only those rows, once all are validated.
    """
    table = _table(Y)
    given = None if names is None else tuple(map(str, names))
    if given is not None and len(given) != table.shape[1]:
        raise DataError(f"Y has {table.shape[1]} columns but {len(given)} names")
    support = declaration.supports[0]
    if support.kind == "classes":
        return _encode_classes(table, given, classes, rows)

    flat = _numbers(table, given)
    total = len(flat)
    if declaration.shape is Shape.ANY_LENGTH:
        columns = width = total
    else:
        columns, width = len(declaration.supports), len(declaration.T)
        if total % columns:
            raise DataError(
                f"{declaration.name} takes {columns} columns for each response, but Y has {total}"
            )
    values = flat.reshape(total // columns, columns, -1)
    if support.kind == "simplex":
        _close(flat, given)
    elif len(declaration.supports) > 1 or support.constants:
        _check_each(declaration, values, given, constants)
    elif not support.contains_all(flat.ravel()):
        _refuse_first(~support.contains(flat), flat, given, [support] * total)

    if rows is not None:
        values = values.take(rows, axis=2)
    headers = given or _default_names(total)
    return Responses(values, _response_names(headers, given, columns), None, width, headers)


def _table(Y: ArrayLike) -> NDArray[Any]:
    try:
        table = np.asarray(Y)
    except ValueError:
        raise DataError("Y's rows differ in length") from None
    if isinstance(Y, np.ma.MaskedArray):
        table = np.where(np.ma.getmaskarray(Y), np.array(None), table)
    elif table.dtype.kind in "US" and not isinstance(Y, np.ndarray):
        # numpy would spell a NaN among a list's strings as the label "nan".
        table = np.asarray(Y, dtype=object)
    if table.ndim not in (1, 2) or table.size == 0:
        raise DataError(f"Y must be a nonempty vector or matrix, but its shape is {table.shape}")
    return table if table.ndim == 2 else table[:, None]


@cache
def _default_names(count: int) -> tuple[str, ...]:
    return ("y",) if count == 1 else tuple(f"y{j + 1}" for j in range(count))


def _response_names(
    headers: tuple[str, ...], given: tuple[str, ...] | None, columns: int
) -> tuple[str, ...]:
    if columns == 1:
        return headers
    if given is None and columns == len(headers):
        return ("y",)
    return tuple(", ".join(headers[j : j + columns]) for j in range(0, len(headers), columns))


def _cell(row: int, column: int, total: int, names: tuple[str, ...] | None) -> str:
    if names is not None:
        return f'Y[{row}, "{names[column]}"]'
    return f"Y[{row}]" if total == 1 else f"Y[{row}, {column}]"


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value) or value in (np.inf, -np.inf)
    except (TypeError, ValueError):  # pandas.NA has no truth value
        return True


def _refuse_missing(cell: str, value: object) -> NoReturn:
    raise DataError(f"{cell} = {value} is missing or not finite; drop that row or fill it in")


def _numbers(table: NDArray[Any], names: tuple[str, ...] | None) -> Floats:
    """Return a float64 copy of the table, transposed."""
    if table.dtype.kind in "cmMV":
        raise DataError(f"Y must hold real numbers, not {table.dtype}")
    try:
        return np.array(table.T, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        pass
    for (row, column), value in np.ndenumerate(table.astype(object)):
        cell = _cell(row, column, table.shape[1], names)
        if _is_missing(value):
            _refuse_missing(cell, value)
        try:
            float(value)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                f"{cell} = {value!r} is not a number; for labels use families.multinomial"
            ) from None
    raise DataError("Y must hold real numbers")


def _check_each(
    declaration: Declaration,
    values: Floats,
    names: tuple[str, ...] | None,
    constants: Floats | Mapping[str, ArrayLike] | None,
) -> None:
    """Check each column against its own support, whose bounds may differ from row to row."""
    q, columns, n = values.shape
    if isinstance(constants, np.ndarray):
        constants = dict(zip(declaration.constant_names, constants.swapaxes(0, 1), strict=True))
    supports = declaration.supports * (columns // len(declaration.supports))
    for name in (name for support in supports for name in support.constants):
        if constants is None or name not in constants:
            raise DataError(f"{declaration.name} needs {name}; fix it with .given({name}=...)")
    inside = np.stack([s.contains(values[:, j], constants) for j, s in enumerate(supports)], axis=1)
    if inside.all():
        return
    row, response, column = np.argwhere(~inside.transpose(2, 0, 1))[0]
    bounds = "".join(
        f", where {name} = {np.broadcast_to((constants or {})[name], (q, n))[response, row]:g}"
        for name in supports[column].constants
    )
    _refuse_first(~inside.reshape(-1, n), values.reshape(-1, n), names, supports * q, bounds)


def _refuse_first(
    outside: NDArray[np.bool_],
    flat: Floats,
    names: tuple[str, ...] | None,
    supports: Sequence[Support],
    advice: str = "",
) -> NoReturn:
    row, column = np.argwhere(outside.T)[0]
    cell, value, support = _cell(row, column, len(flat), names), flat[column, row], supports[column]
    if not np.isfinite(value):
        _refuse_missing(cell, value)
    if support.kind == "circle":
        advice = "; convert degrees with numpy.radians"
    elif support.kind == "simplex" and value == 0:
        advice = "; replace zeros by a small share, such as half the least one seen, or merge parts"
    number = repr(float(value)).removesuffix(".0")
    raise DataError(f"{cell} = {number} is outside {support.describe()}{advice}")


def _close(flat: Floats, names: tuple[str, ...] | None) -> None:
    """Scale compositions that are off by rounding so that they sum to one, in place."""
    if len(flat) < 2:
        raise DataError("a composition needs a column for each part, but Y has only one")
    if not positive.contains_all(flat.ravel()):
        _refuse_first(~positive.contains(flat), flat, names, [simplex] * len(flat))
    sums = flat.sum(axis=0)
    tolerance = rounding_tolerance(len(flat))
    if (wrong := np.abs(sums - 1) > tolerance).any():
        row = wrong.argmax()
        percent = abs(sums[row] / 100 - 1) <= tolerance
        advice = "these look like percentages: divide by 100" if percent else "divide by the sums"
        raise DataError(f"row {row} of Y sums to {sums[row]:g}, not 1; {advice}")
    flat /= sums


def _encode_classes(
    table: NDArray[Any],
    names: tuple[str, ...] | None,
    classes: ArrayLike | None,
    rows: NDArray[np.integer] | None,
) -> Responses:
    single = table.shape[1] == 1
    labels, codes = _labels(table[:, 0], names) if single else _one_hot_labels(table, names)
    if classes is not None:
        known = np.asarray(classes)
        position = {label: j for j, label in enumerate(known.tolist())}
        moved = np.array([position.get(label, -1) for label in labels.tolist()])[codes]
        unseen = moved < 0
        if rows is not None:
            unseen &= np.isin(np.arange(len(codes)), rows)
        if unseen.any():
            row = int(unseen.argmax())
            raise DataError(
                f"{_cell(row, 0, 1, names if single else None)} = {labels.tolist()[codes[row]]!r} "
                f"is not among the classes {known.tolist()}"
            )
        labels, codes = known, moved
    if rows is not None:
        codes = codes[rows]
    values = codes == np.arange(len(labels))[:, None]
    if classes is None and (rows is not None or not single):
        occurs = values.any(axis=1)
        labels, values = labels[occurs], values[occurs]
    if len(labels) < 2:
        raise DataError(f"Y needs at least two classes, but it has only {labels.tolist()}")
    name = names if single and names else ("y",)
    headers = tuple(map(str, labels.tolist()))
    return Responses(values.astype(np.float64)[None], name, labels, len(labels), headers)


def _labels(
    column: NDArray[Any], names: tuple[str, ...] | None
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the sorted distinct labels, and each row's position among them."""
    if column.dtype.kind != "O":
        if column.dtype.kind in "fmM" and not (finite := np.isfinite(column)).all():
            row = int(finite.argmin())
            _refuse_missing(_cell(row, 0, 1, names), column[row])
        ordered = np.sort(column)
        labels = ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]
        return labels, labels.searchsorted(column)
    entries = column.tolist()
    try:
        distinct = set(entries)
    except TypeError:
        raise DataError("Y's labels must be single values, such as strings or numbers") from None
    if any(map(_is_missing, distinct)):
        row = next(i for i, entry in enumerate(entries) if _is_missing(entry))
        _refuse_missing(_cell(row, 0, 1, names), entries[row])
    try:
        position = {label: j for j, label in enumerate(sorted(distinct))}
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in distinct}))
        raise DataError(f"Y's labels mix {kinds}, which have no common order") from None
    plain = all(isinstance(label, str | int | float | np.generic) for label in position)
    labels = np.array(list(position)) if plain else np.fromiter(position, dtype=object)
    return labels, np.array([position[entry] for entry in entries])


def _one_hot_labels(
    table: NDArray[Any], names: tuple[str, ...] | None
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return a label for each column of one-hot rows, and the column of each row's 1."""
    if table.dtype.kind in "US":
        raise DataError(f"Y has {table.shape[1]} columns of labels, but classes takes one")
    flat = _numbers(table, names)
    if not one_hot.contains_all(flat.ravel()):
        _refuse_first(~one_hot.contains(flat), flat, names, [one_hot] * len(flat))
    if (wrong := flat.sum(axis=0) != 1).any():
        row = wrong.argmax()
        raise DataError(
            f"row {row} of Y has {flat[:, row].sum():g} ones, but a one-hot row has exactly one; "
            "for several yes-or-no responses use families.bernoulli"
        )
    return np.array(names) if names else np.arange(len(flat)), flat.argmax(axis=0)
