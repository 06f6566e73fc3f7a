"""Run a program in float64, and again in mpmath for the observations where that fell short."""

from __future__ import annotations

import threading
from collections.abc import Mapping

import numpy as np

from l20dsl.compiler.backends.interpreter import interpret
from l20dsl.compiler.program import Program, literal
from l20dsl.dtypes import Floats, Ints

_PRECISION = literal("precision")
# Arrays of about this many values keep a program's many temporaries in the processor's cache.
_BLOCK = 16384
# mpmath raises a context's precision while it works.
_MPMATH = threading.Lock()


def evaluate_checked(
    program: Program,
    inputs: Mapping[str, Floats],
    *,
    outside: float = np.nan,
    relative: float | Floats = 2e-10,
    absolute: float = 1e-305,
    accept_infinite: bool = False,
) -> Floats:
    """Return a checked program's "value", (rows, n), for inputs that are (rows, n) or (rows, 1).

    Each value is within `relative` of its size plus `absolute`, and is `outside` beyond the limits.
    """
    m, n = next(iter(inputs.values())).shape
    width = max(_BLOCK // m, 16)
    blocks, doubtful = [], []
    with np.errstate(all="ignore"):
        for first in range(0, max(n, 1), width):
            block = {
                name: array[:, first : first + width] if array.shape[1] == n else array
                for name, array in inputs.items()
            }
            results = interpret(program, block)
            value = results["value"]
            good = results["error"] * _PRECISION - relative * np.abs(value) <= absolute
            good = good | np.isinf(value) if accept_infinite else good & np.isfinite(value)
            settled = (good | (results["error"] == 0)).all(axis=0)
            if "inside" in results:
                beyond = results["inside"][0] == 0
                value[:, beyond] = outside
                settled |= beyond
            blocks.append(value)
            doubtful.append(first + np.flatnonzero(~settled))
        value, rows = np.hstack(blocks), np.concatenate(doubtful)
        if len(rows) and not program.routines:
            _redo(program, inputs, value, rows)
    return value


def _redo(program: Program, inputs: Mapping[str, Floats], value: Floats, rows: Ints) -> None:
    """Overwrite these observations with mpmath's values, found once for each distinct input."""
    from l20dsl.compiler.backends.precise import evaluate_precisely

    n = value.shape[1]
    stacked = np.vstack([np.broadcast_to(a, (len(a), n))[:, rows] for a in inputs.values()])
    finite = np.isfinite(stacked).all(axis=0)
    distinct, which = np.unique(stacked[:, finite], axis=1, return_inverse=True)
    cuts = np.cumsum([len(array) for array in inputs.values()])[:-1]
    redone = np.empty((len(value), distinct.shape[1]))
    for index, column in enumerate(distinct.T):
        with _MPMATH:
            one = dict(zip(inputs, np.split(column, cuts), strict=True))
            redone[:, index] = evaluate_precisely(program, one)
    value[:, rows[finite]] = redone[:, which.ravel()]
