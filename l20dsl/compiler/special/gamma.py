"""log Γ and its derivatives for x > 0, without branches, so that loops over them vectorise.

An argument below 10 is raised by 10 with the recurrence, and Stirling's series does the rest.
"""

from __future__ import annotations

import math

from l20dsl.compiler.special.elementary import log, polynomial, where
from l20dsl.jit import compiled, inlined

BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
"""B₂, B₄, …, B₁₆."""

_SHIFT = 10.0
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, start=1))
_DIGAMMA = tuple(b / (2 * k) for k, b in enumerate(BERNOULLI, start=1))
_LOG_SQRT_2PI = math.log(2 * math.pi) / 2

# x(x + 1)…(x + 9) is a polynomial P in t = x(x + 9), and the recurrences need P, P' and P''.
_RISING = (0.0, 40320.0, 12176.0, 1308.0, 60.0, 1.0)
_RISING_SLOPE = tuple(k * c for k, c in enumerate(_RISING))[1:]
_RISING_BEND = tuple(k * c for k, c in enumerate(_RISING_SLOPE))[1:]


@inlined
def loggamma(x: float) -> float:
    """log Γ(x), to about 1e-14 absolute near its zeros. It is +inf for x ≤ 0."""
    small = x < _SHIFT
    z = where(small, x + _SHIFT, x)
    w = 1.0 / z
    value = (z - 0.5) * (log(z) - 1.0) + (_LOG_SQRT_2PI - 0.5) + w * polynomial(w * w, _STIRLING)
    value -= log(where(small, polynomial(x * (x + 9.0), _RISING), 1.0))
    return where(x <= 0.0, math.inf, where((x == 1.0) | (x == 2.0), 0.0, value))


@inlined
def stirling(x: float) -> float:
    """log Γ(x) − (x − ½)·log x + x − ½·log 2π."""
    w = 1.0 / x
    direct = loggamma(x) - (x - 0.5) * log(x) + x - _LOG_SQRT_2PI
    return where(x < _SHIFT, direct, w * polynomial(w * w, _STIRLING))


@inlined
def digamma(x: float) -> float:
    """ψ(x). It is NaN for x ≤ 0."""
    small = x < _SHIFT
    z = where(small, x + _SHIFT, x)
    w, t = 1.0 / z, x * (x + 9.0)
    skipped = (2.0 * x + 9.0) * polynomial(t, _RISING_SLOPE) * (1.0 / polynomial(t, _RISING))
    value = log(z) - 0.5 * w - w * w * polynomial(w * w, _DIGAMMA) - where(small, skipped, 0.0)
    return where(x > 0.0, value, math.nan)


@inlined
def trigamma(x: float) -> float:
    """ψ'(x). It is NaN for x ≤ 0."""
    small = x < _SHIFT
    w, t = 1.0 / where(small, x + _SHIFT, x), x * (x + 9.0)
    inverse = 1.0 / polynomial(t, _RISING)
    slope, bend = polynomial(t, _RISING_SLOPE) * inverse, polynomial(t, _RISING_BEND) * inverse
    skipped = (2.0 * x + 9.0) ** 2 * (slope * slope - bend) - 2.0 * slope
    value = w + w * w * (0.5 + w * polynomial(w * w, BERNOULLI)) + where(small, skipped, 0.0)
    return where(x > 0.0, value, math.nan)


@inlined
def stirling_slope(x: float) -> float:
    """ψ(x) − log x + 1/2x."""
    w = 1.0 / x
    return where(x < _SHIFT, digamma(x) - log(x) + 0.5 * w, -w * w * polynomial(w * w, _DIGAMMA))


@inlined
def stirling_bend(x: float) -> float:
    """ψ'(x) − 1/x − 1/2x²."""
    w = 1.0 / x
    series = w * w * w * polynomial(w * w, BERNOULLI)
    return where(x < _SHIFT, trigamma(x) - w - 0.5 * w * w, series)


@compiled
def polygamma(order: float, x: float) -> float:
    """ψ⁽ᵏ⁾(x) = (−1)ᵏ⁺¹·k!·Σⱼ (x + j)⁻ᵏ⁻¹ for k ≥ 1, by Euler–Maclaurin. It is NaN for x ≤ 0."""
    if not x > 0.0:
        return math.nan
    total = 0.0
    while x < 2.0 * _SHIFT + order:
        total += x ** (-order - 1.0)
        x += 1.0
    term = x**-order / order
    total += term * (1.0 + 0.5 * order / x)
    for j in range(len(BERNOULLI)):
        term *= (order + 2 * j) * (order + 2 * j + 1) / ((2 * j + 1) * (2 * j + 2) * x * x)
        total += BERNOULLI[j] * term
    return (-1.0) ** (order + 1.0) * math.gamma(order + 1.0) * total
