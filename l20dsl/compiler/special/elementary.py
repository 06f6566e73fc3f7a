"""exp and log without branches or calls, so that the loops that use them vectorise.

Each is within two units in the last place, and treats 0, subnormals, inf and NaN as libm does.
"""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba import types

from l20dsl.jit import inlined, intrinsic

# log 2 in two parts: the first has 32 bits, so its product with an exponent is exact.
_LOG2_HIGH = 0.6931471803691238
_LOG2_LOW = 1.9082149292705877e-10
_LOG2_E = 1 / math.log(2)
# Adding this rounds a number to an integer, and leaves that integer in the low bits.
_ROUNDER = 1.5 * 2.0**52
_SMALLEST_NORMAL = 2.0**-1022
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(2, 14))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(1, 11))


@intrinsic
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two floats with no branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), generate


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """Σₖ coefficients[k]·xᵏ for a tuple of floats, by Horner's rule, unrolled."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, terms = arguments
        value = builder.extract_value(terms, len(coefficients) - 1)
        for k in reversed(range(len(coefficients) - 1)):
            value = builder.fadd(builder.fmul(value, x), builder.extract_value(terms, k))
        return value

    return types.float64(types.float64, coefficients), generate


@intrinsic
def _reinterpret(_: Any, x: Any) -> Any:
    """Read a float's bits as an integer, or an integer's as a float."""
    floating = x == types.float64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64) if floating else ir.DoubleType())

    return (types.int64 if floating else types.float64)(x), generate


@inlined
def _split_exp(x: float) -> tuple[float, float, float]:
    """Return (q, s, t) with eˣ = (1 + q)·s·t. Two powers of 2 reach subnormals and overflow."""
    x = where(x > 710.0, 710.0, where(x < -746.0, -746.0, x))
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    power = _reinterpret(rounded) - _reinterpret(_ROUNDER)
    half = power >> 1
    return (
        r + r * r * polynomial(r, _EXP_SERIES),
        _reinterpret((half + 1023) << 52),
        _reinterpret((power - half + 1023) << 52),
    )


@inlined
def exp(x: float) -> float:
    """eˣ."""
    q, s, t = _split_exp(x)
    return (q * s + s) * t


@inlined
def expm1(x: float) -> float:
    """eˣ − 1."""
    q, s, t = _split_exp(x)
    return where(x > 40.0, (q * s + s) * t, q * (s * t) + (s * t - 1.0))


@inlined
def log(x: float) -> float:
    """log x = k·log 2 + 2·atanh(f/(2 + f)), where x = 2ᵏ(1 + f) and √½ ≤ 1 + f < √2."""
    subnormal = x < _SMALLEST_NORMAL
    bits = _reinterpret(where(subnormal, x * 2.0**54, x))
    power = (bits - _SQRT_HALF_BITS) >> 52
    f = _reinterpret(bits - (power << 52)) - 1.0
    k = _reinterpret(power + _reinterpret(_ROUNDER)) - where(subnormal, _ROUNDER + 54.0, _ROUNDER)
    s = f / (2.0 + f)
    correction = s * (f - s * s * polynomial(s * s, _ATANH_SERIES))
    value = k * _LOG2_HIGH + (f - (correction - k * _LOG2_LOW))
    return where(x > 0.0, where(x < math.inf, value, x), where(x == 0.0, -math.inf, math.nan))


@inlined
def log1p(x: float) -> float:
    """log(1 + x), with the rounding error of 1 + x put back to first order."""
    u = 1.0 + x
    return log(u) + where((u > 0.0) & (u < 2.0), (x - (u - 1.0)) / u, 0.0)
