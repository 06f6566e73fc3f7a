"""Bessel's Iᵥ, in the form ₀F₁(; b; s) = Γ(b)·(x/2)⁻ᵛ·Iᵥ(x), where b = ν + 1 and s = x²/4.

Small orders take a fixed number of terms, unrolled. If b is a literal, LLVM works out the
coefficients and drops the branch, and the caller's loop vectorises.
"""

from __future__ import annotations

import math
from typing import Any

from numba import types

from l20dsl.compiler.special.elementary import log, log1p, where
from l20dsl.compiler.special.gamma import loggamma
from l20dsl.jit import compiled, inlined, intrinsic

_LARGEST_SMALL_B = 4.0
_LARGEST_SERIES_S = 100.0
_SERIES_TERMS = 36
_ASYMPTOTIC_TERMS = 22
# Past this argument, summing the series term by term takes longer than any fit should wait.
_LARGEST_X = 1e7


def _unrolled(terms: int, ratio: Any) -> Any:
    """Return a function (a, x) ↦ Σₖ₌₁ cₖxᵏ, where cₖ = cₖ₋₁·ratio(builder, a, k) and c₀ = 1."""

    @intrinsic
    def series(_: Any, a: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            a, x = arguments
            coefficients = [x.type(1.0)]
            for k in range(1, terms + 1):
                coefficients.append(builder.fmul(coefficients[-1], ratio(builder, a, k)))
            # Odd and even terms form separate chains, which the processor runs side by side.
            square, halves = builder.fmul(x, x), [x.type(0.0), x.type(0.0)]
            for k in range(terms, 0, -1):
                halves[k % 2] = builder.fadd(builder.fmul(halves[k % 2], square), coefficients[k])
            return builder.fadd(builder.fmul(halves[0], square), builder.fmul(halves[1], x))

        return types.float64(types.float64, types.float64), generate

    return series


def _series_ratio(builder: Any, b: Any, k: int) -> Any:
    """1/(k·(b + k − 1))."""
    return builder.fdiv(b.type(1 / k), builder.fadd(b, b.type(k - 1.0)))


def _asymptotic_ratio(builder: Any, order: Any, k: int) -> Any:
    """((k − ½)² − ν²)/2k."""
    gap = builder.fsub(order.type((k - 0.5) ** 2), builder.fmul(order, order))
    return builder.fmul(gap, order.type(0.5 / k))


_series = _unrolled(_SERIES_TERMS, _series_ratio)  # ₀F₁(; b; s) − 1
_asymptotic = _unrolled(_ASYMPTOTIC_TERMS, _asymptotic_ratio)  # √(2πx)·e⁻ˣ·Iᵥ(x) − 1, from 1/x


@inlined
def _log_far(b: float, x: float, log_series: float) -> float:
    scale = loggamma(b) + (b - 1.0) * math.log(2.0) - 0.5 * math.log(2.0 * math.pi)
    return x + (0.5 - b) * log(x) + scale + log_series


@compiled
def _any_order(b: float, s: float) -> tuple[float, float]:
    """Return log ₀F₁ and its derivative in s."""
    x = 2.0 * math.sqrt(s)
    if x > 20.0 + b * b:
        lower, upper = _asymptotic(b - 1.0, 1.0 / x), _asymptotic(b, 1.0 / x)
        return _log_far(b, x, log1p(lower)), 2.0 / x * (1.0 + upper) / (1.0 + lower)
    if not x < _LARGEST_X:
        return math.nan, math.nan
    term, rest, slope, scale, k = 1.0, 0.0, 1.0 / b, 0.0, 0.0
    while abs(term) > 1e-17 * abs(rest):
        k += 1.0
        term *= s / (k * (b + k - 1.0))
        rest += term
        slope += term / (b + k)
        if rest > 1e250:
            term, rest, slope = term * 1e-200, rest * 1e-200, slope * 1e-200
            scale += 200.0 * math.log(10.0)
    return scale + log1p(rest), slope / (1.0 + rest)


@inlined
def log_hyp0f1(b: float, s: float) -> float:
    """log ₀F₁(; b; s), for s ≥ 0."""
    if b > _LARGEST_SMALL_B:
        return _any_order(b, s)[0]
    x, near = 2.0 * math.sqrt(s), s < _LARGEST_SERIES_S
    log_series = log1p(where(near, _series(b, s), _asymptotic(b - 1.0, 1.0 / x)))
    return where(near, log_series, _log_far(b, x, log_series))


@inlined
def hyp0f1_slope(b: float, s: float) -> float:
    """₀F₁(; b + 1; s)/(b·₀F₁(; b; s)), for s ≥ 0."""
    if b > _LARGEST_SMALL_B:
        return _any_order(b, s)[1]
    w, near = 1.0 / (2.0 * math.sqrt(s)), s < _LARGEST_SERIES_S
    upper = 1.0 + where(near, _series(b + 1.0, s), _asymptotic(b, w))
    lower = 1.0 + where(near, _series(b, s), _asymptotic(b - 1.0, w))
    return where(near, 1.0 / b, 2.0 * w) * upper / lower
