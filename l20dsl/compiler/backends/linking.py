"""Compile a program's source, and bind the functions and routines that it names."""

from __future__ import annotations

import ctypes
import math
from functools import cache as memoised
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from l20dsl import cache, pointers
from l20dsl.compiler import quadrature
from l20dsl.compiler.backends.emit import routine_name, source
from l20dsl.compiler.operations import COMPUTED
from l20dsl.compiler.program import Program, Routine
from l20dsl.compiler.special import bessel, compound, confluent, gamma, incomplete, normal, roots
from l20dsl.dtypes import Floats
from l20dsl.jit import Compiled, c_function, compiled, intrinsic
from l20dsl.pointers import POINTER, loaded

_SPECIAL = (compound, normal, gamma, bessel, incomplete, confluent)
_NAMES: dict[str, Any] = {
    "__name__": __name__,
    **{name: getattr(math, name) for name in (*COMPUTED, "inf", "nan") if hasattr(math, name)},
    **{name: f for m in _SPECIAL for name, f in vars(m).items() if isinstance(f, Compiled)},
    "where": compound.where,
    "power": math.pow,
    "floor": np.floor,
    "sign": np.sign,
    "allocate": pointers.allocate,
    "release": pointers.release,
}

_METHODS = {"root": roots.root, **quadrature.METHODS}


class CFunction:
    """Machine code for `void f(int64 n, int64 m, double *, …)`, kept alive by this object.

    `key` stands for all that the code depends on beyond its module's source. It also keeps the
    symbols of different programs apart. `callee` is a callback that must live as long.
    """

    def __init__(self, function: Any, key: str, arrays: int, callee: object = None) -> None:
        self._callee = callee
        function.__qualname__ = f"{function.__name__}_{key}"
        self._code = c_function(function, types.void(types.int64, types.int64, *[POINTER] * arrays))
        self.address: int = self._code.address
        self._call = prototype(arrays)(self.address)

    def run(self, n: int, m: int, *arrays: Floats) -> None:
        """Call it on C-ordered float64 arrays."""
        self._call(n, m, *(array.ctypes.data for array in arrays))


def prototype(arrays: int) -> Any:
    """Return the ctypes type of a compiled program."""
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * arrays)


def full_source(program: Program) -> str:
    """Return a program's source, after that of the inner programs of its routines."""
    return "\n\n".join([*(full_source(r.inner) for r in program.routines), source(program)])


@memoised
def link(program: Program) -> CFunction:
    """Compile a program, or load it from the cache."""
    namespace = _NAMES | {routine_name(r): _bound(r) for r in program.routines}
    exec(source(program), namespace)
    return CFunction(namespace[program.name], cache.digest(program), len(program.arrays))


def run_routine(routine: Routine, arguments: Floats) -> Floats:
    """Return a routine's results, (n, results), for its arguments, (n, arguments)."""
    results = np.empty((len(arguments), routine.results))
    method, inner = loaded(_METHODS[routine.method]).address, link(routine.inner).address
    _each_row(method, inner, np.ascontiguousarray(arguments), results)
    return results


@compiled
def _each_row(method: int, inner: int, arguments: Floats, results: Floats) -> None:
    m = arguments.shape[1]
    for i in range(len(arguments)):
        pointers.invoke(method, inner, m, (arguments[i].ctypes, results[i].ctypes))


def _bound(routine: Routine) -> Any:
    """Return a compiled-code function from a tuple of arguments to a pointer to the results.

    Addresses differ between processes, so cached code refers to them by names that are set here.
    """
    method, inner = _METHODS[routine.method], f"l20dsl_{cache.digest(routine.inner)}"
    loaded(method)
    binding.add_symbol(inner, link(routine.inner).address)

    @intrinsic
    def call(_: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            with builder.goto_entry_block():
                given = builder.alloca(arguments[0].type)
                results = builder.alloca(ir.DoubleType(), routine.results)
            builder.store(arguments[0], given)
            function = pointers.declared(builder, inner, ir.VoidType(), [])
            address = builder.ptrtoint(function, ir.IntType(64))
            first = builder.bitcast(given, results.type)
            values = [address, address.type(len(row)), first, results]
            kinds = [value.type for value in values]
            builder.call(pointers.declared(builder, method.symbol, ir.VoidType(), kinds), values)
            return results

        return POINTER(row), generate

    return call
