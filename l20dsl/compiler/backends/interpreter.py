"""Run a program on whole arrays, one step at a time, in any arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from l20dsl.compiler.backends import linking
from l20dsl.compiler.operations import COMPUTED, DUALS, INTERNAL
from l20dsl.compiler.program import Program, Routine, Slot, Step, literal
from l20dsl.dtypes import Floats

Operations = Mapping[str, Callable[..., Any]]


def _mapped(name: str, *arguments: Any) -> Floats:
    """Apply the compiled function that fitting kernels use, where numpy and scipy have none."""
    stacked = np.array(np.broadcast_arrays(*arguments), np.float64)
    result = np.empty((4 if name in DUALS else 1, *stacked.shape[1:]))
    _loop(name, len(arguments)).run(result[0].size, 1, stacked, result)
    return result if name in DUALS else result[0]


@cache
def _loop(name: str, arity: int) -> linking.CFunction:
    inputs = [Step("input", (), Slot("x", row, label=f"x{row}")) for row in range(arity)]
    picks = [Step("pick", (arity,), k) for k in range(4) if name in DUALS]
    steps = (*inputs, Step(name, tuple(range(arity))), *picks)
    results = range(len(steps))[-max(len(picks), 1) :]
    outputs = tuple((Slot("value", row), step) for row, step in enumerate(results))
    return linking.link(Program("apply", ("x", "value"), steps, outputs))


def _call(routine: Routine, *arguments: Any) -> Floats:
    rows = np.column_stack([np.ravel(a) for a in np.broadcast_arrays(*arguments)])
    return linking.run_routine(routine, rows).T


OPERATIONS: Operations = {
    **{
        name: partial(_mapped, name) if name in INTERNAL and not record.numpy else record.on_arrays
        for name, record in COMPUTED.items()
    },
    "number": lambda text: np.float64(literal(text)),
    "call": _call,
}
"""Every operation on float64 arrays. Using a family's functions then seldom compiles anything."""


@np.errstate(all="ignore")
def interpret(
    program: Program, inputs: Mapping[str, np.ndarray], operations: Operations = OPERATIONS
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
