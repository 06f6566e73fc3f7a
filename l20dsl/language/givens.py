"""Values that fix a family's constants."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.errors import DeclarationError
from l20dsl.language.combinators import Bounded
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import interval

Given = float | tuple[float, ...] | str
"""A number, a number for each response, or the name of a column."""


def validate(declaration: Declaration, values: Mapping[str, object]) -> dict[str, Given]:
    """Return `values` as plain data in the declared order, once each is inside its range."""
    supports = dict(declaration.constants)
    for name in values:
        if name not in supports:
            raise declaration.no_constant(name)
    if values and declaration.correlated:
        raise declaration.not_gaussian()
    result: dict[str, Given] = {}
    for name in (name for name in supports if name in values):
        value = values[name]
        if isinstance(value, str) and value:
            result[name] = value
            continue
        numbers = _numbers(name, value)
        if not (inside := supports[name].contains(numbers)).all():
            raise DeclarationError(
                f"{name} = {numbers.flat[inside.argmin()]:g} is outside {supports[name].describe()}"
            )
        result[name] = tuple(numbers.tolist()) if numbers.ndim else float(numbers)
    cuts = (result.get(name) for name in declaration.cuts)
    require_rising([cut for cut in cuts if isinstance(cut, float | tuple)])
    limits = (step for step in declaration.combinators if isinstance(step, Bounded))
    for support in *declaration.supports, *(interval(step.lo, step.hi) for step in limits):
        lo, hi = (result.get(end) if isinstance(end, str) else end for end in support.ends)
        if not (isinstance(lo, float) and isinstance(hi, float)):
            continue
        if lo > hi or (lo == hi and not support.discrete):
            raise DeclarationError(f"{support!r} is empty from {lo:g} to {hi:g}")
    return result


def require_rising(cuts: Iterable[ArrayLike]) -> None:
    """Refuse cuts that are out of order, with which the levels' chances would total over 1."""
    if any(np.any(np.less(upper, lower)) for lower, upper in pairwise(cuts)):
        raise DeclarationError("the cuts must rise: cut1 <= cut2 <= ...")


def _numbers(name: str, value: object) -> np.ndarray:
    try:
        numbers = np.asarray(value)
        if numbers.dtype.kind in "iufO" and numbers.ndim <= 1 and numbers.size:
            return np.array([float(x) for x in numbers.flat]).reshape(numbers.shape)
    except (TypeError, ValueError, OverflowError):
        pass
    raise DeclarationError(
        f"{name} must be a number, a tuple with a number for each response, or a column's name, "
        f"not {value!r:.60}"
    )
