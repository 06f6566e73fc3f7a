"""A register of several floats, for the few loops that LLVM cannot vectorise by itself.

It vectorises only innermost loops, whereas a product of matrices must hold a tile in registers
across an inner loop. Lanes add, subtract and multiply, with each other and after a float. A
contiguous array is passed as `array.ctypes`.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types

from l20dsl.dtypes import Floats
from l20dsl.jit import intrinsic
from l20dsl.pointers import declared


def _width() -> int:
    """Return the most lanes of which eight fill half of the processor's registers."""
    try:
        return 16 if binding.get_host_cpu_features().get("avx512f") else 4
    except RuntimeError:  # LLVM cannot tell on some systems
        return 4


WIDTH = _width()
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FLAGS = ("contract", "reassoc", "nsz")


class _LanesType(types.Type):
    """What numba knows lanes by."""


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _LanesType("lanes")


def zeros(rows: int, columns: int) -> Floats:
    """Return a matrix of at least so many columns, in whole lanes that straddle no cache line."""
    columns += -columns % WIDTH
    memory = np.zeros(rows * columns + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: rows * columns].reshape(rows, columns)


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(
        ir.VectorType(value.type, WIDTH)(None), value, ir.IntType(32)(0)
    )
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(builder: Any, memory: Any, i: Any) -> Any:
    first = builder.gep(memory, [i])
    return builder.bitcast(first, ir.VectorType(first.type.pointee, WIDTH).as_pointer())


@intrinsic
def load(_: Any, array: Any, i: Any, count: Any) -> Any:
    """Return `count` entries of a contiguous array from the i-th on, and 0 in any further lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, length = _address(builder, *arguments[:2]), arguments[2]
        kind, size = source.type.pointee, array.dtype.bitwidth
        with builder.goto_entry_block():
            result = builder.alloca(kind)
        with builder.if_else(builder.icmp_signed(">=", length, length.type(WIDTH))) as (all_, some):
            with all_:
                builder.store(builder.load(source, align=size // 8), result)
            with some:
                places = ir.VectorType(length.type, WIDTH)(list(range(WIDTH)))
                mask = builder.icmp_signed("<", places, _spread(builder, length))
                values = [source, ir.IntType(32)(size // 8), mask, kind(None)]
                name = f"llvm.masked.load.v{WIDTH}f{size}.p0"
                masked = declared(builder, name, kind, [value.type for value in values])
                builder.store(builder.call(masked, values), result)
        return builder.fpext(builder.load(result), _VECTOR)

    return _LANES(types.CPointer(array.dtype), types.int64, types.int64), generate


@intrinsic
def store(_: Any, array: Any, i: Any, lanes: Any) -> Any:
    """Write every lane to a contiguous array, from the i-th entry on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(builder, *arguments[:2]), align=8)

    return types.none(types.CPointer(array.dtype), types.int64, lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, i: Any) -> Any:
    """Ask the cache for the line of the i-th entry, which may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, at = ir.IntType(32), _address(builder, *arguments)
        values = [builder.bitcast(at, ir.IntType(8).as_pointer()), word(0), word(3), word(1)]
        kinds = [value.type for value in values]
        builder.call(declared(builder, "llvm.prefetch.p0", ir.VoidType(), kinds), values)

    return types.none(types.CPointer(array.dtype), types.int64), generate


def _define(operation: Any, instruction: str) -> None:
    @extending.type_callable(operation)
    def typing(_: Any) -> Any:
        return lambda a, b: _LANES if b == _LANES and a in (_LANES, types.float64) else None

    @extending.lower_builtin(operation, types.Float, _LanesType)
    @extending.lower_builtin(operation, _LanesType, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(
            *(_spread(builder, a) for a in arguments), flags=_FLAGS
        )


for _operation in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define(*_operation)
