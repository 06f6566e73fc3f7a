"""Raw memory and calls by address, for compiled code. They compile far faster than arrays do."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from l20dsl.compiler.jit import intrinsic

POINTER = types.CPointer(types.float64)
METHOD = types.void(types.int64, types.int64, POINTER, POINTER)
"""A routine's method takes its inner program's address, a count, the arguments and the results."""

_DOUBLES = ir.DoubleType().as_pointer()
_INT = ir.IntType(64)


def declared(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    """Return an external function, which the linker finds by its name."""
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


@intrinsic
def allocate(_: Any, count: Any) -> Any:
    """Return room for `count` floats, which must be passed to `release`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        malloc = declared(builder, "malloc", cgutils.voidptr_t, [_INT])
        memory = builder.call(malloc, [builder.mul(arguments[0], _INT(8))])
        return builder.bitcast(memory, _DOUBLES)

    return POINTER(types.int64), generate


@intrinsic
def release(_: Any, pointer: Any) -> Any:
    """Free what `allocate` returned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        free = declared(builder, "free", ir.VoidType(), [cgutils.voidptr_t])
        builder.call(free, [builder.bitcast(arguments[0], cgutils.voidptr_t)])
        return context.get_dummy_value()

    return types.none(POINTER), generate


@intrinsic
def offset(_: Any, memory: Any, count: Any) -> Any:
    """Return a pointer `count` floats into a contiguous array, or past another pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = arguments[0]
        if isinstance(memory, types.Array):
            start = context.make_array(memory)(context, builder, start).data
        return builder.gep(start, [arguments[1]])

    return POINTER(memory, types.int64), generate


@intrinsic
def invoke(_: Any, address: Any, n: Any, m: Any, pointers: Any) -> Any:
    """Call the compiled program at an address on a tuple of pointers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [*arguments[1:3], *cgutils.unpack_tuple(builder, arguments[3])]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64, pointers), generate
