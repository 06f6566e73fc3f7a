"""Every operation of a program, on float64 arrays.

A family's functions run on these, so that using them costs no compilation. Where numpy and scipy
have no such function, the compiled one that the fitting kernels use is mapped over the array.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from l20dsl.compiler import linking
from l20dsl.compiler.interpreter import Operations, literal
from l20dsl.compiler.operations import COMPUTED, DUALS, INTERNAL
from l20dsl.compiler.program import Program, Routine, Slot, Step
from l20dsl.dtypes import Floats


def _mapped(name: str) -> Callable[..., Floats]:
    def apply(*arguments: Any) -> Floats:
        stacked = np.array(np.broadcast_arrays(*arguments), np.float64)
        result = np.empty((4 if name in DUALS else 1, *stacked.shape[1:]))
        _loop(name, len(arguments)).run(result[0].size, 1, stacked, result)
        return result if name in DUALS else result[0]

    return apply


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
        name: _mapped(name) if name in INTERNAL and not record.numpy else record.on_arrays
        for name, record in COMPUTED.items()
    },
    "number": lambda text: np.float64(literal(text)),
    "call": _call,
}
