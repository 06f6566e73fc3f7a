"""Raw memory and calls by address, for compiled code. They compile far faster than arrays do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types

from l20dsl.jit import c_function, intrinsic

POINTER = types.CPointer(types.float64)
METHOD = types.void(types.int64, types.int64, POINTER, POINTER)
"""A routine's method takes its inner program's address, a count, the arguments and the results."""

_DOUBLES = ir.DoubleType().as_pointer()
_BYTES = ir.IntType(8).as_pointer()
_INT = ir.IntType(64)
_EXTERNAL: dict[Any, Callable[..., Any]] = {}


def external(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that compiled code calls by name, once `loaded` has compiled it.

    numba copies a `compiled` function into each caller and optimises it there again, which for
    nested loops takes seconds.
    """

    def declare(function: Callable[..., Any]) -> Any:
        symbol = types.ExternalFunction(f"{function.__module__}.{function.__name__}", signature)
        _EXTERNAL[symbol] = function
        return symbol

    return declare


@functools.cache
def loaded(symbol: Any) -> Any:
    """Compile or load an `external` function, after those that it calls, and tell the linker."""
    function = _EXTERNAL[symbol]
    for name in function.__code__.co_names:
        if isinstance(callee := function.__globals__.get(name), types.ExternalFunction):
            loaded(callee)
    code = c_function(function, symbol.sig)
    binding.add_symbol(symbol.symbol, code.address)
    return code


def declared(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Return an external function, which the linker finds by its name."""
    module, kind = builder.module, ir.FunctionType(result, arguments)
    return module.globals.get(name) or ir.Function(module, kind, name)


def exported(name: str, address: int) -> Any:
    """Return a function that gives compiled code this address.

    Addresses differ between processes, so cached code refers to one by a name that is set here.
    """
    binding.add_symbol(name, address)

    @intrinsic
    def find(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.ptrtoint(declared(builder, name, ir.VoidType(), []), _INT)

        return types.int64(), generate

    return find


@intrinsic
def allocate(_: Any, count: Any) -> Any:
    """Return room for `count` floats, which must be passed to `release`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        malloc = declared(builder, "malloc", _BYTES, [_INT])
        memory = builder.call(malloc, [builder.mul(arguments[0], _INT(8))])
        return builder.bitcast(memory, _DOUBLES)

    return POINTER(types.int64), generate


@intrinsic
def release(_: Any, pointer: Any) -> Any:
    """Free what `allocate` returned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        free = declared(builder, "free", ir.VoidType(), [_BYTES])
        builder.call(free, [builder.bitcast(arguments[0], _BYTES)])

    return types.none(POINTER), generate


@intrinsic
def offset(_: Any, memory: Any, count: Any) -> Any:
    """Return a pointer `count` floats past another, or into a contiguous `array.ctypes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return POINTER(POINTER, types.int64), generate


@intrinsic
def invoke(_: Any, address: Any, n: Any, m: Any, pointers: Any) -> Any:
    """Call the compiled program at an address on a tuple of pointers, or of `array.ctypes`."""
    count = len(pointers)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [*arguments[1:3], *(builder.extract_value(arguments[3], k) for k in range(count))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.none(
        types.int64, types.int64, types.int64, types.UniTuple(POINTER, count)
    ), generate
