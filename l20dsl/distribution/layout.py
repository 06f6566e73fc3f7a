"""Between users' arrays, with components last, and the kernels', with observations last."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import Support, counts


@dataclass(frozen=True)
class Points:
    """θ or η as (m, n), y as (columns, n) and the constants as (c, n or 1), broadcast together.

    `batch` is the shape of the n points. If `stacked`, its last axis runs over several responses
    of a fixed-vector family, which the user laid side by side.
    """

    eta: Floats
    y: Floats
    constants: Floats
    batch: tuple[int, ...]
    stacked: bool

    def numbers(self, values: Floats) -> Floats:
        """Arrange one number for each point."""
        return values.reshape(self.batch)[()]

    def vectors(self, values: Floats, *, squeeze: bool) -> Floats:
        """Arrange a vector for each point, (k, n). With `squeeze`, one of length 1 is a number."""
        if squeeze and len(values) == 1:
            return self.numbers(values[0])
        if self.stacked:
            return values.T.reshape(*self.batch[:-1], self.batch[-1] * len(values))
        return values.T.reshape(*self.batch, len(values))

    def matrices(self, values: Floats) -> Floats:
        """Arrange a matrix for each point, (m, m, n)."""
        return np.moveaxis(values, -1, 0).reshape(self.batch + values.shape[:2])


def lay_out(
    declaration: Declaration,
    values: Mapping[str, object],
    eta: ArrayLike,
    y: ArrayLike | None = None,
) -> Points:
    """Broadcast η, y and the constants' `values`. All but a scalar family end in a vector axis.

    On `tallies`, a value named "total" becomes one more row of the constants, the last.
    """
    points, stacked = _predictors(declaration, _floats(eta, "theta or eta"))
    responses = (
        np.empty(0) if y is None else _responses(declaration, _floats(y, "y"), points, stacked)
    )
    values, totals = dict(values), []
    if declaration.supports[0].kind == "tallies" and "total" in values:
        totals = [_inside(values.pop("total"), "total", counts)]
    constants = constant_values(declaration, values) + totals
    shapes = [points.shape[:-1], responses.shape[:-1], *(c.shape for c in constants)]
    try:
        batch = np.broadcast_shapes(*shapes)
    except ValueError:
        raise DataError(
            f"eta, y and the constants do not broadcast: {', '.join(map(str, shapes))}"
        ) from None
    n = int(np.prod(batch))

    def flat(array: Floats) -> Floats:
        width = array.shape[-1]
        return np.ascontiguousarray(np.broadcast_to(array, (*batch, width)).reshape(n, width).T)

    if any(c.ndim for c in constants):
        table = flat(np.stack(np.broadcast_arrays(*constants), axis=-1))
    else:
        table = np.array(constants, dtype=np.float64).reshape(-1, 1)
    return Points(flat(points), flat(responses), table, batch, stacked)


def constant_values(declaration: Declaration, values: Mapping[str, object]) -> list[Floats]:
    """Return an array for each constant, in the declared order, or say which is not a number."""
    if unknown := [name for name in values if name not in declaration.constant_names]:
        raise declaration.no_constant(unknown[0])
    result = []
    for name, support in declaration.constants:
        if isinstance(values.get(name, ""), str):
            raise DeclarationError(
                f"{declaration.name} needs a value for {name} here; fix it with .given({name}=...)"
            )
        result.append(_inside(values[name], name, support))
    return result


def constant_settings(
    declaration: Declaration, values: Mapping[str, object]
) -> list[tuple[float, ...]]:
    """Return the distinct tuples of constants that the responses have."""
    arrays = constant_values(declaration, values)
    if len({array.size for array in arrays} - {1}) > 1:
        raise DeclarationError("the constants are given for different numbers of responses")
    columns = [array.ravel().tolist() for array in np.broadcast_arrays(*arrays)]
    return sorted(set(zip(*columns, strict=True))) or [()]


def box(
    declaration: Declaration, lo: ArrayLike | None, hi: ArrayLike | None
) -> tuple[tuple[float, float], ...]:
    """Return the ends of each component of one response's θ, wide enough for every response."""
    ends = _floats(-np.inf if lo is None else lo, "lo"), _floats(np.inf if hi is None else hi, "hi")
    try:
        least, most = np.broadcast_arrays(*ends)
        m = len(declaration.T)
        if declaration.shape is Shape.ANY_LENGTH:
            m = least.shape[-1] if least.ndim else 1
        least, most = (np.resize(x, m) if x.size == 1 else x for x in (least, most))
        sides = zip(
            least.reshape(-1, m).min(0).tolist(), most.reshape(-1, m).max(0).tolist(), strict=True
        )
    except ValueError:
        raise DataError("lo and hi must be numbers, or have an entry for each component") from None
    if not ((least <= most) & (least < np.inf) & (most > -np.inf)).all():
        raise DataError(f"a box needs lo <= hi, but lo = {least} and hi = {most}")
    return tuple(sides)


def _inside(value: object, name: str, support: Support) -> Floats:
    array = _floats(value, name)
    if not (inside := support.contains(array)).all():
        raise DataError(f"{name} = {array.flat[inside.argmin()]:g} is outside {support.describe()}")
    return array


def _floats(value: object, name: str) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be an array of numbers") from None


def _predictors(declaration: Declaration, eta: Floats) -> tuple[Floats, bool]:
    """Return η with a last axis of length m, and whether several responses were side by side."""
    if declaration.elementwise:
        return eta[..., None], False
    length = eta.shape[-1] if eta.ndim else 0
    m = length if declaration.shape is Shape.ANY_LENGTH else declaration.width
    if not length or length % m:
        raise DataError(
            f"{declaration.name} takes {m or 'the'} components of theta or eta along the last "
            f"axis, but the shape is {eta.shape}"
        )
    return (eta, False) if length == m else (eta.reshape(*eta.shape[:-1], length // m, m), True)


def _responses(declaration: Declaration, y: Floats, eta: Floats, stacked: bool) -> Floats:
    """Return y with a last axis that runs over its columns."""
    batch, m = eta.shape[:-1], eta.shape[-1]
    any_length = declaration.shape is Shape.ANY_LENGTH
    columns = m if any_length else len(declaration.supports)
    if declaration.supports[0].kind == "classes":
        one_hot = y.shape[-1:] == (m,) and y.shape != batch
        if not one_hot or (y.ndim == 1 and (y.sum() != 1 or y.min() < 0)):
            return (y[..., None] == np.arange(m)).astype(np.float64)
    if columns == 1 and not any_length:
        as_column = not declaration.elementwise and y.shape == (*batch, 1)
        return y if as_column else y[..., None]
    if stacked and y.shape[-1:] == (batch[-1] * columns,):
        return y.reshape(*y.shape[:-1], batch[-1], columns)
    if y.shape[-1:] != (columns,):
        raise DataError(
            f"y needs {columns} columns along its last axis, but its shape is {y.shape}"
        )
    return y
