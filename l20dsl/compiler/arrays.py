"""Every operation of a program, on float64 arrays.

A family's functions run on these, so that using them costs no compilation. Where numpy and scipy
have no such function, the compiled one that the fitting kernels use is mapped over the array.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from l20dsl.compiler import linking
from l20dsl.compiler.interpreter import Operations, literal
from l20dsl.compiler.program import Program, Routine, Slot, Step
from l20dsl.dtypes import Floats


def _scipy(name: str) -> Callable[..., Floats]:
    """scipy.special is slow to import, and most families never need it."""
    return lambda *arguments: getattr(importlib.import_module("scipy.special"), name)(*arguments)


def _mapped(name: str) -> Callable[..., Floats]:
    def apply(*arguments: Any) -> Floats:
        stacked = np.array(np.broadcast_arrays(*arguments), np.float64)
        result = np.empty(stacked.shape[1:])
        _loop(name, len(arguments)).run(result.size, 1, stacked, result)
        return result

    return apply


@cache
def _loop(name: str, arity: int) -> linking.CFunction:
    inputs = [Step("input", (), Slot("x", row, label=f"x{row}")) for row in range(arity)]
    steps = (*inputs, Step(name, tuple(range(arity))))
    return linking.link(Program("apply", ("x", "value"), steps, ((Slot("value"), arity),)))


def _call(routine: Routine, *arguments: Any) -> Floats:
    rows = np.column_stack([np.ravel(a) for a in np.broadcast_arrays(*arguments)])
    return linking.run_routine(routine, rows).T


def _sigmoid(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))
    return np.where(x > 0, 1, small) / (1 + small)


def _log1mexp(x: Floats) -> Floats:
    return np.where(x > -1, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _polygamma(order: float, x: Floats) -> Floats:
    return _scipy("polygamma")(int(order), x)


_SAME_IN_NUMPY = """add subtract multiply divide negative power sqrt abs sign floor maximum exp
    expm1 log log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""
_SAME_IN_SCIPY = "gamma digamma erf ndtr log_ndtr"
_COMPILED_ONLY = """log_exprel exprel_slope exprel_bend log_gumbel gumbel_slope mills stirling
    log_hyp0f1 hyp0f1_slope"""

OPERATIONS: Operations = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{name: _scipy(name) for name in _SAME_IN_SCIPY.split()},
    **{name: _mapped(name) for name in _COMPILED_ONLY.split()},
    "number": lambda text: np.float64(literal(text)),
    "call": _call,
    "loggamma": _scipy("gammaln"),
    "trigamma": lambda x: _polygamma(1, x),
    "polygamma": _polygamma,
    "log_abs": lambda x: np.log(np.abs(x)),
    "softplus": lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "sigmoid": _sigmoid,
    "log1mexp": _log1mexp,
    "odds": lambda x: np.exp(x) / -np.expm1(x),
    "choose": np.where,
    "times": lambda a, b: np.where(a == 0, 0.0, a * b),
    "finite_or_zero": lambda x: np.where(np.isfinite(x), x, 0.0),
    "greater": lambda a, b: (a > b) * 1.0,
    "at_least": lambda a, b: (a >= b) * 1.0,
    "equal": lambda a, b: (a == b) * 1.0,
}
