"""Run a program on whole arrays, one step at a time, in any arithmetic."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from l20dsl.compiler.program import Program, Slot
from l20dsl.language.vocabulary import NUMBERS

Operations = Mapping[str, Callable[..., Any]]

_NAMED = NUMBERS | {"precision": 2.0**-53, "underflow": 1e-292}


@cache
def literal(text: str) -> float:
    """Return the float64 nearest to the text of a "number" step."""
    if "/" not in text:
        return _NAMED.get(text) or float(text)
    numerator, denominator = map(int, text.split("/"))
    if numerator.bit_length() - denominator.bit_length() > 1023:
        return math.inf if numerator > 0 else -math.inf
    return float(Fraction(numerator, denominator))


def interpret(
    program: Program, inputs: Mapping[str, np.ndarray], operations: Operations
) -> dict[str, np.ndarray]:
    """Return a program's output arrays, each (rows, n).

    Inputs are (rows, n) or (rows, 1). The first of them sets m, n and the results' type.
    """
    first = next(iter(inputs.values()))
    m, n = first.shape
    values: list[Any] = []
    for operation, arguments, detail in program.steps:
        given = [values[argument] for argument in arguments]
        if isinstance(detail, Slot):
            value = inputs[detail.array][detail.rows(m)]
        elif operation in ("number", "length"):
            value = operations["number"](str(detail or m))
        elif operation == "call":
            value = operations["call"](detail, *given)
        elif operation == "pick":
            value = given[0][detail]
        elif operation == "total":
            value = np.broadcast_to(given[0], (m, n)).sum(axis=0, keepdims=True)
        elif operation == "largest":
            value = np.broadcast_to(given[0], (m, n)).max(axis=0, keepdims=True)
        else:
            value = operations[operation](*given)
        values.append(value)

    heights: dict[str, int] = {}
    for slot, _ in program.outputs:
        heights[slot.array] = max(heights.get(slot.array, 0), slot.rows(m).stop)
    results = {array: np.empty((rows, n), first.dtype) for array, rows in heights.items()}
    for slot, index in program.outputs:
        results[slot.array][slot.rows(m)] = values[index]
    return results
